//! The screen of events, and what its keys do.

mod choice;
mod draw;
mod follow;
mod line;
mod prompt;
mod seek;
mod strip;
mod window;

pub use {choice::Choice, strip::Strip};

use super::{
    job::{Job, Reader},
    keys::{Key, Move},
    row::{Place, Target},
};
use follow::Following;
use prompt::{Prompt, Subject};
use ringtape_decoder::{
    Direction::{self, Backwards, Forwards},
    Filter, Start,
    stats::{Sites, check_condition},
    stream::Grep,
};
use seek::{OfSpan, Sought};
use std::{cell::RefCell, rc::Rc};
use window::Window;

/// The matches of a search, as far as they have been counted.
struct Matches {
    grep: Grep,
    job: Job<(u64, f64)>,
    count: u64,
    searched: f64,
}

pub struct Events {
    choice: Choice,
    filter: Filter,
    window: Window,
    /// The lines that were shown before, which stay until the first of `window` come.
    outdated: Option<Window>,
    /// The strip above the events. All screens of events share it, as making it takes a scan.
    strip: Rc<RefCell<Strip>>,
    prompt: Option<Prompt>,
    matches: Option<Matches>,
    /// The search for a place to go to, and how far it has come.
    seeking: Option<(Job<Sought>, f64)>,
    /// The check that the conditions can hold, which may have to read values.
    check: Option<Job<String>>,
    following: Option<Following>,
    /// A record that was gone to, until it is known whether it has a line.
    expected: Option<Place>,
    mark: Option<u64>,
    shift: usize,
    /// How many events the screen has room for.
    height: usize,
    news: Option<String>,
    /// A screen that a job has found for a key.
    pub opened: Option<Target>,
}

impl Events {
    pub fn new(reader: &Reader, strip: Rc<RefCell<Strip>>, choice: Choice, place: Place) -> Self {
        let (choice, filter, news) = match choice.filter() {
            Ok(filter) => (choice, filter, None),
            Err(error) => (Choice::default(), Filter::all(), Some(error.to_string())),
        };
        let follows = matches!(place, Place::Last) && reader.trace.is_alive();
        let mut events = Self {
            window: Window::new(reader, filter.clone(), place),
            choice,
            filter,
            outdated: None,
            strip,
            prompt: None,
            matches: None,
            seeking: None,
            check: None,
            following: follows.then(|| Following::new(reader)),
            expected: Some(place),
            mark: None,
            shift: 0,
            height: 1,
            news,
            opened: None,
        };
        events.restart_jobs(reader);
        events
    }

    pub fn choice(&self) -> &Choice {
        &self.choice
    }

    /// Takes in what the screen's jobs have found. Returns any news for the foot.
    pub fn take_in(&mut self, reader: &Reader) -> Option<String> {
        while let Some((job, searched)) = &mut self.seeking {
            match job.take() {
                Some(Sought::Progress(share)) => *searched = share,
                Some(Sought::Found(target, note)) => {
                    (self.seeking, self.news) = (None, note.filter(|_| self.prompt.is_none()));
                    match target {
                        Target::Events(place) => self.go_to(reader, place),
                        other => self.opened = Some(other),
                    }
                }
                Some(Sought::Missing(words)) => (self.seeking, self.news) = (None, Some(words)),
                None => break,
            }
        }
        if let Some(Matches { job, count, searched, .. }) = &mut self.matches {
            std::iter::from_fn(|| job.take()).for_each(|so_far| (*count, *searched) = so_far);
        }
        self.news = self.check.as_mut().and_then(Job::take).or(self.news.take());
        self.following.take_if(|it| !it.keep_up(&mut self.window, reader, &self.filter));
        self.window.take_in(reader);
        // The strip's scan would only slow down the lines that are waited for.
        if !self.window.is_filling() || self.window.progress().is_some() {
            self.outdated = None;
            self.strip.borrow_mut().take_in(reader);
        }
        if let Some(Place::Record(position, _)) =
            self.expected.take_if(|_| !self.window.is_filling())
            && self.window.lines.iter().all(|line| line.held.position() != position)
        {
            let why = if self.choice.options().is_empty() {
                "is not among the events"
            } else {
                "is hidden; c clears the filters"
            };
            self.news = Some(format!("these are the nearest lines: the one asked for {why}"));
        }
        self.news.take()
    }

