//! One core's sockets: their queues, back-pressure, timeouts and closing.
//!
//! Tasks and completions only change a socket's record and [touch](Sockets::touch) it. Once
//! in each turn, `settle` compares every touched record with what is in flight and submits
//! the difference. So all that a turn's tasks wrote to a socket leaves in one send.
//!
//! ```text
//! Connecting ──▶ Open ── close ──▶ Closing ── output sent, peer done ──▶ Ending ──▶ Closed
//!                  └────────────── abort, or a stalled peer ──────────────▲
//! ```

#[cfg(feature = "sim")]
mod census;
mod direct;
mod input;
mod layer;
mod lifecycle;
mod migration;
mod output;
mod proxied;
mod settle;
mod timeouts;
mod traffic;

use std::collections::VecDeque;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::time::Duration;

use anser_pool::{Id, Slots};
use bitflags::bitflags;
use rustc_hash::FxHashMap;

use self::layer::Layer;
pub(crate) use self::migration::Guest;
pub use self::proxied::Proxied;
pub(crate) use self::timeouts::IdleClosing;
use self::traffic::{SpareTraffic, Traffic};
use crate::core::with_core;
use crate::driver::{Host, Target};
use crate::link::Link;
use crate::time::Instant;
use crate::{Conn, Failure};

/// The bounds on one connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// A receive fails when it has waited this long after the last byte in or out.
    /// There is none by default.
    pub idle_timeout: Option<Duration>,
    /// A connection is reset when its peer takes no output for this long. 30 s by default.
    pub stall_timeout: Duration,
    /// A receive fails while this many bytes of input are unconsumed. 1 MiB by default.
    pub input_max: usize,
    /// Past this many queued bytes `try_write` fails, and an accepted connection is not read
    /// until its peer catches up, unless a flush is waiting too. 256 KiB by default.
    pub output_max: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            idle_timeout: None,
            stall_timeout: Duration::from_secs(30),
            input_max: 1 << 20,
            output_max: 256 << 10,
        }
    }
}

/// The rules for one listener's connections, on the core that registered them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy(u16);

impl Policy {
    pub(crate) const OUTBOUND: Self = Self(0);

    /// Registers `limits`, and a function to call when a connection's descriptor has closed.
    ///
    /// The cores of a team must register theirs in the same order, for moved connections.
    pub fn register(limits: Limits, on_close: Arc<dyn Fn() + Send + Sync>) -> Self {
        with_core(|core| {
            let rules = &mut core.sockets.rules;
            let policy = u16::try_from(rules.len()).expect("fewer than 65,536 listeners");
            rules.push(Rules { limits, on_close: Some(on_close) });
            Self(policy)
        })
    }
}

struct Rules {
    limits: Limits,
    on_close: Option<Arc<dyn Fn() + Send + Sync>>,
}

pub(crate) struct Sockets {
    slots: Slots<Socket>,
    /// Connections born elsewhere keep their ids; these tables map them to slots and back.
    guests: FxHashMap<Id, u32>,
    guest_ids: FxHashMap<u32, Id>,
    proxied: FxHashMap<u32, Proxied>,
    touched: Vec<u32>,
    /// Sockets whose receive found no buffer, in the order in which they try again.
    starved: VecDeque<u32>,
    spare_traffic: SpareTraffic,
    rules: Vec<Rules>,
    /// Whether something waits for the end of a send that this turn submitted.
    awaiting_send: bool,
    /// Set by a drain.
    pub(crate) idle_closing: Option<IdleClosing>,
}

/// All that an idle connection needs.
struct Socket {
    traffic: Option<Box<Traffic>>,
    /// For receives; `NEVER` leaves them to the idle timeout.
    deadline: Instant,
    /// When the waiting receive began to idle; `NEVER` while it does not.
    idle_since: Instant,
    fd: RawFd,
    flags: Flags,
    /// The waiter of the pending receive.
    reader: Link,
    timer: Link,
    /// Its handler and that task's descendants, which keep the slot from being reused.
    tasks: u32,
    policy: Policy,
    phase: Phase,
}

