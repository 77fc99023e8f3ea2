//! The page's size is bounded, and it says what it leaves out.

use crate::{
    page::{on_thread, report},
    support::{Folder, program},
};
use ringtape::{
    info, span,
    totals::{Counter, Histogram},
};

#[test]
fn too_much_of_everything_makes_a_small_page() {
    let huge = program(|| {
        ringtape::init().unwrap();
        // Each of these characters takes six bytes of a page.
        let long = "\"".repeat(500);
        for number in 0..400u64 {
            Counter::new(&format!("{number}{long}")).add(1u64);
            Histogram::new(&format!("{number}{long}")).record(number);
        }
        let _span = span!("all");
        // No two are alike.
        macro_rules! five {
            ($($name:literal)*) => {$(
                for it in ["a", "b", "c", "d", "e"] {
                    on_thread(&format!("{}{it}", $name), || info!("working"));
                }
            )*};
        }
        five!("a" "b" "c" "d" "e" "f" "g" "h");
        (0..2000).for_each(|_| info!("{long}"));
    });
    let folder = Folder::new();
    folder.run(&huge, &[("RINGTAPE_RING_SIZE", "2M")]).succeeded();
    let page = report(&folder);
    assert!(page.0.len() < 2 << 20, "{} bytes", page.0.len());
    page.section("runs").says("Left out: 9 more threads").says("…[cut]");
    page.section("timings").says("Left out: 77 more histograms");
    page.section("slowest").says("Left out: 33 more threads").says("1,960 more events");
    page.section("counters").says("Left out: 100 more counters");
}