    pub fn is_filling(&self) -> bool {
        self.window.is_filling() || self.seeking.is_some()
    }

    /// Ends the scans that nobody waits for once the screen is left.
    pub fn stop_searching(&mut self) {
        self.seeking = None;
        self.matches.take_if(|it| it.job.is_running());
    }

    /// Whether a key that would otherwise leave the screen is for this screen.
    pub fn takes(&self, key: Key) -> bool {
        self.prompt.is_some() || key == Key::Esc && self.seeking.is_some()
    }

    /// Handles a key, and returns the screen that it opens.
    pub fn press(&mut self, key: Key, reader: &Reader) -> Option<Target> {
        if self.prompt.is_some() {
            self.type_in(key, reader);
            return None;
        }
        self.shift = key.shifted(self.shift);
        let column = self.strip.borrow().column_time() + 1;
        let time = self.window.chosen().map(|line| line.time);
        match (key, key.as_move(self.height)) {
            (_, Some(Move::Lines(lines))) => {
                self.following = None;
                self.window.step(lines);
            }
            (_, Some(Move::First)) => self.go_to(reader, Place::First),
            (_, Some(Move::Last)) => {
                let following = self.following.take().map(|_| Following::new(reader));
                self.go_to(reader, Place::Last);
                self.following = following;
            }
            (Key::Enter, _) => {
                return self.window.chosen().map(|it| Target::Record(it.held.clone().into()));
            }
            (Key::Esc, _) => self.seeking = None,
            (Key::Char('f'), _) => self.follow(reader),
            (Key::Char('n'), _) => self.seek_match(reader, self.past_cursor(), Forwards),
            (Key::Char('N'), _) => self.seek_match(reader, self.past_cursor(), Backwards),
            (Key::Char(letter @ ('x' | 'X')), _) => {
                let direction = if letter == 'x' { Forwards } else { Backwards };
                let job =
                    seek::next_error(reader, self.filter.clone(), self.past_cursor(), direction);
                self.seeking = Some((job, 0.0));
            }
            (Key::Char('p'), _) => self.seek_span(reader, OfSpan::Parent),
            (Key::Char('z'), _) => self.seek_span(reader, OfSpan::End),
            (Key::Char('s'), _) => self.seek_span(reader, OfSpan::Story),
            (Key::Char('>'), _) => self.go_to(reader, Place::Time(time? + column)),
            (Key::Char('<'), _) => {
                // The line before that time, so that a gap cannot hold the cursor.
                let start = Start::Time(time?.saturating_sub(column));
                self.seeking =
                    Some((seek::next(reader, self.filter.clone(), start, Backwards, "event"), 0.0));
            }
            (Key::Char('m'), _) => self.mark = time.filter(|_| self.mark.is_none()),
            (Key::Char('&'), _) if self.choice.pattern.is_empty() => {
                self.news = Some(NO_PATTERN.to_owned())
            }
            (Key::Char('&'), _) => {
                let choice =
                    Choice { only_matches: !self.choice.only_matches, ..self.choice.clone() };
                self.show(reader, choice, self.window.place());
            }
            (Key::Char('c'), _) => self.show(reader, Choice::default(), self.window.place()),
            (Key::Char(letter), _) => {
                self.prompt = Prompt::open(letter, &self.choice, self.window.place());
            }
            _ => {}
        }
        None
    }