const _: () = assert!(size_of::<Socket>() == 48);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Connecting,
    Open,
    /// Its owner is done. Output drains, and input is discarded: closing with any unread
    /// would reset the connection and destroy output that the peer has yet to read.
    Closing,
    /// Its operations are being cancelled.
    Ending,
    /// Its descriptor is closed. The slot stays while a task or a wait refers to it.
    Closed,
}

bitflags! {
    #[derive(Clone, Copy, PartialEq, Eq)]
    struct Flags: u32 {
        const RECEIVING = 1;
        const SENDING = 1 << 1;
        const POLLING_READABLE = 1 << 2;
        const POLLING_WRITABLE = 1 << 3;
        const IN_FLIGHT = 0b1111;
        const CANCELLING = 1 << 4;
        const TOUCHED = 1 << 5;
        const STARVED = 1 << 6;
        /// The kernel takes no output until the socket is writable again.
        const BLOCKED = 1 << 7;
        const BULK = 1 << 8;
        const EMPTIED = 1 << 9;
        const INPUT_ENDED = 1 << 10;
        const AT_REST = 1 << 11;
        const TIMED_OUT = 1 << 12;
        const SHUTDOWN_WANTED = 1 << 13;
        const SHUT_DOWN = 1 << 14;
        /// Something was written after the shutdown, which flushes must report.
        const LOST_OUTPUT = 1 << 15;
        const RESET_WANTED = 1 << 16;
        /// A `Stream` closes it, not the end of its handler.
        const HANDED_ON = 1 << 17;
        /// That `Stream` lives, and may yet ask why the connection failed.
        const OWNED = 1 << 18;
        const GUEST = 1 << 19;
        /// Nothing waits for the send in flight, so the socket was settled as if it were over.
        const SENDING_QUIETLY = 1 << 20;
        /// Another descriptor may keep the socket open once this one is closed.
        const SHARED = 1 << 21;
        /// Its handler has chosen a worker, so rebalancing leaves it alone.
        const PLACED = 1 << 22;
        /// It has an entry among the proxied addresses.
        const PROXIED = 1 << 23;
        /// The last two receives emptied the socket, the second with half a large buffer to spare.
        const IN_RUN = 1 << 24;
    }
}

impl Socket {
    fn new(fd: RawFd, policy: Policy, phase: Phase) -> Self {
        Self {
            traffic: None,
            deadline: Instant::NEVER,
            idle_since: Instant::NEVER,
            fd,
            flags: Flags::empty(),
            reader: Link::NONE,
            timer: Link::NONE,
            tasks: 0,
            policy,
            phase,
        }
    }

    #[inline]
    fn touch(&mut self, slot: u32, touched: &mut Vec<u32>) {
        if !self.flags.contains(Flags::TOUCHED) {
            self.flags.insert(Flags::TOUCHED);
            touched.push(slot);
        }
    }

    #[inline]
    fn limits<'a>(&self, rules: &'a [Rules]) -> &'a Limits {
        &rules[usize::from(self.policy.0)].limits
    }

    #[inline]
    fn target(&self, slot: u32) -> Target {
        Target { slot, fd: self.fd }
    }

    /// Reads from its traffic; a socket without any gives the default.
    #[inline]
    fn peek<T: Default>(&self, read: impl FnOnce(&Traffic) -> T) -> T {
        self.traffic.as_deref().map_or_else(T::default, read)
    }

    /// The bytes of its handler's that have yet to reach the kernel.
    #[inline]
    fn written(&self) -> usize {
        self.peek(|traffic| traffic.output.len())
    }

    /// Not 0 while anything has yet to reach the kernel, a layer's own messages included.
    #[inline]
    fn queued(&self) -> usize {
        self.written() + self.layer().map_or(0, |layer| layer.wire.len())
    }

    #[inline]
    fn layer(&self) -> Option<&Layer> {
        self.traffic.as_ref()?.layer.as_deref()
    }

    #[inline]
    fn failure(&self) -> Option<Failure> {
        self.peek(|traffic| traffic.failure)
    }

    /// Why it cannot be used, if its owner or a failure has ended it.
    #[inline]
    fn unusable(&self) -> Option<Failure> {
        self.failure().or((self.phase > Phase::Open).then_some(Failure::Gone))
    }
}

