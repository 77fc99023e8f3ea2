//! How much the default ring holds.

use crate::{
    job,
    measure::{Figures, figures},
    plan::Plan,
    programs,
    workload::{self, FIRST},
};

pub fn plan(plan: &mut Plan) {
    programs::build();
    let run = || {
        let folder = job::memory_folder();
        let size = job::figures(&mut job::command("fill", folder.path()))["size"];
        let (kept, _) = programs::kept_and_lost(folder.path());
        figures([("kept", kept), ("each", size / kept)])
    };
    plan.add(1, run, |runs| {
        runs.amount("the default ring, full of standard events", "kept", "events").at_least(40e3);
        // A record's 34 bytes, and its share of the chunks' heads and of the chunk that is open.
        runs.amount("each of them, overheads included", "each", "bytes").at_most(36.0);
    });
}

pub fn fill(_: &str) -> Figures {
    ringtape::init().unwrap();
    (FIRST..FIRST + 200_000).for_each(workload::standard);
    figures([("size", ringtape::buffer_size() as f64)])
}
