//! Text from a trace stays text.

use crate::{
    page::{on_thread, report},
    support::{Folder, program},
};
use ringtape::{
    count, gauge, info, span,
    totals::{Histogram, Unit},
    warn,
};
use std::{fs, path::Path};

const MARKUP: &str = "<img src=x onerror=hit=1>";

/// `.ci/report` opens the page that this leaves behind, and knows what is in it.
#[test]
fn markup_is_escaped_everywhere() {
    let marked = program(|| {
        ringtape::init().unwrap();
        (0..50).for_each(|id| info!("order {id} filled"));
        info!(id = 170, order_id = 17, user = "Al Smith", "paid");
        let _hung = ringtape::async_span!("hung");
        let parent = span!("parent");
        drop(span!("child"));
        for (index, millis) in [12, 88].into_iter().enumerate() {
            let _part = span!("child", "{index}");
            std::thread::sleep(std::time::Duration::from_millis(millis));
        }
        drop(parent);
        for _ in 0..2 {
            let _span = span!("span<img src=x onerror=hit=1>", "\" onclick=\"hit=1");
            info!("</title></svg></script><script>hit=1</script><!--");
        }
        on_thread(&format!("t{MARKUP}"), || warn!("message{}", MARKUP));
        info!(target: "target<img src=x onerror=hit=1>", "{field}", field = format!("field{MARKUP}"));
        info!("bell \u{7} reversed \u{202e} 你好 مرحبا 🎉");
        count!("counter<img src=x onerror=hit=1>");
        gauge!("gauge<img src=x onerror=hit=1>", 1i64);
        let labels = [("key", &*format!("label{MARKUP}"))];
        ringtape::totals::Counter::with_labels("labelled", &labels, Unit::Plain).add(1u64);
        Histogram::new(&format!("histogram{MARKUP}")).record(1u64);
        ringtape::fatal!("fatal{}", MARKUP);
    });
    let folder = Folder::new();
    folder.run(&marked, &[]);
    let page = report(&folder);
    fs::write(Path::new(env!("CARGO_TARGET_TMPDIR")).join("report-with-markup.html"), &page.0)
        .unwrap();

    for place in "span t message target field counter gauge label histogram fatal".split(' ') {
        page.says(&format!("{place}&lt;img src=x onerror=hit=1&gt;"));
    }
    for raw in ["<img", "<!--", "onclick=\"", "\u{7}", "\u{202e}"] {
        assert!(!page.0.contains(raw), "{raw:?} is in the page");
    }
    assert_eq!(page.0.matches("<script").count(), 1);
    page.says(r"bell \u{7} reversed \u{202e} 你好 مرحبا 🎉");
    assert!(page.0.contains("content=\"default-src 'none'; style-src 'sha256-"));
}