impl Sockets {
    pub(crate) fn new(core: u16) -> Self {
        Self {
            slots: Slots::new(core),
            guests: FxHashMap::default(),
            guest_ids: FxHashMap::default(),
            proxied: FxHashMap::default(),
            touched: Vec::new(),
            starved: VecDeque::new(),
            spare_traffic: SpareTraffic::default(),
            rules: vec![Rules { limits: Limits::default(), on_close: None }],
            awaiting_send: false,
            idle_closing: None,
        }
    }

    #[inline]
    pub(crate) fn find(&self, conn: Conn) -> Option<u32> {
        self.slots.find(conn.0).or_else(|| self.find_guest(conn))
    }

    #[cold]
    fn find_guest(&self, conn: Conn) -> Option<u32> {
        self.guests.get(&conn.0).copied()
    }

    /// The id of the socket in `slot`, which a guest has from the core of its birth.
    pub(crate) fn conn(&self, slot: u32) -> Conn {
        Conn(self.guest_ids.get(&slot).copied().unwrap_or(self.slots.id(slot)))
    }

    /// The descriptor of a socket that its owner has not closed.
    pub(crate) fn fd(&self, conn: Conn) -> Result<RawFd, Failure> {
        let socket = &self.slots[self.find(conn).ok_or(Failure::Gone)?];
        (socket.phase <= Phase::Open).then_some(socket.fd).ok_or(Failure::Gone)
    }

    pub(crate) fn note_shared(&mut self, conn: Conn) {
        if let Some(slot) = self.find(conn) {
            self.slots[slot].flags.insert(Flags::SHARED);
        }
    }

    pub(crate) fn limits(&self, slot: u32) -> &Limits {
        self.slots[slot].limits(&self.rules)
    }

    /// Keeps some slots back for connections that move here.
    pub(crate) fn check_room(&self) -> Result<(), Failure> {
        (self.slots.len() < Id::SLOTS_MAX / 16 * 15).then_some(()).ok_or(Failure::Os(libc::EMFILE))
    }

    /// Has the socket settled at the end of this turn.
    #[inline]
    fn touch(&mut self, slot: u32) -> &mut Socket {
        let socket = &mut self.slots[slot];
        socket.touch(slot, &mut self.touched);
        socket
    }

    pub(crate) fn touch_all(&mut self) {
        for slot in self.slots.iter().map(|(slot, _)| slot).collect::<Vec<_>>() {
            self.touch(slot);
        }
    }

    /// Touches the socket, and lends it a record for its traffic if it has none.
    #[inline]
    fn traffic(&mut self, slot: u32) -> &mut Traffic {
        let socket = &mut self.slots[slot];
        socket.touch(slot, &mut self.touched);
        self.spare_traffic.lend(socket)
    }

    fn remove(&mut self, slot: u32) -> Socket {
        let socket = self.slots.remove(slot);
        if socket.flags.contains(Flags::GUEST) {
            self.guest_ids.remove(&slot).and_then(|id| self.guests.remove(&id));
        }
        if socket.flags.contains(Flags::PROXIED) {
            self.proxied.remove(&slot);
        }
        socket
    }

    pub(crate) fn has_work(&self) -> bool {
        self.awaiting_send || !(self.touched.is_empty() && self.starved.is_empty())
    }

    /// Whether no socket has output to send or is on its way to being closed.
    pub(crate) fn are_settled(&self) -> bool {
        !self.slots.iter().any(|(_, socket)| {
            socket.queued() > 0 || matches!(socket.phase, Phase::Closing | Phase::Ending)
        })
    }

    pub(crate) fn trim(&mut self) {
        self.slots.trim();
        self.spare_traffic.trim();
    }

    /// Closes every descriptor. A peer that misses output sees a reset, not a clean end.
    pub(crate) fn close_all(self, host: &dyn Host) {
        for (_, socket) in self.slots.iter().filter(|(_, socket)| socket.phase != Phase::Closed) {
            host.close(
                socket.fd,
                socket.queued() > 0 || socket.flags.contains(Flags::RESET_WANTED),
            );
            if let Some(on_close) = &self.rules[usize::from(socket.policy.0)].on_close {
                on_close();
            }
        }
    }
}
