//! The life of a wait.
//!
//! ```text
//!            begin               wake            claim
//! Wait ───────────────▶ Held ──────────▶ Held ──────────▶ Event
//!   └─ met at once ─▶ Event  └──── withdraw: nothing is lost
//! ```
//!
//! A result stays the loop's until it is claimed, and a wake-up without cause is harmless.

use crate::core::{Alarm, Core};
use crate::monitor::Stamp;
use crate::operations::State;
use crate::task::Waiter;
use crate::{Event, Failure, Wait};

/// A wait in progress. What it points at stays in its table until it is claimed or withdrawn.
#[derive(Clone, Copy)]
#[repr(Rust, packed(2))]
pub(crate) struct Held {
    pub(crate) source: Source,
    /// What it adds to [`Core::in_flight`]; or for a parked task, the kinds of its armed waits.
    pub(crate) detail: u8,
    pub(crate) index: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    /// A socket's input; the index is the socket's slot.
    Input,
    Timer,
    Operation,
    /// The index is the waiter itself, since drain wakes everybody.
    Drain,
    Waker,
}

pub(crate) enum Begun {
    Met(Event),
    Held(Held),
}

impl Held {
    pub(crate) const PARKED: Self = Self { source: Source::Waker, detail: 0, index: 0 };

    /// A connection task's receive on the socket in `slot`.
    pub(crate) fn input(slot: u32) -> Self {
        Self { source: Source::Input, detail: 1, index: slot }
    }
}

impl Core {
    /// Answers `wait` at once, or arranges for `waiter` to be woken when it can be claimed.
    #[inline]
    pub(crate) fn begin(&mut self, wait: Wait, waiter: Waiter) -> Begun {
        let met = match wait {
            Wait::Parked => {
                self.scheduler.release(waiter);
                return Begun::Held(Held::PARKED);
            }
            _ if self.scheduler.take_cancellation(false) => Event::Failed(Failure::Cancelled),
            Wait::Recv { conn, mode } => match self.begin_recv(conn, mode, waiter) {
                Ok(slot) => return self.hold(Source::Input, slot, true),
                Err(event) => event,
            },
            Wait::Flush { conn } => match self.begin_flush(conn, waiter) {
                Ok(key) => return self.hold(Source::Operation, key, true),
                Err(event) => event,
            },
            Wait::Watch { conn, condition } => match self.begin_watch(conn, condition, waiter) {
                Ok(key) => return self.hold(Source::Operation, key, true),
                Err(event) => event,
            },
            Wait::Sleep { until } if until > self.now => {
                let key = self.timers.insert(until, Alarm::Sleep(waiter, Stamp::of(self.now)));
                return self.hold(Source::Timer, key, true);
            }
            Wait::Ended { task } => match self.begin_join(task, waiter) {
                Ok(key) => return self.hold(Source::Operation, key, false),
                Err(event) => event,
            },
            Wait::Drain if self.drain_began.is_none() => {
                return self.hold(Source::Drain, waiter.to_bits(), false);
            }
            Wait::Sleep { .. } | Wait::Drain => Event::Ready(0),
            Wait::Turn => return self.postpone(Event::Ready(0), waiter),
        };
        if !self.scheduler.spend_budget() {
            return self.postpone(met, waiter);
        }
        self.scheduler.release(waiter);
        Begun::Met(met)
    }

    /// Ends the wait with its result if it has one, or if its task is cancelled.
    #[inline]
    pub(crate) fn claim(&mut self, held: Held) -> Option<Event> {
        let result = match held.source {
            Source::Input => match self.claim_recv(held.index) {
                Some((event, waiter)) => {
                    self.let_go(held, waiter);
                    return Some(event);
                }
                None => None,
            },
            Source::Timer => self.timers.has_fired(held.index).then_some(Event::Ready(0)),
            Source::Operation => match self.operations.get(held.index).state {
                State::Done(event) => Some(event),
                _ => None,
            },
            Source::Drain => self.drain_began.map(|_| Event::Ready(0)),
            Source::Waker => return Some(Event::Ready(0)),
        };
        let event = result.or_else(|| {
            self.scheduler.take_cancellation(true).then_some(Event::Failed(Failure::Cancelled))
        })?;
        self.withdraw(held);
        Some(event)
    }

    /// Has `waiter` woken for this wait, in place of the one before.
    pub(crate) fn redirect(&mut self, held: &mut Held, waiter: Waiter) {
        let before = match held.source {
            Source::Input => self.replace_reader(held.index, waiter),
            Source::Timer => {
                let alarm = Alarm::Sleep(waiter, Stamp::default());
                std::mem::replace(self.timers.target_mut(held.index), alarm).waiter()
            }
            Source::Operation => {
                std::mem::replace(&mut self.operations.get(held.index).waiter, waiter)
            }
            Source::Drain => {
                let before = Waiter::from_bits(held.index);
                held.index = waiter.to_bits();
                before
            }
            Source::Waker => waiter,
        };
        self.scheduler.release(before);
    }

    /// Ends the wait, and leaves any bytes that it brought for the next one.
    pub(crate) fn withdraw(&mut self, held: Held) {
        let waiter = match held.source {
            Source::Input => self.end_recv(held.index),
            Source::Timer => self.timers.remove(held.index).waiter(),
            Source::Operation => {
                match self.operations.get(held.index).state {
                    State::OnSocket(slot, _) => self.unwatch_socket(slot, held.index),
                    State::OnTask(slot) => self.unwatch_task(slot, held.index),
                    State::Done(_) => {}
                }
                self.operations.remove(held.index).waiter
            }
            Source::Drain => Waiter::from_bits(held.index),
            Source::Waker => return,
        };
        self.let_go(held, waiter);
    }

    #[inline]
    fn let_go(&mut self, held: Held, waiter: Waiter) {
        self.in_flight -= usize::from(held.detail);
        self.scheduler.release(waiter);
    }

    /// Keeps `event` until the loop has turned.
    fn postpone(&mut self, event: Event, waiter: Waiter) -> Begun {
        let key = self.operations.insert(waiter, State::Done(event));
        self.scheduler.wake_next_turn(waiter);
        self.hold(Source::Operation, key, true)
    }

    #[inline]
    fn hold(&mut self, source: Source, index: u32, ends_by_itself: bool) -> Begun {
        let counted = ends_by_itself && self.scheduler.in_foreground();
        self.in_flight += usize::from(counted);
        Begun::Held(Held { source, detail: counted.into(), index })
    }
}

impl Alarm {
    fn waiter(self) -> Waiter {
        match self {
            Self::Sleep(waiter, _) => waiter,
            Self::Socket(_) => unreachable!("a sleep holds only its own timer"),
        }
    }
}
