//! The stream of packets. Events are gathered in blocks, each of which is sorted by time, so that a time
//! is a small step from the last, and then compressed into one packet.

use super::{interning::Interner, proto::*, size::Size};
use crate::Result;
use flate2::{Compression, write::ZlibEncoder};
use prost::{
    Message,
    encoding::{self, WireType},
};
use ringtape_decoder::{parallel, source::Run};
use ringtape_format::catalog::Site;
use std::{
    io::{self, Write},
    ops::Range,
    sync::{Mutex, PoisonError},
};

/// A packet of compressed packets should be smaller than this many bytes, says `trace_packet.proto`.
const MAX_COMPRESSED: usize = 500_000;
const BLOCK_BYTES: usize = 256 << 10;
/// How many blocks are compressed side by side.
const BATCH: usize = 16;
/// Deflate, because Perfetto before version 58 knows no other. Higher levels gain little here.
const LEVEL: Compression = Compression::new(4);

/// Every packet is on this one sequence, which has the interned texts and the clock of steps.
const SEQUENCE: u32 = 1;
/// The first id of a clock that a sequence may define.
const STEP_CLOCK: u32 = 64;

#[derive(Default)]
struct EventPackets {
    /// Whole packets that the block's events need: tracks, and interned texts.
    declarations: Vec<u8>,
    /// The time of each event, and where it is in `encoded`.
    events: Vec<(u64, Range<usize>)>,
    encoded: Vec<u8>,
    /// What the clock of steps reads before the block's first event.
    clock: u64,
}

fn append(packet: TracePacket, out: &mut Vec<u8>) {
    let packet = TracePacket { trusted_packet_sequence_id: SEQUENCE, ..packet };
    encoding::message::encode(TRACE_PACKET, &packet, out);
}

impl EventPackets {
    /// Appends the block to `out`, and returns its length before compression.
    fn pack(mut self, out: &mut Vec<u8>) -> io::Result<usize> {
        // Events of one time keep their order.
        self.events.sort_by_key(|&(time, _)| time);
        let mut packets = self.declarations;
        for (time, place) in self.events {
            // The clock cannot step back, as to the start of a long span.
            let step = time.checked_sub(self.clock);
            self.clock = self.clock.max(time);
            let head = TracePacket {
                timestamp: step.or(Some(time)),
                timestamp_clock_id: if step.is_some() { 0 } else { BUILTIN_CLOCK_BOOTTIME },
                trusted_packet_sequence_id: SEQUENCE,
                sequence_flags: SEQ_NEEDS_INCREMENTAL_STATE,
                ..Default::default()
            };
            encoding::encode_key(TRACE_PACKET, WireType::LengthDelimited, &mut packets);
            encoding::encode_varint((head.encoded_len() + place.len()) as u64, &mut packets);
            head.encode(&mut packets)?;
            packets.extend_from_slice(&self.encoded[place]);
        }
        let mut deflater = ZlibEncoder::new(Vec::new(), LEVEL);
        deflater.write_all(&packets)?;
        let compressed_packets = deflater.finish()?;
        if compressed_packets.len() <= MAX_COMPRESSED {
            let packet = TracePacket { compressed_packets, ..Default::default() };
            encoding::message::encode(TRACE_PACKET, &packet, out);
        } else {
            out.extend_from_slice(&packets);
        }
        Ok(packets.len())
    }
}

pub struct Packets<W> {
    out: W,
    interner: Interner,
    open: EventPackets,
    closed: Vec<EventPackets>,
    size: Size,
}

impl<W: Write + Send> Packets<W> {
    /// Starts the stream with its clocks, which read `start`.
    pub fn new(start: u64, out: W) -> Result<Self> {
        let (interner, closed, size) = Default::default();
        let open = EventPackets { clock: start, ..EventPackets::default() };
        let mut packets = Self { out, interner, open, closed, size };
        // Times are on Perfetto's default clock. Equating it with the wall clock gives them dates.
        let clock =
            |id| Clock { clock_id: id, timestamp: Some(start), is_incremental: id == STEP_CLOCK };
        let clocks = [BUILTIN_CLOCK_BOOTTIME, BUILTIN_CLOCK_REALTIME, STEP_CLOCK].map(clock).into();
        packets.write_now(TracePacket {
            clock_snapshot: Some(ClockSnapshot { clocks }),
            trace_packet_defaults: Some(TracePacketDefaults { timestamp_clock_id: STEP_CLOCK }),
            sequence_flags: SEQ_INCREMENTAL_STATE_CLEARED,
            ..Default::default()
        })?;
        Ok(packets)
    }

    /// Writes a packet as it is, ahead of the blocks that are waiting.
    pub fn write_now(&mut self, packet: TracePacket) -> Result<()> {
        let mut bytes = Vec::new();
        append(packet, &mut bytes);
        Ok(self.out.write_all(&bytes)?)
    }

    /// Adds a packet that later events need.
    pub fn declare(&mut self, packet: TracePacket) {
        append(packet, &mut self.open.declarations);
    }

    /// Adds an event, with the place of its site in the source.
    pub fn event(
        &mut self,
        time: u64,
        mut event: TrackEvent,
        site: Option<(&Run, &Site)>,
    ) -> Result<()> {
        self.interner.intern(&mut event);
        event.source_location_iid =
            site.map_or(0, |(run, site)| self.interner.location(run.index, site));
        let EventPackets { declarations, events, encoded, .. } = &mut self.open;
        let start = encoded.len();
        encoding::message::encode(TRACK_EVENT, &event, encoded);
        events.push((time, start..encoded.len()));
        self.size.include(time);
        if declarations.len() + encoded.len() >= BLOCK_BYTES {
            self.close_block();
        }
        if self.closed.len() >= BATCH { self.write_blocks() } else { Ok(()) }
    }

    fn close_block(&mut self) {
        let interned_data = Some(self.interner.take_fresh());
        self.declare(TracePacket { interned_data, ..Default::default() });
        let clock = self.open.events.iter().fold(self.open.clock, |clock, it| clock.max(it.0));
        self.closed.push(std::mem::replace(
            &mut self.open,
            EventPackets { clock, ..EventPackets::default() },
        ));
    }

    fn write_blocks(&mut self) -> Result<()> {
        let written = Mutex::new((&mut self.out, &mut self.size));
        parallel::run_in_order(
            self.closed.drain(..),
            BATCH,
            BATCH,
            || (),
            |(), block, (bytes, len): &mut (Vec<u8>, Option<_>), _| *len = Some(block.pack(bytes)),
            |(bytes, len)| {
                let (out, size) = &mut *written.lock().unwrap_or_else(PoisonError::into_inner);
                size.bytes += len.take().unwrap_or(Ok(0))? as u64;
                out.write_all(&std::mem::take(bytes))
            },
        )?;
        Ok(())
    }

    pub fn finish(mut self) -> Result<Size> {
        self.close_block();
        self.write_blocks()?;
        self.size.bytes += self.interner.spared();
        Ok(self.size)
    }
}
