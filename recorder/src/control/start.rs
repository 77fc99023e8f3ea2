//! Starting a run: its description, its file, and putting all threads to work on it.

use super::{
    drain,
    lifecycle::{detach, watch_exit},
};
use crate::{
    base::{
        buffer,
        clock::{self, Clock},
        error::{Error, ErrorKind},
        stderr,
    },
    causes,
    live::settings,
    metric::{debug_counters, lane, shared},
    ring,
    run::{
        self, Run, backtrace,
        catalog::CATALOG,
        config::{Config, WhenFull},
        space::{CATALOG_BLOCK, Space},
    },
    site::switchboard::BOARD,
    watcher,
};
use ringtape_format::{
    causes::Source,
    layout,
    run::{Limit, RunInfo, fact},
};
use ringtape_store::{
    drain::Drain,
    folder::{self, Claim, Destination, Limits},
    ring_writer::RingWriter,
    sys,
};
use std::path::PathBuf;

/// What a file that has no room for a whole ring needs instead: a small one, totals and errors.
const CRAMPED_RING: usize = 128 << 10;

/// Makes a file, and puts all threads to work on it. Without room for one it only says so: the
/// traces of other programs must not keep this one from starting.
pub fn record(mut config: Config, parent: Option<&Run>) -> Result<Option<Drain>, Error> {
    crate::value::load_os_messages();
    if !sys::SUPPORTED {
        let problem = format!("recording is unsupported on {}", std::env::consts::OS);
        return Err(Error::new(ErrorKind::Unsupported, problem));
    }
    // A daemon changes its folder before its children start their own files.
    for path in [&mut config.file, &mut config.dir, &mut config.archive, &mut config.trigger_dir] {
        *path = path.take().map(|path| std::path::absolute(&path).unwrap_or(path));
    }
    ring::AT_EXIT
        .install()
        .and_then(|()| lane::AT_EXIT.install())
        .and_then(|()| buffer::AT_EXIT.install())
        .and_then(|()| causes::AT_EXIT.install())
        .and_then(|()| ring::watched::AT_EXIT.install())
        .map_err(|cause| Error::io(format_args!("cannot watch threads: {cause}")))?;
    backtrace::register_modules();
    let (source, note) = causes::choose(config.causes);
    let mut info = describe_run(&config, parent, source, note)?;
    let watcher = source.map(|_| watcher::WatcherPlan::new(&config));
    info.facts.extend(watcher.as_ref().and_then(watcher::WatcherPlan::fact));
    let destination = match (&config.file, &config.dir) {
        (Some(file), _) => Destination::File(file.clone()),
        (None, Some(folder)) => Destination::Folder(folder.clone()),
        (None, None) => Destination::Folder(default_folder()?),
    };
    let folder = match &destination {
        Destination::File(file) => file.parent().unwrap_or(file),
        Destination::Folder(folder) => folder,
    };
    let prepared = drain::prepare(&config, folder, &mut info)?;
    let catalog_len = CATALOG.lock().ok_or_else(Error::reentered)?.catalog_len();
    let (writer, path, watched) = match create_file(&config, &destination, catalog_len, &mut info) {
        Err(error) if error.is_lack_of_room() => {
            detach(None);
            stderr::remark(&format_args!("not recording: {error}"));
            return Ok(None);
        }
        created => created.map_err(Error::io)?,
    };

    let is_drained = watched || config.archive.is_some();
    let run = Run::new(writer.shared(), path, &info, is_drained, source, config)?;
    // The ticker starts before any thread records, as until then the coarse clock has no reading.
    let ticking = match run.config.clock {
        Clock::Coarse => clock::start_ticker(),
        _ => Ok(()),
    };
    let started = ticking
        .map_err(|cause| Error::io(format_args!("cannot start the clock's thread: {cause}")))
        .and_then(|()| attach(run, writer))
        .and_then(|()| prepared.map(|it| it.start(&run.path).map_err(Error::io)).transpose());
    if started.is_err() {
        detach(run::current());
        let _ = std::fs::remove_file(&run.path);
    } else {
        watcher.into_iter().for_each(|plan| plan.start(run));
        shared::publish_early_totals(run);
        ring::write_early_events(
            run,
            run.config.filter.as_deref().unwrap_or(&settings::DEFAULT.filter),
        );
    }
    started
}

