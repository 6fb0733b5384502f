//! The table of tasks, and who runs next.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, Ordering};
use std::task::Waker;

use anser_pool::{Id, Slots};
use bitflags::bitflags;
use rustc_hash::FxHashMap;
use slab::Slab;

use super::body::PooledBody;
use crate::core::{Chore, Discard};
use crate::link::Link;
use crate::monitor::ArmedWaits;
use crate::waiting::Held;

/// How many waits in a row a task may have met at once, before others get their turn.
const BUDGET: u32 = 128;

pub(crate) struct Scheduler {
    pub(crate) tasks: Slots<Task>,
    pub(crate) ready: VecDeque<u32>,
    /// Tasks that gave way. They run after the loop has looked for I/O.
    next_turn: Vec<u32>,
    /// Wakers of combinators that poll a wait in their task's stead.
    foreign: Slab<Waker>,
    /// Wakers of combinators that poll a `park` in their task's stead.
    pub(super) parked: FxHashMap<Id, Vec<Waker>>,
    pub(crate) chores: Vec<Chore>,
    pub(crate) running: Running,
    /// Tells this loop from all others in the process, past ones included. Never 0.
    pub(crate) serial: u32,
    /// How many pieces of work other threads are doing for foreground tasks.
    pub(crate) errands: usize,
}

pub(crate) struct Task {
    /// Absent while it runs, and once it has ended without a result.
    pub(crate) body: Option<PooledBody>,
    pub(crate) held: Held,
    pub(crate) flags: TaskFlags,
    /// The connection that it serves, itself or for the task that spawned it.
    pub(crate) socket: Link,
    /// The operations that wait for its end.
    pub(crate) watchers: Link,
}

const _: () = assert!(size_of::<Task>() == 32);

bitflags! {
    #[derive(Clone, Copy)]
    pub(crate) struct TaskFlags: u16 {
        const QUEUED = 1;
        const STARTED = 1 << 1;
        const RUNNING = 1 << 2;
        const ENDED = 1 << 3;
        const PANICKED = 1 << 4;
        /// Its current or next wait is to fail.
        const CANCELLED = 1 << 5;
        /// It is to be dropped when it stops running.
        const ABORTED = 1 << 6;
        /// A join handle keeps the slot, for the result.
        const HAS_HANDLE = 1 << 7;
        /// Its socket closes when it ends.
        const HANDLER = 1 << 8;
        const MOVABLE = 1 << 9;
        /// Its waits do not keep the loop from being quiescent.
        const BACKGROUND = 1 << 10;
        /// Its current or next `park` is to return.
        const UNPARKED = 1 << 11;
    }
}

/// What the loop tracks while it resumes one task.
#[derive(Clone, Copy)]
pub(crate) struct Running {
    pub(crate) task: Link,
    pub(crate) cancellation: Cancellation,
    pub(crate) armed: ArmedWaits,
    foreground: bool,
    budget: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cancellation {
    None,
    Requested,
    /// Waits that begin from now on are the task's clean-up, and go ahead.
    Delivered,
}

impl Running {
    pub(crate) const NOTHING: Self = Self {
        task: Link::NONE,
        cancellation: Cancellation::None,
        armed: ArmedWaits::NONE,
        foreground: true,
        budget: BUDGET,
    };

    #[inline]
    pub(crate) fn new(slot: u32, flags: TaskFlags) -> Self {
        let cancelled = flags.contains(TaskFlags::CANCELLED);
        Self {
            task: Link::to(slot),
            cancellation: if cancelled { Cancellation::Requested } else { Cancellation::None },
            armed: ArmedWaits::NONE,
            foreground: !flags.contains(TaskFlags::BACKGROUND),
            budget: BUDGET,
        }
    }
}

/// Whom to wake for a wait: a task's slot, or a stored waker.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Waiter(u32);

impl Waiter {
    const FOREIGN: u32 = 1 << 31;

    #[inline]
    pub(crate) fn task(slot: u32) -> Self {
        Self(slot)
    }

    #[inline]
    pub(crate) fn to_bits(self) -> u32 {
        self.0
    }

    #[inline]
    pub(crate) fn from_bits(bits: u32) -> Self {
        Self(bits)
    }

    #[inline]
    fn foreign_key(self) -> Option<usize> {
        self.0.checked_sub(Self::FOREIGN).map(|key| key as usize)
    }
}

impl Scheduler {
    pub(crate) fn new(core: u16) -> Self {
        static SERIAL: AtomicU32 = AtomicU32::new(0);
        Self {
            tasks: Slots::new(core),
            ready: VecDeque::new(),
            next_turn: Vec::new(),
            foreign: Slab::new(),
            parked: FxHashMap::default(),
            chores: Vec::new(),
            running: Running::NOTHING,
            serial: SERIAL.fetch_add(1, Ordering::Relaxed) % u32::MAX + 1,
            errands: 0,
        }
    }

