//! What the loop counts by itself.

use std::sync::atomic::Ordering;

use super::series::Registry;
use super::{Histogram, Latencies, Pulse, Sample, Value};
use crate::core::{Core, try_with_core};
use crate::time::Instant;

#[derive(Default)]
pub(crate) struct Tally {
    /// Of the connections that listeners brought.
    pub(crate) accepted: u64,
    pub(crate) closed: u64,
    /// Of those that came from other cores, and left for them.
    pub(crate) moved_in: u64,
    pub(crate) moved_out: u64,
    /// Of all sockets, as the kernel sees them.
    pub(crate) bytes_received: u64,
    pub(crate) bytes_sent: u64,
    /// Receives that found the kernel's ring of buffers empty.
    pub(crate) starved: u64,
    pub(super) panics: u64,
    shed: [u64; Shed::NAMES.len()],
    turns: Latencies,
    pub(super) registry: Registry,
    /// Histograms with times that end when this turn does.
    pub(super) unfinished: Vec<Histogram>,
}

/// Why work was turned away or held back.
#[derive(Clone, Copy, Debug)]
pub enum Shed {
    /// A listener paused at the limit on connections.
    ConnectionLimit,
    /// A listener paused after an error, such as a lack of descriptors.
    AcceptError,
    /// A connection was reset because its peer took no output.
    StalledPeer,
    /// `try_write` found the queue full.
    OutputFull,
    /// A datagram was dropped because too many handlers were waiting.
    Datagram,
    /// A pool of threads refused a job.
    Job,
    /// A topic's subscriber fell behind and lost messages.
    Subscriber,
}

impl Shed {
    const NAMES: [&str; 7] = [
        "connection_limit",
        "accept_error",
        "stalled_peer",
        "output_full",
        "datagram",
        "job",
        "subscriber",
    ];

    /// Counts one case of it on this core.
    #[cold]
    pub fn count(self) {
        try_with_core(|core| core.tally.shed(self));
    }
}

impl Tally {
    pub(crate) fn shed(&mut self, reason: Shed) {
        self.shed[reason as usize] += 1;
    }

    #[inline]
    pub(crate) fn end_turn(&mut self, began: Instant, now: Instant) {
        self.turns.record(now - began, 1);
        while let Some(histogram) = self.unfinished.pop() {
            histogram.end_turn(now);
        }
    }
}

/// All figures of the core that runs this code; none off a loop.
pub fn read() -> Vec<Sample> {
    try_with_core(Core::read_figures).unwrap_or_default()
}

impl Core {
    fn read_figures(&mut self) -> Vec<Sample> {
        let busy = self.load.busy(&*self.host);
        let (tally, pools) = (&self.tally, anser_pool::usage());
        let open = tally.accepted + tally.moved_in - tally.moved_out - tally.closed;
        let stalls = Pulse::of(self.seat.number()).stalls.load(Ordering::Relaxed);
        let (count, level) = (Value::Counter, |level: usize| Value::Gauge(level as i64));
        #[rustfmt::skip]
        let own = [
            ("anser_connections", "Accepted connections that are open here.", level(open as usize)),
            ("anser_connections_accepted_total", "Connections accepted.", count(tally.accepted)),
            ("anser_connections_moved_in_total", "Connections from other workers.", count(tally.moved_in)),
            ("anser_connections_moved_out_total", "Connections to other workers.", count(tally.moved_out)),
            ("anser_received_bytes_total", "Bytes received on all sockets.", count(tally.bytes_received)),
            ("anser_sent_bytes_total", "Bytes sent on all sockets.", count(tally.bytes_sent)),
            ("anser_tasks", "Tasks, the server's own included.", level(self.scheduler.tasks.len())),
            ("anser_pool_frames", "Frames and small records in use.", level(pools.frames)),
            ("anser_pool_buffers", "Buffers in use or lent to the kernel.", level(pools.buffers)),
            ("anser_pool_buffer_bytes", "The capacity of those buffers.", level(pools.buffer_bytes)),
            ("anser_pool_starved_total", "Receives that waited for a buffer.", count(tally.starved)),
            ("anser_loop_busy_seconds_total", "Time in which the loop had work.", Value::Time(busy)),
            ("anser_loop_turn_seconds", "How long the tasks of a turn ran.", Value::Histogram(tally.turns.clone())),
            ("anser_loop_stalls_total", "Handlers that held the core past the threshold.", count(stalls)),
            ("anser_panics_total", "Panics in handlers and tasks.", count(tally.panics)),
        ];
        let own = own.map(|(name, help, value)| Sample { name, help, labels: Vec::new(), value });
        let shed = Shed::NAMES.into_iter().zip(tally.shed).map(|(reason, cases)| Sample {
            name: "anser_shed_total",
            help: "Times that work was turned away or held back.",
            labels: vec![("reason", reason.to_owned())],
            value: count(cases),
        });
        own.into_iter().chain(shed).chain(tally.registry.read()).collect()
    }
}
