//! Keeping up with a running program.
//!
//! The program's files are opened anew each time. Refreshing the one trace would have to wait for every
//! scan, and its index would grow with all that the rings have overwritten.

use super::job::{Job, REST, Reader};
use crate::Result;
use ringtape_decoder::Trace;
use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

/// The least time between two looks.
const PAUSE: Duration = Duration::from_millis(250);

pub type Reopen = Box<dyn Fn() -> Result<Trace> + Send + Sync>;

pub struct Live {
    reopen: Arc<Reopen>,
    /// The next look, with the time that it took.
    look: Option<Job<(Result<Trace>, Duration)>>,
}

impl Live {
    pub fn new(reader: &Reader, reopen: Reopen) -> Self {
        let mut live = Self { reopen: Arc::new(reopen), look: None };
        live.look_after(reader, PAUSE);
        live
    }

    fn look_after(&mut self, reader: &Reader, pause: Duration) {
        let reopen = self.reopen.clone();
        self.look = reader.trace.is_alive().then(|| {
            reader.start(move |_, hand_over| {
                thread::sleep(pause);
                let start = Instant::now();
                hand_over((reopen(), start.elapsed()));
            })
        });
    }

    /// Gives `reader` any later trace. Returns the news if a program has ended, or its files are gone.
    pub fn take_in(&mut self, reader: &mut Reader) -> Option<String> {
        let (trace, took) = self.look.as_mut()?.take()?;
        let news = match trace {
            Ok(trace) if trace.runs.is_empty() => {
                Some("the run is no longer in its files".to_owned())
            }
            Ok(trace) => {
                let was_alive =
                    |id: &str| reader.trace.runs().any(|it| it.id == id && it.is_alive());
                let ended = trace.runs().find(|run| !run.is_alive() && was_alive(&run.id));
                let news = ended.map(|it| {
                    format!("{}, pid {}, {}", it.program(), it.info.pid, it.ending_text())
                });
                reader.replace(trace);
                news
            }
            Err(error) => Some(format!("cannot follow the program: {error}")),
        };
        self.look_after(reader, PAUSE.max(took * REST));
        news
    }
}
