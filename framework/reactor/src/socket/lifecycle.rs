//! A socket's beginning and end, and the waits that watch for them.

use std::io;
use std::os::fd::RawFd;

use anser_pool::Lease;

use super::{Flags, Phase, Policy, Socket};
use crate::core::{Chore, Core};
use crate::driver::{Host, Interest};
use crate::operations::{Goal, State};
use crate::task::Waiter;
use crate::{Condition, Conn, Event, Failure};

impl Core {
    /// Takes ownership of an open descriptor. The table must not be full.
    pub(crate) fn add_socket(&mut self, fd: RawFd, policy: Policy) -> Conn {
        Conn(self.sockets.slots.insert(Socket::new(fd, policy, Phase::Open)))
    }

    /// Takes ownership of the descriptor from `open`, which is called only if there is room.
    pub(crate) fn adopt(
        &mut self,
        open: impl FnOnce(&dyn Host) -> io::Result<RawFd>,
    ) -> io::Result<Conn> {
        self.sockets.check_room()?;
        let conn = self.add_socket(open(&*self.host)?, Policy::OUTBOUND);
        self.sockets.note_shared(conn);
        Ok(conn)
    }

    /// Takes ownership of a descriptor that is connecting. The table must not be full.
    pub(crate) fn add_connecting(&mut self, fd: RawFd) -> Conn {
        let id = self.sockets.slots.insert(Socket::new(fd, Policy::OUTBOUND, Phase::Connecting));
        self.sockets.touch(id.slot()).flags.insert(Flags::HANDED_ON | Flags::OWNED);
        Conn(id)
    }

    pub(super) fn on_connect_ended(&mut self, slot: u32) {
        let socket = &mut self.sockets.slots[slot];
        match self.host.connect_result(socket.fd) {
            Ok(()) => {
                socket.phase = Phase::Open;
                self.reach(slot, Condition::Connected);
            }
            Err(error) => {
                self.fail(slot, Failure::from_io(&error));
                self.end_socket(slot, false);
            }
        }
    }

    pub(crate) fn attach_task(&mut self, slot: u32) {
        self.sockets.slots[slot].tasks += 1;
    }

    pub(crate) fn detach_task(&mut self, slot: u32) {
        self.sockets.touch(slot).tasks -= 1;
    }

    /// False if the socket has been handed on before, or closed.
    pub(crate) fn hand_on(&mut self, slot: u32) -> bool {
        let socket = &mut self.sockets.slots[slot];
        let first = socket.phase <= Phase::Open && !socket.flags.contains(Flags::HANDED_ON);
        if first {
            socket.flags.insert(Flags::HANDED_ON | Flags::OWNED);
        }
        first
    }

    pub(crate) fn disown(&mut self, slot: u32) {
        self.sockets.slots[slot].flags.remove(Flags::OWNED);
        self.close_socket(slot);
    }

    /// The output of a handler that was cut short may stop anywhere, so its peer must not see a clean end.
    pub(crate) fn end_handler(&mut self, slot: u32, cut_short: bool) {
        let socket = &self.sockets.slots[slot];
        if socket.flags.contains(Flags::HANDED_ON) || socket.phase > Phase::Open {
            return;
        }
        if cut_short { self.end_socket(slot, true) } else { self.close_socket(slot) }
    }

    /// Lets the output drain, then closes.
    pub(crate) fn close_socket(&mut self, slot: u32) {
        let socket = self.sockets.touch(slot);
        if let Some(traffic) = &mut socket.traffic {
            (traffic.input, traffic.unreported) = (Lease::new(), 0);
        }
        match socket.phase {
            Phase::Connecting => self.end_socket(slot, false),
            Phase::Open => {
                socket.phase = Phase::Closing;
                self.wake_reader(slot);
                self.reach(slot, Condition::Closed);
            }
            _ => {}
        }
    }

    /// Drops the output, and closes as soon as nothing is in flight.
    pub(crate) fn end_socket(&mut self, slot: u32, reset: bool) {
        let socket = self.sockets.touch(slot);
        if socket.phase < Phase::Ending {
            socket.phase = Phase::Ending;
            socket.flags.set(Flags::RESET_WANTED, reset);
            socket.flags.remove(Flags::CANCELLING);
            let failure = socket.failure().unwrap_or(Failure::Gone);
            self.stay(slot);
            self.wake_reader(slot);
            self.reach(slot, Condition::Closed);
            self.fail_watchers(slot, failure);
        }
    }

    /// Notes that no more output can leave. Input that has arrived can still be read.
    pub(super) fn fail(&mut self, slot: u32, failure: Failure) {
        let first = &mut self.sockets.traffic(slot).failure;
        // A send says only `EPIPE` if a receive has taken the cause, which may be reported later.
        first.take_if(|first| *first == Failure::Os(libc::EPIPE));
        let failure = *first.get_or_insert(failure);
        self.reach(slot, Condition::Closed);
        self.fail_watchers(slot, failure);
    }

