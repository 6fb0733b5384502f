//! Moving a connection to another core, with its handler's frame.
//!
//! The handler waits at a receive throughout. Its socket sends what is queued, cancels what
//! is in flight, and leaves with any input. If anything stands in the way, both simply stay.

use std::os::fd::RawFd;
use std::time::Duration;

use anser_pool::{Id, Lease};

use super::layer::Layer;
use super::{Flags, Phase, Policy, Proxied, Socket};
use crate::core::Core;
use crate::link::Link;
use crate::task::body::Emigrant;
use crate::task::{TaskFlags, Waiter};
use crate::time::Instant;
use crate::transform::Transform;
use crate::waiting::Held;
use crate::{Conn, RecvMode};

/// A connection between two cores.
pub(crate) struct Guest {
    id: Id,
    fd: RawFd,
    frame: Emigrant,
    policy: Policy,
    flags: Flags,
    deadline: Instant,
    stall_timeout: Option<Duration>,
    input: Vec<u8>,
    unreported: usize,
    transform: Option<Box<dyn Transform>>,
    proxied: Option<Box<Proxied>>,
}

impl Core {
    /// Marks the socket in `slot` to leave, if its handler is about to receive on it and
    /// either that handler or the balancer wants it elsewhere.
    #[cold]
    pub(crate) fn plan_move(&mut self, conn: Conn, slot: u32, mode: RecvMode) {
        if self.sockets.find(conn) != Some(slot) || self.sockets.has_reader(slot) {
            return;
        }
        let (may_move, flags) = (self.may_move(slot), &mut self.sockets.slots[slot].flags);
        let worker = match mode {
            RecvMode::MoveTo(worker) => {
                flags.insert(Flags::PLACED);
                Some(worker)
            }
            RecvMode::AtRest if may_move && !flags.contains(Flags::PLACED) => {
                self.balancer.note_rest(slot)
            }
            RecvMode::AtRest | RecvMode::Busy => None,
        };
        if may_move && worker.is_some_and(|worker| self.seat.teammate(worker.into()).is_some()) {
            self.sockets.traffic(slot).move_to = worker;
        }
    }

    fn may_move(&self, slot: u32) -> bool {
        let socket = &self.sockets.slots[slot];
        // A blocked socket could wait for long, and its peer may be waiting for it to read.
        let hindrances = Flags::BLOCKED | Flags::HANDED_ON | Flags::INPUT_ENDED;
        socket.tasks == 1
            && socket.unusable().is_none()
            && !socket.flags.intersects(hindrances)
            && !socket.peek(|traffic| traffic.watchers).is_some()
            && self.drain_began.is_none()
    }

    /// Takes a planned move a step further; true once the socket has left.
    pub(super) fn settle_move(&mut self, slot: u32, worker: u16) -> bool {
        let socket = &self.sockets.slots[slot];
        let task = socket.reader.get().expect("a move is planned by a receive");
        let (starved, handler) =
            (socket.flags.contains(Flags::STARVED), &self.scheduler.tasks[task]);
        let undisturbed =
            !handler.flags.contains(TaskFlags::CANCELLED) && !handler.watchers.is_some();
        if undisturbed && self.may_move(slot) {
            if !self.cancel_in_flight(slot) || starved || self.sockets.queued(slot) > 0 {
                return false;
            }
            let target = self.seat.teammate(worker.into()).expect("checked when it was planned");
            if target.admit(|| self.depart(slot, task)) {
                return true;
            }
        }
        self.stay(slot);
        false
    }

    /// Calls off a planned move, so that the receive goes on as any other.
    pub(super) fn stay(&mut self, slot: u32) {
        let traffic = self.sockets.slots[slot].traffic.as_mut();
        if traffic.and_then(|traffic| traffic.move_to.take()).is_some() {
            self.wake_reader(slot);
        }
    }

    fn depart(&mut self, slot: u32, task: u32) -> Guest {
        let id = self.sockets.conn(slot).0;
        let proxied = self.sockets.proxied(Conn(id)).map(Box::new);
        let mut socket = self.sockets.remove(slot);
        self.driver.release(socket.target(slot), true);
        socket.timer.take().map(|timer| self.timers.remove(timer));
        self.in_flight -= 1;
        self.tally.moved_out += 1;
        let body = self.scheduler.tasks.remove(task).body;
        let frame =
            body.and_then(|mut body| body.as_mut().emigrate()).expect("the task is movable");
        let mut traffic = socket.traffic.take().expect("it held the plan to move");
        let guest = Guest {
            id,
            fd: socket.fd,
            frame,
            policy: socket.policy,
            flags: socket.flags - Flags::TOUCHED - Flags::CANCELLING,
            deadline: socket.deadline,
            stall_timeout: traffic.stall_timeout,
            input: traffic.input.to_vec(),
            unreported: traffic.unreported,
            transform: traffic.layer.take().map(|layer| layer.transform),
            proxied,
        };
        self.sockets.spare_traffic.reclaim(traffic);
        guest
    }

    pub(crate) fn welcome(&mut self, guest: Guest) {
        let mut socket = Socket::new(guest.fd, guest.policy, Phase::Open);
        (socket.flags, socket.deadline) = (guest.flags | Flags::GUEST, guest.deadline);
        let slot = self.sockets.slots.insert(socket).slot();
        self.sockets.guests.insert(guest.id, slot);
        self.sockets.guest_ids.insert(slot, guest.id);
        self.sockets.set_proxied(slot, guest.proxied.as_deref().copied());
        let traffic = self.sockets.traffic(slot);
        traffic.input = if guest.input.is_empty() { Lease::new() } else { guest.input[..].into() };
        (traffic.unreported, traffic.stall_timeout) = (guest.unreported, guest.stall_timeout);
        traffic.layer = guest.transform.map(Layer::new);

        let flags = TaskFlags::HANDLER | TaskFlags::MOVABLE | TaskFlags::STARTED;
        let task = self.insert_task((guest.frame)(), flags, Link::to(slot)).slot();
        self.scheduler.tasks[task].held = Held::input(slot);
        self.scheduler.ready.push_back(task);
        self.sockets.slots[slot].reader = Link::to(Waiter::task(task).to_bits());
        self.in_flight += 1;
        self.tally.moved_in += 1;
    }
}