    fn type_in(&mut self, key: Key, reader: &Reader) {
        let Some(mut prompt) = self.prompt.take() else { return };
        if key == Key::Esc {
            return self.show(reader, prompt.before.0, prompt.before.1);
        }
        // Enter on an empty line clears what the line is for.
        let is_unapplied = key == Key::Enter && prompt.is_empty();
        if prompt.edit(key) || is_unapplied {
            prompt.problem = match prompt.outcome(&reader.trace) {
                Ok((choice, place)) => {
                    self.following.take_if(|_| prompt.subject == Subject::Time);
                    self.show(reader, choice, place);
                    if prompt.subject == Subject::Search && self.matches.is_some() {
                        match place {
                            Place::First => self.seek_match(reader, Start::Edge, Forwards),
                            Place::Last => self.seek_match(reader, Start::Edge, Backwards),
                            Place::Time(time) | Place::Record(_, time) => {
                                self.seek_match(reader, Start::Time(time), Forwards)
                            }
                        }
                    }
                    None
                }
                Err(problem) => Some(problem.to_string()),
            };
        }
        self.prompt = Some(prompt).filter(|it| key != Key::Enter || it.problem.is_some());
    }

    fn show(&mut self, reader: &Reader, choice: Choice, place: Place) {
        match choice.filter() {
            Ok(filter) => (self.choice, self.filter) = (choice, filter),
            Err(problem) => return self.news = Some(problem.to_string()),
        }
        self.read_anew(reader, place);
        self.following.iter_mut().for_each(|it| *it = Following::new(reader));
        self.restart_jobs(reader);
    }

    /// Counts the matches and checks the conditions anew.
    fn restart_jobs(&mut self, reader: &Reader) {
        self.matches = self.choice.grep().map(|grep| {
            let job = seek::count(reader, self.filter.clone().with_grep(Some(grep.clone())));
            Matches { grep, job, count: 0, searched: 0.0 }
        });
        let conditions = self.filter.conditions().to_vec();
        self.check = (!conditions.is_empty()).then(|| {
            reader.start(move |trace, hand_over| {
                let sites = Sites::that(trace, |_| true);
                let problems =
                    conditions.iter().filter_map(|it| check_condition(trace, &sites, it).err());
                problems.take(1).for_each(|problem| hand_over(problem.to_string()));
            })
        });
    }

    fn go_to(&mut self, reader: &Reader, place: Place) {
        self.read_anew(reader, place);
        (self.expected, self.following) = (Some(place), None);
    }

    fn read_anew(&mut self, reader: &Reader, place: Place) {
        let old =
            std::mem::replace(&mut self.window, Window::new(reader, self.filter.clone(), place));
        self.outdated.get_or_insert(old);
        self.seeking = None;
    }

    fn follow(&mut self, reader: &Reader) {
        self.go_to(reader, Place::Last);
        match reader.trace.is_alive() {
            true => self.following = Some(Following::new(reader)),
            false => {
                self.news = Some("there is nothing to follow: no program is recording".to_owned())
            }
        }
    }

    fn past_cursor(&self) -> Start {
        match (self.window.place(), self.window.chosen()) {
            (Place::Record(position, _), _) => Start::Past(position),
            (_, Some(line)) => Start::Past(line.held.position()),
            _ => Start::Edge,
        }
    }

    fn seek_match(&mut self, reader: &Reader, start: Start, direction: Direction) {
        let Some(grep) = self.choice.grep() else { return self.news = Some(NO_PATTERN.to_owned()) };
        let filter = self.filter.clone().with_grep(Some(grep));
        self.seeking = Some((seek::next(reader, filter, start, direction, "match"), 0.0));
        if self.matches.is_none() {
            self.restart_jobs(reader);
        }
    }

    fn seek_span(&mut self, reader: &Reader, wanted: OfSpan) {
        self.seeking = self.window.chosen().map(|line| (seek::span(reader, line, wanted), 0.0));
    }
}

const NO_PATTERN: &str = "nothing is being searched for: press / first";