fn describe_run(
    config: &Config,
    parent: Option<&Run>,
    causes: Option<Source>,
    note: String,
) -> Result<RunInfo, Error> {
    use std::env::consts::{ARCH, OS};
    let id = sys::random_id()
        .map_err(|cause| Error::io(format_args!("cannot get a run id: {cause}")))?;
    let (clock, start) = clock::start(config.clock, config.ordered);
    let program = backtrace::executable().file_name().map(|name| name.to_string_lossy());
    let facts = [
        (fact::PROGRAM, program.as_deref().unwrap_or("program").into()),
        (fact::BUILD_ID, backtrace::build_id().into()),
        (fact::HOST, sys::host_name()),
        (fact::PLATFORM, format!("{OS} {ARCH}").into()),
        (fact::RECORDER, env!("CARGO_PKG_VERSION").into()),
        (fact::CLOCK, clock.into()),
        (
            fact::WHEN_FULL,
            if config.when_full == WhenFull::Wait { "wait" } else { "overwrite" }.into(),
        ),
        (fact::TRIGGER, config.trigger.trim().into()),
        (fact::CPU_TIME, if config.cpu_time { "on" } else { "" }.into()),
        (fact::POLLS, "on".into()),
        (fact::FAILURES, "on".into()),
        (fact::CAUSES, causes.map_or("", Source::as_str).into()),
        (
            fact::CAUSES_ABOVE,
            causes.map_or(String::new(), |_| config.slow_above().to_string()).into(),
        ),
        (fact::CAUSES_NOTE, note.into()),
        (fact::PARENT_RUN, parent.map_or("", |parent| &parent.run_id).into()),
        (fact::FAMILY, parent.map_or("", |parent| &parent.family).into()),
    ];
    let facts = facts.into_iter().filter(|(_, value)| !value.is_empty());
    let tags =
        config.tags.iter().map(|(key, value)| (fact::TAG.to_owned() + key, value.clone().into()));
    let facts = facts.map(|(key, value)| (key.to_owned(), value)).chain(tags).collect();
    Ok(RunInfo { id, pid: std::process::id(), start, facts })
}

/// Creates the ring file. Also returns its path, and whether an outside drain is watching its folder.
fn create_file(
    config: &Config,
    destination: &Destination,
    catalog_len: usize,
    info: &mut RunInfo,
) -> ringtape_store::Result<(RingWriter, PathBuf, bool)> {
    let need = |ring_len: usize| ring_len + (catalog_len / CATALOG_BLOCK + 2) * CATALOG_BLOCK;
    let (usual, least) = (need(config.ring_len()), need(config.ring_len().min(CRAMPED_RING)));
    // An eighth of the file is held back from rings.
    let [usual_file_size, min_file_size] = [usual, least]
        .map(|need| ((layout::BLOCKS + need) / 7 * 8).next_multiple_of(4096) as u64 + 4096);
    let &Config { keep, max_size, max_file_size, .. } = config;
    let limits = Limits { keep, max_size, max_file_size, usual_file_size, min_file_size };
    let Claim { file, path, cap, capped_by, is_cramped, has_lost_workers, watched, folder_lock } =
        folder::claim(destination, backtrace::executable(), info, limits)?;
    let writer = RingWriter::create(file, &path, info, if is_cramped { least } else { usual }, cap);
    let writer = writer.inspect_err(|_| _ = std::fs::remove_file(&path))?;
    drop(folder_lock);
    writer.shared().control().note_cap(capped_by);
    if has_lost_workers {
        writer.shared().control().note_limit(Limit::Workers);
    }
    Ok((writer, path, watched))
}

fn default_folder() -> Result<PathBuf, Error> {
    let (folder, is_last_resort) = folder::make_default_folder().map_err(Error::io)?;
    if is_last_resort {
        let advice = "where write-back can stall an event; set RINGTAPE_DIR to a folder in memory";
        stderr::remark(&format_args!(
            "no shared memory: recording to {}, {advice}",
            folder.display()
        ));
    }
    Ok(folder)
}

fn attach(run: &'static Run, mut writer: RingWriter) -> Result<(), Error> {
    let failed = |problem: &dyn std::fmt::Display| {
        Error::io(format_args!("{}: {problem}", run.path.display()))
    };
    watch_exit();
    if let Some(Err(cause)) = run.config.mlock.then(|| run.file.lock_in_memory()) {
        let advice = "raise the limit (`ulimit -l`), or turn RINGTAPE_MLOCK off";
        return Err(failed(&format_args!("cannot lock it in memory: {cause}; {advice}")));
    }
    let filter = run.config.filter.as_deref().unwrap_or(&settings::DEFAULT.filter);
    run.control().set_filter(filter, run.start.wall);
    run.control().set_second_anchor(&clock::second_anchor());

    // Nothing may allocate while these locks are held, so errors are made after them.
    let attached = BOARD.lock().zip(CATALOG.lock()).map(|(mut board, mut catalog)| {
        let result = board.attach(&mut writer).map(|()| catalog.attach(Space::new(run, writer)));
        if matches!(result, Ok(Some(()))) {
            run::publish(Some(run))
        } else {
            board.detach()
        }
        result
    });
    let attached = attached.ok_or_else(Error::reentered)?.map_err(|cause| failed(&cause))?;
    attached.ok_or_else(|| failed(&"there is no room for its catalog; raise RINGTAPE_MAX_SIZE"))?;
    debug_counters::publish_all(run);
    Ok(())
}
