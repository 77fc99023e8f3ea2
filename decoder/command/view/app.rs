//! The screens that are open, and the way between them.

use super::{
    events::{Choice, Events, Strip},
    frame::{self, Tab},
    job::Reader,
    keys::Key,
    live::{Live, Reopen},
    page::Page,
    pages,
    row::{Place, Target},
};
use ratatui_core::buffer::Buffer;
use ringtape_decoder::Trace;
use std::{cell::RefCell, rc::Rc, sync::Arc};

/// How many screens Esc can go back through.
const MAX_OPEN: usize = 32;

enum Screen {
    Page(Box<Page>),
    Events(Box<Events>),
}

pub struct App {
    reader: Reader,
    live: Live,
    files: String,
    strip: Rc<RefCell<Strip>>,
    /// The overview first, and last the screen that is shown.
    screens: Vec<Screen>,
    /// The events as they were last left, for `e` to come back to.
    left_events: Option<Box<Events>>,
    /// What the foot says until the next key.
    news: Option<String>,
}

impl App {
    /// `files` are the words that end each command in the foot.
    pub fn new(reader: Reader, reopen: Reopen, files: String) -> Self {
        let (live, screens) =
            (Live::new(&reader, reopen), vec![Screen::Page(pages::overview().into())]);
        Self { reader, live, files, strip: Rc::default(), screens, left_events: None, news: None }
    }

    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    pub fn into_trace(self) -> Arc<Trace> {
        self.reader.trace
    }

    fn shown(&self) -> &Screen {
        self.screens.last().expect("the overview stays")
    }

    /// Takes in what the jobs of the screen have found, and starts those that are due.
    pub fn take_in(&mut self) {
        let of_program = self.live.take_in(&mut self.reader);
        let of_screen = match self.screens.last_mut() {
            Some(Screen::Events(events)) => events.take_in(&self.reader),
            Some(Screen::Page(page)) => {
                page.take_in(&self.reader);
                None
            }
            None => None,
        };
        self.news = of_program.or(of_screen).or(self.news.take());
        if let Some(Screen::Events(events)) = self.screens.last_mut()
            && let Some(target) = events.opened.take()
        {
            self.open(target);
            self.take_in();
        }
    }

    /// Whether the screen still lacks a part of what the last key asked for.
    pub fn is_filling(&self) -> bool {
        match self.shown() {
            Screen::Page(page) => page.is_filling(),
            Screen::Events(events) => events.is_filling(),
        }
    }

    /// Whether the screen shows progress that no job announces.
    pub fn is_busy(&self) -> bool {
        matches!(self.shown(), Screen::Page(page) if page.is_filling())
    }

    /// Returns false if the key quits.
    pub fn press(&mut self, key: Key) -> bool {
        self.news = None;
        let is_taken = matches!(self.shown(), Screen::Events(events) if events.takes(key));
        match key {
            _ if is_taken => self.pass_on(key),
            Key::Char('q') => return false,
            Key::Char('?') => self.push(Screen::Page(pages::help().into())),
            Key::Esc | Key::Backspace => self.close_after(self.screens.len().saturating_sub(2)),
            Key::Char('o') => self.close_after(0),
            Key::Char('t') => {
                self.close_after(0);
                self.open(Target::Timings);
            }
            Key::Char('e') => self.show_events(),
            Key::Char('/' | 'w' | 'f' | ':') => {
                self.show_events();
                self.pass_on(key);
            }
            _ => self.pass_on(key),
        }
        true
    }

    fn pass_on(&mut self, key: Key) {
        let target = match self.screens.last_mut() {
            Some(Screen::Page(page)) if key == Key::Char('+') => {
                let longer = page.longer.clone();
                if longer.is_some() {
                    self.screens.pop();
                }
                longer
            }
            Some(Screen::Page(page)) => page.press(key),
            Some(Screen::Events(events)) => events.press(key, &self.reader),
            None => None,
        };
        target.into_iter().for_each(|target| self.open(target));
    }

    /// Goes back to the screen at this index.
    fn close_after(&mut self, index: usize) {
        for screen in self.screens.drain(index + 1..) {
            if let Screen::Events(mut events) = screen {
                events.stop_searching();
                self.left_events = Some(events);
            }
        }
    }

    /// Opens the events at the moment that the page tells of, or else where they were left.
    fn show_events(&mut self) {
        let Screen::Page(page) = self.shown() else { return };
        let below = self.screens.iter().rposition(|it| matches!(it, Screen::Events(_)));
        match (page.place().filter(|_| page.tab != Tab::Events), below) {
            (Some(place), _) => self.open(Target::Events(place)),
            (None, Some(below)) => self.close_after(below),
            (None, None) => match self.left_events.take() {
                Some(events) => self.push(Screen::Events(events)),
                None => self.open(Target::Events(Place::Last)),
            },
        }
    }

    fn open(&mut self, target: Target) {
        let page = |page: Page| Screen::Page(page.into());
        let events = |choice, place| {
            Screen::Events(Events::new(&self.reader, self.strip.clone(), choice, place).into())
        };
        let screen = match target {
            Target::Timings => page(pages::timings()),
            Target::Timing { name, is_long } => page(pages::timing(&name, is_long)),
            Target::Span { key, is_long } => page(pages::span(key, is_long)),
            Target::Total(key) => page(pages::total(key)),
            Target::Record(record) => page(pages::record(*record, &self.reader.trace)),
            Target::Events(place) => events(Choice::default(), place),
            Target::Matching { condition, place } => {
                let earlier = self.screens.iter().rev().find_map(|screen| match screen {
                    Screen::Events(events) => Some(events.choice().clone()),
                    Screen::Page(_) => None,
                });
                events(earlier.unwrap_or_default().and(condition), place)
            }
        };
        self.push(screen);
    }

    fn push(&mut self, screen: Screen) {
        if self.screens.len() == MAX_OPEN {
            self.screens.remove(1);
        }
        self.screens.push(screen);
    }

    pub fn draw(&mut self, buffer: &mut Buffer) {
        let width = usize::from(buffer.area.width);
        let mut content = |frame_height: usize| {
            let height = usize::from(buffer.area.height).saturating_sub(frame_height);
            match self.screens.last_mut().expect("the overview stays") {
                Screen::Page(page) => page.draw(width, height),
                Screen::Events(events) => events.draw(&self.reader.trace, width, height),
            }
        };
        let usual = content(frame::HEIGHT);
        let last =
            |content: &_| frame::last_lines(content, &self.files, self.news.as_deref(), width);
        let content = if last(&usual).len() > 1 { content(frame::HEIGHT + 1) } else { usual };
        let last = last(&content);
        frame::draw(buffer, &self.reader.trace, content, last);
    }
}