    /// The waiter for `foreign`, or else for the running task. It must be released.
    #[inline]
    pub(crate) fn waiter(&mut self, foreign: Option<Waker>) -> Waiter {
        match foreign {
            Some(waker) => Waiter(Waiter::FOREIGN + self.foreign.insert(waker) as u32),
            None => Waiter(self.running.task.get().expect("a task's own waker polls")),
        }
    }

    #[inline]
    pub(crate) fn release(&mut self, waiter: Waiter) {
        if let Some(key) = waiter.foreign_key() {
            self.release_foreign(key);
        }
    }

    #[cold]
    fn release_foreign(&mut self, key: usize) {
        self.chores.push(Chore::Discard(Discard::Waker(self.foreign.remove(key))));
    }

    #[inline]
    pub(crate) fn wake(&mut self, waiter: Waiter) {
        match waiter.foreign_key() {
            Some(key) => self.wake_foreign(key),
            None => self.enqueue(waiter.0, false),
        }
    }

    pub(crate) fn wake_next_turn(&mut self, waiter: Waiter) {
        match waiter.foreign_key() {
            Some(key) => self.wake_foreign(key),
            None => self.enqueue(waiter.0, true),
        }
    }

    #[inline]
    pub(crate) fn wake_id(&mut self, task: Id) {
        if let Some(slot) = self.tasks.find(task) {
            self.enqueue(slot, false);
        }
    }

    pub(crate) fn wake_all(&mut self) {
        let tasks = self.tasks.iter().map(|(slot, _)| Waiter(slot));
        let foreign = self.foreign.iter().map(|(key, _)| Waiter(Waiter::FOREIGN + key as u32));
        for waiter in tasks.chain(foreign).collect::<Vec<_>>() {
            self.wake(waiter);
        }
    }

    /// Lets the tasks that gave way run again, behind those that I/O has woken.
    pub(crate) fn begin_turn(&mut self) {
        self.ready.extend(self.next_turn.drain(..));
    }

    pub(crate) fn has_work(&self) -> bool {
        !(self.ready.is_empty() && self.next_turn.is_empty() && self.chores.is_empty())
    }

    #[cfg(feature = "sim")]
    pub(crate) fn stored_wakers(&self) -> usize {
        self.foreign.len()
    }

    /// Ends an errand of the loop with that `serial`; false if this is another.
    #[inline]
    pub(crate) fn land(&mut self, serial: u32) -> bool {
        self.errands -= usize::from(serial == self.serial);
        serial == self.serial
    }

    /// Whether anything but background tasks could run now, or is being worked for.
    pub(crate) fn has_foreground_work(&mut self) -> bool {
        let mut queued = self.ready.iter().chain(&self.next_turn);
        self.errands > 0
            || !self.chores.is_empty()
            || queued.any(|&slot| {
                self.tasks
                    .get_mut(slot)
                    .is_some_and(|task| !task.flags.contains(TaskFlags::BACKGROUND))
            })
    }

    #[inline]
    pub(crate) fn in_foreground(&self) -> bool {
        self.running.foreground
    }

    #[inline]
    pub(crate) fn has_budget(&self) -> bool {
        self.running.budget > 0
    }

    /// Counts a wait that was met at once; false if the running task must give way.
    #[inline]
    pub(crate) fn spend_budget(&mut self) -> bool {
        let left = self.running.budget.checked_sub(1);
        self.running.budget = left.unwrap_or(0);
        left.is_some()
    }

    /// Whether a wait of the running task is to fail, because the task was cancelled.
    #[inline]
    pub(crate) fn take_cancellation(&mut self, already_waiting: bool) -> bool {
        match self.running.cancellation {
            Cancellation::None => false,
            Cancellation::Delivered => already_waiting,
            Cancellation::Requested => {
                self.running.cancellation = Cancellation::Delivered;
                if let Some(slot) = self.running.task.get() {
                    self.tasks[slot].flags.remove(TaskFlags::CANCELLED);
                }
                true
            }
        }
    }

    /// The slot may be vacant or reused, if a wait was leaked or changed tasks.
    #[inline]
    fn enqueue(&mut self, slot: u32, give_way: bool) {
        let Some(task) = self.tasks.get_mut(slot) else { return };
        if task.flags.intersects(TaskFlags::QUEUED | TaskFlags::ENDED) {
            return;
        }
        task.flags.insert(TaskFlags::QUEUED);
        if give_way || task.flags.contains(TaskFlags::RUNNING) {
            self.next_turn.push(slot);
        } else {
            self.ready.push_back(slot);
        }
    }

    /// A waker is anyone's code, so even cloning it must wait. It is moved out instead,
    /// which is enough: whoever is woken polls again, and that stores a new one.
    #[cold]
    fn wake_foreign(&mut self, key: usize) {
        let waker = std::mem::replace(&mut self.foreign[key], Waker::noop().clone());
        self.chores.push(Chore::Wake(waker));
    }
}
