//! What each task waits for, and since when, in the room that its wait has anyway.
//!
//! A frame's wait says what it is. A future only parks, so the waits that it arms are counted
//! while it runs, and their kinds and the time fill its otherwise empty [`Held`].

use std::net::SocketAddr;
use std::time::Duration;
use std::{fmt, iter};

use bitflags::bitflags;

use super::Label;
use crate::core::{Alarm, Core, try_with_core};
use crate::operations::{Goal, State};
use crate::task::{TaskFlags, TaskId};
use crate::time::Instant;
use crate::waiting::{Held, Source};
use crate::{Condition, Conn};

/// A call looks at this many slots at most, however few of them hold a task.
const SLOTS_PER_CALL_MAX: u32 = 65_536;

/// One task at one moment. It holds nothing that a peer has sent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TaskInfo {
    /// The task.
    pub id: TaskId,
    /// The function that it runs, unless it has ended.
    pub name: Option<Label>,
    /// What it is doing.
    pub state: TaskState,
    /// The connection that it serves, itself or for the task that spawned it.
    pub conn: Option<Conn>,
    /// That connection's peer, if it has an IP address.
    pub peer: Option<SocketAddr>,
}

/// What a task is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskState {
    /// It is about to run.
    Ready,
    /// It waits.
    Waiting {
        /// The kinds of wait that it was in when it last ran.
        on: Awaited,
        /// How long ago that was, to within 17 ms and modulo 417 days.
        time: Duration,
    },
    /// It has ended, and its handle has yet to take the result.
    Ended,
}

bitflags! {
    /// Kinds of wait. With none, a task waits for a waker of some other library's.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Awaited: u8 {
        /// Bytes, a datagram or a new client.
        const INPUT = 1;
        /// Room for output.
        const OUTPUT = 1 << 1;
        /// An outbound connection.
        const CONNECT = 1 << 2;
        /// The peer's close.
        const CLOSE = 1 << 3;
        /// A sleep or a timeout.
        const TIMER = 1 << 4;
        /// The end of another task.
        const TASK = 1 << 5;
        /// The server's drain.
        const DRAIN = 1 << 6;
        /// A channel, a semaphore, a topic, a job, another core or an unpark.
        const MESSAGE = 1 << 7;
    }
}

/// Such as `input,timer`, or `waker` for none.
impl fmt::Display for Awaited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.iter_names().map(|(name, _)| name.to_lowercase()).collect();
        f.pad(&if names.is_empty() { "waker".into() } else { names.join(",") })
    }
}

/// Up to `count` of this core's tasks, from the slot `from` on, and the slot to go on from.
/// Those that are asking are left out.
pub fn list_tasks(from: u32, count: usize) -> (Vec<TaskInfo>, Option<u32>) {
    let page = try_with_core(|core| {
        let (end, mut tasks) = (core.scheduler.tasks.end(), Vec::new());
        let mut slots = from.min(end)..end.min(from.saturating_add(SLOTS_PER_CALL_MAX));
        tasks.extend(slots.by_ref().filter_map(|slot| core.describe_task(slot)).take(count));
        (tasks, (slots.start < end).then_some(slots.start))
    });
    page.unwrap_or_default()
}

/// A coarse time that wraps. Its 31 bits never pass for a stored waker's key.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stamp(u32);

impl Stamp {
    const SHIFT: u32 = 24;
    const MASK: u32 = u32::MAX >> 1;

    #[inline]
    pub(crate) fn of(time: Instant) -> Self {
        Self((time.nanos() >> Self::SHIFT) as u32 & Self::MASK)
    }

    fn age(self, now: Instant) -> Duration {
        let ticks = Self::of(now).0.wrapping_sub(self.0) & Self::MASK;
        Duration::from_nanos(u64::from(ticks) << Self::SHIFT)
    }
}

/// How many waits of each kind the running task has armed, and not given up.
#[derive(Clone, Copy)]
pub(crate) struct ArmedWaits([u8; 8]);

impl ArmedWaits {
    pub(crate) const NONE: Self = Self([0; 8]);

    #[inline]
    pub(crate) fn change(&mut self, kind: Awaited, change: i8) {
        if let Some(count) = self.0.get_mut(kind.bits().trailing_zeros() as usize) {
            *count = count.saturating_add_signed(change);
        }
    }

    #[inline]
    fn kinds(self) -> u8 {
        iter::zip(self.0, 0..).fold(0, |kinds, (count, bit)| kinds | u8::from(count > 0) << bit)
    }
}

impl Core {
    /// Notes that the running task has polled `held` in vain (1), or given it up (-1).
    #[inline]
    pub(crate) fn note_armed(&mut self, held: Held, change: i8) {
        let kind = self.kind_of(held);
        self.scheduler.running.armed.change(kind, change);
    }

    /// Notes when the running task went into `held`.
    #[inline]
    pub(crate) fn note_parked(&mut self, held: &mut Held) {
        let now = Stamp::of(self.now);
        match held.source {
            // Its socket knows, and a timer has been told.
            Source::Input | Source::Timer => {}
            Source::Operation => self.operations.get(held.index).since = now,
            // A task's own waiter needs no releasing, so its place is free.
            Source::Drain => held.index = now.0,
            Source::Waker => {
                (held.detail, held.index) = (self.scheduler.running.armed.kinds(), now.0);
            }
        }
    }

    #[inline]
    fn kind_of(&mut self, held: Held) -> Awaited {
        match held.source {
            Source::Input => Awaited::INPUT,
            Source::Timer => Awaited::TIMER,
            Source::Drain => Awaited::DRAIN,
            Source::Waker => Awaited::from_bits_retain(held.detail),
            Source::Operation => match self.operations.get(held.index).state {
                State::OnSocket(_, Goal::Reach(Condition::Readable)) => Awaited::INPUT,
                State::OnSocket(_, Goal::Reach(Condition::Connected)) => Awaited::CONNECT,
                State::OnSocket(_, Goal::Reach(Condition::Closed)) => Awaited::CLOSE,
                State::OnSocket(..) => Awaited::OUTPUT,
                State::OnTask(_) => Awaited::TASK,
                State::Done(_) => Awaited::empty(),
            },
        }
    }

    fn time_in(&mut self, held: Held) -> Duration {
        let since = match held.source {
            Source::Input => return self.now - self.sockets.quiet_since(held.index),
            Source::Timer => match *self.timers.target_mut(held.index) {
                Alarm::Sleep(_, since) => since,
                Alarm::Socket(_) => unreachable!("a sleep holds only its own timer"),
            },
            Source::Operation => self.operations.get(held.index).since,
            Source::Drain | Source::Waker => Stamp(held.index),
        };
        since.age(self.now)
    }

    fn describe_task(&mut self, slot: u32) -> Option<TaskInfo> {
        let task = self.scheduler.tasks.get_mut(slot)?;
        if task.flags.contains(TaskFlags::RUNNING) {
            return None;
        }
        let (flags, held, socket) = (task.flags, task.held, task.socket.get());
        let name = task.body.as_ref().map(|body| body.label());
        let state = if flags.contains(TaskFlags::ENDED) {
            TaskState::Ended
        } else if flags.contains(TaskFlags::QUEUED) {
            TaskState::Ready
        } else {
            TaskState::Waiting { on: self.kind_of(held), time: self.time_in(held) }
        };
        let conn = socket.map(|socket| self.sockets.conn(socket));
        let peer = conn.and_then(|conn| self.peer_addr(conn).ok());
        Some(TaskInfo { id: TaskId(self.scheduler.tasks.id(slot)), name, state, conn, peer })
    }
}
