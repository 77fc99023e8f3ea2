//! Starting and ending recordings.

use crate::{
    Clock, Config, Error, ErrorKind, WhenFull, backtrace, clock, crash, debug_counter, drain, fork,
    live::{self, echo},
    lock::Lock,
    registry::REGISTRY,
    session::{self, Session},
    site::ENABLED,
    space::{CATALOG_BLOCK, Space},
    switchboard::BOARD,
    thread,
};
use ringtape_format::{
    filter, layout,
    run::{RunInfo, fact},
    typed,
};
use ringtape_store::{
    drain::Drain,
    folder::{self, Claim, Destination, Limits},
    ring_writer::RingWriter,
    sys,
};
use std::path::{Path, PathBuf};

/// What is said of a ring file that someone else has changed.
pub const LOST: &str = "was cut short or overwritten by another program, so recording has stopped";

pub struct State {
    is_initialized: bool,
    pub drain: Option<Drain>,
    /// In a forked child that has yet to record: the parent's recording, and its filter then.
    pub inherited: Option<(&'static Session, [u8; filter::MAX_LEN], usize)>,
}

/// Held while a recording starts or ends. It comes before every other lock.
pub static STATE: Lock<State> =
    Lock::new(State { is_initialized: false, drain: None, inherited: None });
/// The recording whose file was lost, until the next `shutdown`.
pub static LOST_SESSION: Lock<Option<&'static Session>> = Lock::new(None);

/// Starts recording with the default [`Config`] and the environment's variables.
///
/// There is no guard to hold, and no thread is started. A second call without a [`shutdown`] in
/// between fails with [`ErrorKind::AlreadyInitialized`].
pub fn init() -> Result<(), Error> {
    Config::new().init()
}

/// As [`init`], but a failure is only printed to stderr. A second call does nothing.
pub fn init_or_warn() {
    Config::new().init_or_warn();
}

/// Ends the recording, completes its archive and lets go of its file. Other threads may go on
/// calling the macros, and [`init`] may be called again. A program that just exits need not call it.
pub fn shutdown() {
    let Some(mut state) = STATE.lock() else { return };
    (state.is_initialized, state.inherited) = (false, None);
    let session = session::existing();
    session.inspect(|session| crash::note_shutdown(session));
    let _file = detach(session);
    if let Some(drain) = state.drain.take() {
        drain.finish(drain::FINISH_WITHIN);
    }
    LOST_SESSION.lock().map(|mut lost| lost.take());
}

pub fn start(config: Config) -> Result<(), Error> {
    let mut state = STATE.lock().ok_or_else(Error::reentered)?;
    if state.is_initialized {
        let problem = "ringtape is initialized already; call `shutdown` first to start again";
        return Err(Error::new(ErrorKind::AlreadyInitialized, problem));
    }
    if ENABLED {
        let mut config = config.with_variables()?;
        live::skip_environment();
        config.filter = live::change(|live| {
            config.apply_to(live);
            live.filter.to_string()
        });
        debug_counter::set_up(&config);
        if config.enabled {
            state.drain = record(config, None)?;
        }
    }
    state.is_initialized = true;
    Ok(())
}

/// Makes a file, and puts all threads to work on it.
pub fn record(mut config: Config, parent: Option<&Session>) -> Result<Option<Drain>, Error> {
    if !sys::SUPPORTED {
        let problem = format!("recording is unsupported on {}", std::env::consts::OS);
        return Err(Error::new(ErrorKind::Unsupported, problem));
    }
    // A daemon changes its folder before its children start their own files.
    for path in [&mut config.file, &mut config.dir, &mut config.archive, &mut config.trigger_dir] {
        *path = path.take().map(|path| std::path::absolute(&path).unwrap_or(path));
    }
    thread::watch_exits()
        .map_err(|cause| Error::io(format_args!("cannot watch threads: {cause}")))?;
    backtrace::register_modules();
    let mut info = describe_run(&config, parent)?;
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
    let (writer, path, watched) = create_file(&config, &destination, &mut info)?;

    let is_drained = watched || config.archive.is_some();
    let session = Session::new(writer.shared(), path, (&info, is_drained), config)?;
    let started = attach(session, writer).and_then(|()| {
        if session.config.clock == Clock::Coarse {
            let failed =
                |cause| Error::io(format_args!("cannot start the clock's thread: {cause}"));
            clock::start_ticker().map_err(failed)?;
        }
        prepared.map(|prepared| prepared.start(&session.path).map_err(Error::io)).transpose()
    });
    if started.is_err() {
        detach(session::existing());
        let _ = std::fs::remove_file(&session.path);
    }
    started
}

fn describe_run(config: &Config, parent: Option<&Session>) -> Result<RunInfo, Error> {
    use std::env::consts::{ARCH, OS};
    let id = sys::random_id()
        .map_err(|cause| Error::io(format_args!("cannot get a run id: {cause}")))?;
    let (clock, start) = clock::start(config.clock);
    let program = backtrace::executable().file_name().map(|name| name.to_string_lossy());
    let facts = [
        (
            fact::PROGRAM,
            program.as_deref().unwrap_or("program").trim_end_matches(" (deleted)").into(),
        ),
        (fact::HOST, sys::host_name()),
        (fact::PLATFORM, format!("{OS} {ARCH}").into()),
        (fact::RECORDER, env!("CARGO_PKG_VERSION").into()),
        (fact::CLOCK, clock.into()),
        (
            fact::WHEN_FULL,
            if config.when_full == WhenFull::Wait { "wait" } else { "overwrite" }.into(),
        ),
        (fact::TRIGGER, typed::items(&config.trigger).collect::<Vec<_>>().join(",").into()),
        (fact::CPU_TIME, if config.cpu_time { "on" } else { "" }.into()),
        (fact::PARENT_RUN, parent.map_or("", |parent| &parent.run_id).into()),
    ];
    let facts = facts.into_iter().filter(|(_, value)| !value.is_empty());
    let facts = facts.map(|(key, value)| (key.to_owned(), value)).collect();
    Ok(RunInfo { id, pid: std::process::id(), start, facts })
}

/// Also returns its path, and whether an outside drain is watching its folder.
fn create_file(
    config: &Config,
    destination: &Destination,
    info: &mut RunInfo,
) -> Result<(RingWriter, PathBuf, bool), Error> {
    let catalog = REGISTRY.lock().ok_or_else(Error::reentered)?.catalog_len();
    let first_need = config.ring_len() + (catalog / CATALOG_BLOCK + 2) * CATALOG_BLOCK;
    let &Config { keep, max_size, max_file_size, .. } = config;
    // An eighth of the file is held back from rings.
    let min_file_size =
        ((layout::BLOCKS + first_need) / 7 * 8).next_multiple_of(4096) as u64 + 4096;
    let limits = Limits { keep, max_size, max_file_size, min_file_size };
    let Claim { file, path, cap, watched } =
        folder::claim(destination, info, limits).map_err(Error::io)?;
    let writer = RingWriter::create(file, &path, info, (first_need, cap));
    let writer = writer.inspect_err(|_| _ = std::fs::remove_file(&path)).map_err(Error::io)?;
    Ok((writer, path, watched))
}

fn default_folder() -> Result<PathBuf, Error> {
    let (folder, is_last_resort) = folder::make_default_folder().map_err(Error::io)?;
    if is_last_resort {
        let advice = "where write-back can stall an event; set RINGTAPE_DIR to a folder in memory";
        echo::remark(&format_args!(
            "no shared memory: recording to {}, {advice}",
            folder.display()
        ));
    }
    Ok(folder)
}

fn attach(session: &'static Session, writer: RingWriter) -> Result<(), Error> {
    let failed = |problem: &dyn std::fmt::Display| {
        Error::io(format_args!("{}: {problem}", session.path.display()))
    };
    if session.config.hooks {
        crash::install_hooks();
    }
    fork::watch();
    watch_exit();
    let mapping = session.file.mapping();
    let reserved = mapping.words(0..mapping.usable()).filter(|_| session.config.mlock);
    if let Some(Err(cause)) = reserved.map(sys::lock_in_memory) {
        let advice = "raise the limit (`ulimit -l`), or turn RINGTAPE_MLOCK off";
        return Err(failed(&format_args!("cannot lock it in memory: {cause}; {advice}")));
    }
    let filter = session.config.filter.as_deref().unwrap_or(&live::DEFAULT.filter);
    session.control().set_filter(filter, session.start.wall);
    session.control().set_second_anchor(&clock::second_anchor());

    // Nothing may allocate while these are held, so errors are made after them.
    let attached = BOARD.lock().zip(REGISTRY.lock()).map(|(mut board, mut registry)| {
        let result = board.attach(&writer).map(|()| registry.attach(Space::new(session, writer)));
        if matches!(result, Ok(Some(()))) {
            session::publish(Some(session))
        } else {
            board.detach()
        }
        result
    });
    let attached = attached.ok_or_else(Error::reentered)?.map_err(|cause| failed(&cause))?;
    attached.ok_or_else(|| failed(&"there is no room for its catalog; raise RINGTAPE_MAX_SIZE"))?;
    debug_counter::publish_all();
    Ok(())
}

/// Parts all threads from the file of `session`, unless another has taken its place. Threads that
/// are in the middle of an event when the result is dropped finish it in private memory.
/// Safe in a signal handler.
pub fn detach(session: Option<&Session>) -> Option<Space> {
    (!REGISTRY.is_held_here()).then_some(())?;
    let (board, mut registry) = (BOARD.lock()?, REGISTRY.lock()?);
    let epoch = |session: Option<&Session>| session.map(|session| session.epoch);
    (epoch(session) == epoch(session::existing())).then_some(())?;
    session::publish(None);
    clock::stop_ticker();
    board.detach();
    registry.detach()
}

/// Ends a recording whose file someone else has changed, and says so.
#[cold]
pub fn stop_after_loss(session: &'static Session) {
    let _errno = sys::KeepErrno::now();
    if detach(Some(session)).is_some() {
        LOST_SESSION.lock().map(|mut lost| lost.replace(session));
        let path = session.path.as_os_str().as_encoded_bytes();
        [b"ringtape: ", path, b" ", LOST.as_bytes(), b"\n"].into_iter().for_each(sys::write_stderr);
    }
}

pub fn lost_file() -> Option<&'static Path> {
    LOST_SESSION.lock()?.map(|session| &*session.path)
}

pub fn watch_exit() {
    sys::on_exit(|status| {
        debug_counter::at_exit();
        let state = STATE.lock();
        session::existing().inspect(|session| crash::note_exit(session, status));
        if let Some(drain) = state.and_then(|mut state| state.drain.take()) {
            drain.finish(drain::FINISH_WITHIN);
        }
    });
}
