//! The screen of events as lines: the strip, what is chosen and searched for, and the events.

use super::{Events, Matches, line::Columns};
use crate::{
    print::time,
    view::{
        frame::{Content, Hints, Tab},
        text::{self, BOLD, FAINT},
    },
};
use ratatui_core::text::{Line, Span};
use ringtape_decoder::{Trace, amount};
use ringtape_format::text::escape;
use unicode_width::UnicodeWidthStr;

/// The strip, and the line of the state.
const HEAD: usize = 3;

impl Events {
    pub fn draw(&mut self, trace: &Trace, width: usize, height: usize) -> Content {
        self.height = height.saturating_sub(HEAD);
        let shown = self.outdated.as_mut().unwrap_or(&mut self.window).shown(self.height);
        let window = self.outdated.as_ref().unwrap_or(&self.window);
        let now = window.chosen().map(|line| line.time);
        let mut body = Vec::from(self.strip.borrow_mut().draw(width, now));
        body.push(self.state(width, now));
        let mut columns = Columns::new(window.lines.iter(), width, self.shift, self.mark);
        let grep = self.matches.as_ref().filter(|_| !self.choice.only_matches).map(|it| &it.grep);
        for (at, line) in shown.clone().zip(window.lines.range(shown.clone())) {
            let record =
                grep.and_then(|_| line.held.record(trace)).filter(|it| it.entry.lost().is_none());
            let is_match = grep.zip(record).is_some_and(|(grep, it)| grep.matches(&it.record()));
            body.push(line.draw(&mut columns, at == window.cursor, is_match));
        }
        if window.lines.is_empty() && !window.is_filling() {
            let is_filtered = !self.choice.options().is_empty();
            body.push(Line::raw(if is_filtered {
                " no event passes the filters; c clears them"
            } else {
                " no events"
            }));
        }
        let times = window.lines.range(shown).map(|line| line.time / 1000);
        let until = times.clone().max().map(|last| format!(" --until {last}"));
        let range = match times.min().zip(until) {
            _ if self.following.is_some() => " --follow".to_owned(),
            Some((first, until)) => format!(" --since {first}{until}"),
            None => String::new(),
        };
        Content {
            tab: Tab::Events,
            body,
            hints: self.hints(trace),
            prompt: self.prompt.as_ref().map(|prompt| prompt.draw(width)),
            command: Some(format!("cat{}{range}", self.choice.options())),
        }
    }

    /// A rule with the date and the filters on the left, and what is going on at the right.
    fn state(&self, width: usize, now: Option<u64>) -> Line<'static> {
        let percent = |share: f64| format!("{:.0}%", (share * 100.0).min(99.0));
        let matches = self.matches.as_ref().map(|Matches { job, count, searched, .. }| {
            let count = format!(
                "{} {}",
                amount::count(*count),
                if *count == 1 { "match" } else { "matches" }
            );
            let so_far = if job.is_running() {
                format!(" in {}", percent(*searched))
            } else {
                String::new()
            };
            format!("/{}: {count}{so_far}", text::cut(&escape(&self.choice.pattern), width / 4))
        });
        let progress = self.seeking.as_ref().map(|it| it.1).or(self.window.progress());
        let progress = progress.or((self.outdated.is_some() || now.is_none())
            .then_some(0.0)
            .filter(|_| self.window.is_filling()));
        let states = [
            progress.map(|share| format!("searching… {}", percent(share))),
            matches,
            self.following.as_ref().map(|_| "following".to_owned()),
        ];
        let right = String::from_iter(states.into_iter().flatten().map(|it| format!(" {it} ")));
        let date = match (self.mark, now) {
            (Some(mark), _) => format!(" from {}", time::local(mark)),
            (_, Some(now)) => format!(" {}", &time::local(now)[..10]),
            _ => String::new(),
        };
        let options = self.choice.options().replace(" --", "  ");
        let left = text::cut(
            &escape(&format!("{date}{options} ")),
            width.saturating_sub(right.width() + 2),
        );
        let rule = "─".repeat(width.saturating_sub(left.width() + right.width() + 2));
        let rule = [Span::styled("─", FAINT), Span::styled(rule, FAINT)];
        Line::from_iter([
            rule[0].clone(),
            Span::raw(left),
            rule[1].clone(),
            Span::styled(right, BOLD),
            rule[0].clone(),
        ])
    }

    fn hints(&self, trace: &Trace) -> Hints {
        let record = self.window.chosen().and_then(|line| line.held.record(trace));
        let has_parent = record.as_ref().is_some_and(|it| it.entry.parent_id().is_some());
        let has_span = has_parent || record.is_some_and(|it| it.entry.is_span());
        let has_pattern = !self.choice.pattern.is_empty();
        let hints = [
            (self.seeking.is_some(), "Esc", "stop"),
            (self.following.is_some(), "↑", "pause"),
            (trace.is_alive() && self.following.is_none(), "f", "follow"),
            (has_pattern, "n N", "next"),
            (has_pattern, "&", if self.choice.only_matches { "all lines" } else { "only matches" }),
            (!self.choice.options().is_empty(), "c", "clear"),
            (true, "Enter", "open"),
            (true, "/", "search"),
            (true, "w", "where"),
            (true, "x", "error"),
            (true, ":", "time"),
            (has_span, "s", "span"),
            (true, "m", if self.mark.is_some() { "unmark" } else { "mark" }),
            (has_parent, "p", "parent"),
            (has_span, "z", "end"),
            (true, "l", "level"),
            (true, "T", "thread"),
            (true, "Esc", "back"),
        ];
        hints.into_iter().filter(|it| it.0).map(|it| (it.1, it.2)).collect()
    }
}
