//! Looking at a page without a browser.

use crate::support::Folder;
use regex::Regex;

/// A page, or a part of one.
pub struct Html(pub String);

/// The report of every trace in the folder.
#[track_caller]
pub fn report(folder: &Folder) -> Html {
    Html(folder.ringtape(&["report", "-o", "-", "."]).succeeded().stdout)
}

/// Runs `body` on a thread with this name, to its end.
pub fn on_thread(name: &str, body: impl FnOnce() + Send + 'static) {
    let _ = std::thread::Builder::new().name(name.to_owned()).spawn(body).unwrap().join();
}

impl Html {
    /// The elements whose start tags begin with `start`, such as `section id="runs"`.
    pub fn all(&self, start: &str) -> Vec<Html> {
        let name = start.split(' ').next().unwrap();
        let tags = Regex::new(&format!("</?{name}[ >]")).unwrap();
        let element = |(at, _)| {
            let (rest, mut depth) = (&self.0[at..], 0);
            let end = tags.find_iter(rest).find(|tag| {
                depth += if tag.as_str().starts_with("</") { -1 } else { 1 };
                depth == 0
            });
            Html(rest[..end.expect("it is not closed").end()].to_owned())
        };
        self.0.match_indices(&format!("<{start}")).map(element).collect()
    }

    pub fn section(&self, id: &str) -> Html {
        self.all(&format!("section id=\"{id}\"")).pop().expect("there is no such section")
    }

    /// Its words, with a space for each tag. Entities stay as they are.
    pub fn text(&self) -> String {
        let words = Regex::new("<[^>]*>").unwrap().replace_all(&self.0, " ");
        Vec::from_iter(words.split_whitespace()).join(" ")
    }

    #[track_caller]
    pub fn says(&self, words: &str) -> &Self {
        let text = self.text();
        assert!(text.contains(words), "no {words:?} in {text:.4000}");
        self
    }

    #[track_caller]
    pub fn never_says(&self, words: &str) -> &Self {
        let text = self.text();
        assert!(!text.contains(words), "{words:?} in {text:.4000}");
        self
    }
}