    /// Moves a closing socket on: to a half-close once its output has left, then to its end.
    pub(super) fn settle_closing(&mut self, slot: u32) {
        let socket = &mut self.sockets.slots[slot];
        let (sent, peer_done) = (socket.queued() == 0, socket.flags.contains(Flags::INPUT_ENDED));
        if socket.failure().is_some() || (sent && peer_done) {
            self.end_socket(slot, false);
        } else if sent {
            socket.flags.insert(Flags::SHUTDOWN_WANTED);
            self.linger(slot);
        }
    }

    /// Cancels what is in flight, and closes the descriptor once nothing is.
    pub(super) fn settle_ending(&mut self, slot: u32) {
        if !self.cancel_in_flight(slot) {
            return;
        }
        self.discard_output(slot);
        self.discard_layer(slot);
        let socket = &mut self.sockets.slots[slot];
        self.driver.release(socket.target(slot), socket.flags.contains(Flags::SHARED));
        self.host.close(socket.fd, socket.flags.contains(Flags::RESET_WANTED));
        socket.phase = Phase::Closed;
        self.tally.closed += u64::from(socket.policy != Policy::OUTBOUND);
        socket.timer.take().map(|timer| self.timers.remove(timer));
        let on_close = self.sockets.rules[usize::from(socket.policy.0)].on_close.clone();
        self.scheduler.chores.extend(on_close.map(Chore::Call));
    }

    /// Cancels the socket's operations; true if none is left.
    pub(super) fn cancel_in_flight(&mut self, slot: u32) -> bool {
        let socket = &mut self.sockets.slots[slot];
        let idle = !socket.flags.intersects(Flags::IN_FLIGHT);
        if !idle && !socket.flags.contains(Flags::CANCELLING) {
            for (flag, interest) in [
                (Flags::RECEIVING, Interest::Recv),
                (Flags::POLLING_READABLE, Interest::Readable),
                (Flags::POLLING_WRITABLE, Interest::Writable),
            ] {
                if socket.flags.contains(flag) {
                    // Only here, since the end of a send would not clear it.
                    socket.flags.insert(Flags::CANCELLING);
                    self.driver.cancel(socket.target(slot), interest);
                }
            }
        }
        idle
    }

    /// The key of an operation that waits for `condition`, or the answer at once.
    pub(crate) fn begin_watch(
        &mut self,
        conn: Conn,
        condition: Condition,
        waiter: Waiter,
    ) -> Result<u32, Event> {
        let Some(slot) = self.sockets.find(conn) else {
            let gone = Event::Failed(Failure::Gone);
            return Err(if condition == Condition::Closed { Event::Ready(0) } else { gone });
        };
        let socket = &self.sockets.slots[slot];
        match (condition, socket.unusable()) {
            (Condition::Closed, Some(_)) => Err(Event::Ready(0)),
            (_, Some(failure)) => Err(Event::Failed(failure)),
            (Condition::Closed, _) if socket.flags.contains(Flags::INPUT_ENDED) => {
                Err(Event::Ready(0))
            }
            (Condition::Connected, _) if socket.phase == Phase::Open => Err(Event::Ready(0)),
            _ => Ok(self.watch(slot, Goal::Reach(condition), waiter)),
        }
    }

    #[inline]
    pub(super) fn watch(&mut self, slot: u32, goal: Goal, waiter: Waiter) -> u32 {
        let watchers = &mut self.sockets.traffic(slot).watchers;
        self.operations.enlist(watchers, waiter, State::OnSocket(slot, goal))
    }

    pub(crate) fn unwatch_socket(&mut self, slot: u32, key: u32) {
        self.operations.delist(&mut self.sockets.traffic(slot).watchers, key);
    }

    /// Completes the waits for `condition`.
    pub(crate) fn reach(&mut self, slot: u32, condition: Condition) {
        self.complete_watchers(slot, |goal| {
            (goal == Goal::Reach(condition)).then_some(Event::Ready(0))
        });
    }

    fn fail_watchers(&mut self, slot: u32, failure: Failure) {
        self.complete_watchers(slot, |_| Some(Event::Failed(failure)));
    }

    fn complete_watchers(&mut self, slot: u32, outcome: impl Fn(Goal) -> Option<Event>) {
        let Some(traffic) = &mut self.sockets.slots[slot].traffic else { return };
        self.operations.complete(
            &mut traffic.watchers,
            &mut self.scheduler,
            |state| match *state {
                State::OnSocket(_, goal) => outcome(goal),
                _ => None,
            },
        );
    }
}
