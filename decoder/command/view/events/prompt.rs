//! The line in which a search, a filter or a time is typed.

use super::choice::Choice;
use crate::{
    Error, Result,
    moment::Moment,
    view::{
        keys::Key,
        row::Place,
        text::{self, BOLD, CHOSEN, FAINT},
    },
};
use ratatui_core::text::{Line, Span};
use ringtape_decoder::Trace;
use ringtape_format::text::escape;
use ringtape_store::sys;
use unicode_width::UnicodeWidthStr;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Search,
    Conditions,
    Level,
    Threads,
    Time,
}

pub struct Prompt {
    pub subject: Subject,
    typed: String,
    /// What Esc goes back to, and what each letter starts from.
    pub before: (Choice, Place),
    /// Why what is typed so far does not apply.
    pub problem: Option<String>,
}

impl Prompt {
    /// The prompt that a key opens.
    pub fn open(key: char, choice: &Choice, place: Place) -> Option<Self> {
        let (subject, typed) = match key {
            '/' => (Subject::Search, String::new()),
            'w' => (Subject::Conditions, choice.conditions_text()),
            'l' => (Subject::Level, String::new()),
            'T' => (Subject::Threads, choice.threads.clone()),
            ':' => (Subject::Time, String::new()),
            _ => return None,
        };
        Some(Self { subject, typed, before: (choice.clone(), place), problem: None })
    }

    pub fn is_empty(&self) -> bool {
        self.typed.is_empty()
    }

    /// Handles a key, and returns whether it has changed the text.
    pub fn edit(&mut self, key: Key) -> bool {
        match key {
            Key::Char(letter) => self.typed.push(letter),
            Key::Backspace => _ = self.typed.pop(),
            Key::Erase => self.typed.clear(),
            _ => return false,
        }
        true
    }

    /// What is to be shown for the text so far, and where.
    pub fn outcome(&self, trace: &Trace) -> Result<(Choice, Place)> {
        let (mut choice, mut place) = self.before.clone();
        match self.subject {
            Subject::Search => choice.pattern = self.typed.clone(),
            Subject::Conditions => choice.set_conditions(&self.typed, trace)?,
            Subject::Level => choice.set_level(&self.typed)?,
            Subject::Threads => choice.threads = self.typed.trim().to_owned(),
            Subject::Time if self.typed.trim().is_empty() => {}
            Subject::Time => {
                let moment: Moment = self.typed.parse().map_err(|_| Error::new(self.example()))?;
                let (zone, now) = (jiff::tz::TimeZone::system(), sys::now(sys::Clock::Wall));
                let times = moment
                    .resolve(&zone, trace.start(), || trace.end(), now)
                    .map_err(Error::new)?;
                place = Place::Time(*times.start());
            }
        }
        Ok((choice, place))
    }

    fn example(&self) -> &'static str {
        match self.subject {
            Subject::Search => "text, or a regular expression",
            Subject::Conditions => "such as id=4711 && duration>2ms",
            Subject::Level => "error, warn, info, debug or trace; empty for all",
            Subject::Threads => "names or ids, with commas between",
            Subject::Time => "such as 09:15:02.5, +5s after the start, or 5s before the end",
        }
    }

    pub fn draw(&self, width: usize) -> Line<'static> {
        let name = ["/", "where: ", "level: ", "thread: ", "go to: "][self.subject as usize];
        let typed = escape(&self.typed);
        let end = text::shifted(&typed, (name.width() + typed.width() + 2).saturating_sub(width));
        let help = self.problem.as_deref().unwrap_or(if typed.is_empty() {
            self.example()
        } else {
            "Enter keeps it, Esc undoes it"
        });
        Line::from_iter([
            Span::styled(name, BOLD),
            Span::raw(end.to_owned()),
            Span::styled(" ", CHOSEN),
            Span::styled(format!("  {}", escape(help)), FAINT),
        ])
    }
}
