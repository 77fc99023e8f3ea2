//! The document around the sections: style, script, and a policy that allows nothing else.

use super::words::Text;
use base64::{Engine, engine::general_purpose::STANDARD};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("search.js");

/// A part of the page that the top bar links to.
pub struct Section {
    pub id: &'static str,
    pub title: &'static str,
    /// `None` leaves the section out.
    pub body: Option<Markup>,
}

pub fn document(title: &str, summary: &Markup, sections: &[Section]) -> Markup {
    // A browser hashes the text after turning CRLF, as from a checkout on Windows, into LF.
    let [style, script] = [STYLE, SCRIPT].map(|source| source.replace("\r\n", "\n"));
    let hash = |source: &str| STANDARD.encode(Sha256::digest(source));
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'; base-uri 'none'; \
         form-action 'none'; require-trusted-types-for 'script'",
        hash(&style),
        hash(&script),
    );
    let sections = || sections.iter().filter_map(|it| Some((it, it.body.as_ref()?)));
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (Text::line(title)) " · ringtape report" }
                style { (PreEscaped(style)) }
            }
            body {
                svg.defs aria-hidden="true" {
                    pattern #hatch width="6" height="6" patternUnits="userSpaceOnUse"
                        patternTransform="rotate(45)" { line x1="3" x2="3" y2="6" {} }
                }
                nav {
                    b { "ringtape report" }
                    @for (section, _) in sections() { a href={ "#" (section.id) } { (section.title) } }
                }
                main {
                    h1 { (Text::line(title)) }
                    (summary)
                    @for (section, body) in sections() {
                        section id=(section.id) { h2 { (section.title) } (body) }
                    }
                }
                footer { "Made by ringtape " (env!("CARGO_PKG_VERSION")) "." }
                script { (PreEscaped(script)) }
            }
        }
    }
}
