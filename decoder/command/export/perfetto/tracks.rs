//! The tracks that have been declared.

use super::{packets::Packets, proto::*};
use crate::Result;
use foldhash::{HashMap, HashSet};
use ringtape_decoder::source::{Run, ThreadLog, Trace};
use ringtape_format::{run::fact, tags};
use std::{collections::BTreeSet, io::Write};

/// No system gives out a process or thread id as great as this.
const FIRST_MADE_UP_ID: i32 = 1 << 22;

/// The name of a track, in two parts.
pub type LaneName<'t> = [&'t str; 2];

struct Process {
    uuid: u64,
    pid: i32,
    /// Whether a thread has taken `pid` for its id, as a main thread does.
    has_main: bool,
}

pub struct Tracks<'t, W> {
    pub packets: Packets<W>,
    last_uuid: u64,
    /// Perfetto tells processes and threads apart by id, which containers and hosts repeat.
    ids: HashSet<i32>,
    next_id: i32,
    /// The processes, by run index.
    processes: Vec<Process>,
    /// The uuid of each thread's track, by run index and serial number.
    threads: HashMap<(usize, u32), u64>,
    /// By parent and name: each track's uuid, after the time from which it is free.
    lanes: HashMap<(u64, LaneName<'t>), BTreeSet<(u64, u64)>>,
}

impl<'t, W: Write + Send> Tracks<'t, W> {
    /// Starts the stream, with a track for each run.
    pub fn new(trace: &Trace, out: W) -> Result<Self> {
        let (last_uuid, ids, processes, threads, lanes) = Default::default();
        let (packets, next_id) = (Packets::new(trace.start(), out)?, FIRST_MADE_UP_ID);
        let mut tracks = Self { packets, last_uuid, ids, next_id, processes, threads, lanes };
        trace.runs.iter().try_for_each(|run| tracks.add_process(run))?;
        Ok(tracks)
    }

    /// Gives a track its uuid, and returns the uuid.
    pub fn declare(&mut self, track: TrackDescriptor) -> Result<u64> {
        self.last_uuid += 1;
        let is_process = track.process.is_some();
        let track_descriptor = Some(Box::new(TrackDescriptor { uuid: self.last_uuid, ..track }));
        let packet = TracePacket { track_descriptor, ..Default::default() };
        // Processes stay uncompressed, so that `strings` or `grep` tells whose file it is.
        match is_process {
            true => self.packets.write_now(packet)?,
            false => self.packets.declare(packet),
        }
        Ok(self.last_uuid)
    }

    /// Takes `real` as an id, or if it is taken a made-up one, and then adds `real` to the name.
    fn claim(&mut self, real: u32, what: &str, name: &mut String) -> i32 {
        match i32::try_from(real) {
            Ok(id @ 1..FIRST_MADE_UP_ID) if self.ids.insert(id) => id,
            _ => {
                *name = format!("{name} ({what} {real})").trim_start().to_owned();
                self.next_id += 1;
                self.next_id - 1
            }
        }
    }

    fn add_process(&mut self, run: &Run) -> Result<()> {
        let mut process_name = run.program();
        let pid = self.claim(run.info.pid, "pid", &mut process_name);
        let mut process_labels = vec![run.info.fact(fact::HOST)];
        process_labels.extend(run.info.tags().iter().map(|(key, value)| tags::spell(key, value)));
        process_labels.extend(run.build_id().map(|id| format!("build id {id}")));
        process_labels.push(format!("run {}", run.id));
        process_labels.retain(|label| !label.is_empty());
        let process = Some(ProcessDescriptor { pid, process_name, process_labels });
        let uuid = self.declare(TrackDescriptor { process, ..Default::default() })?;
        self.processes.push(Process { uuid, pid, has_main: false });
        Ok(())
    }

    pub fn process(&self, run: &Run) -> u64 {
        self.processes[run.index].uuid
    }

    /// A thread's track; for [`Run::nobody`], that of the process.
    pub fn thread(&mut self, run: &Run, thread: &ThreadLog) -> Result<u64> {
        if thread.serial == 0 {
            return Ok(self.process(run));
        } else if let Some(&uuid) = self.threads.get(&(run.index, thread.serial)) {
            return Ok(uuid);
        }
        let (process, mut thread_name) = (&mut self.processes[run.index], thread.name.clone());
        let (pid, parent_uuid) = (process.pid, process.uuid);
        let is_main = thread.tid == run.info.pid && !std::mem::replace(&mut process.has_main, true);
        let tid = if is_main { pid } else { self.claim(thread.tid, "tid", &mut thread_name) };
        let described = Some(ThreadDescriptor { pid, tid: tid.into(), thread_name });
        let uuid =
            self.declare(TrackDescriptor { thread: described, parent_uuid, ..Default::default() })?;
        self.threads.insert((run.index, thread.serial), uuid);
        Ok(uuid)
    }

    /// A track under `parent_uuid` that is free from `start` to `end`, for a slice that cannot nest.
    /// Perfetto draws the tracks of one name as one track.
    pub fn lane(
        &mut self,
        parent_uuid: u64,
        name: LaneName<'t>,
        (start, end): (u64, u64),
    ) -> Result<u64> {
        let lanes = self.lanes.entry((parent_uuid, name)).or_default();
        let free = lanes.range(..=(start, u64::MAX)).next_back().copied();
        let uuid = match free.and_then(|lane| lanes.take(&lane)) {
            Some((_, uuid)) => uuid,
            None => {
                let name = name.concat();
                self.declare(TrackDescriptor { name, parent_uuid, ..Default::default() })?
            }
        };
        self.lanes.entry((parent_uuid, name)).or_default().insert((end, uuid));
        Ok(uuid)
    }
}
