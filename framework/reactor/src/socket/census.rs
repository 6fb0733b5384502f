//! Counting a core's sockets by their state, for the simulator's checks.

use super::{Flags, Phase, Socket, Sockets};

pub(crate) struct Census {
    pub(crate) open: usize,
    pub(crate) closing: usize,
    pub(crate) receiving: usize,
    pub(crate) sending: usize,
    /// Closed by their owners, while a task, a wait or a `Stream` still keeps the slot.
    pub(crate) referred_to: usize,
    /// In a state that the loop leaves without help from a peer or a timer.
    pub(crate) in_transition: usize,
    pub(crate) timers: usize,
    pub(crate) stray_guest_ids: usize,
}

impl Sockets {
    pub(crate) fn census(&self) -> Census {
        let count = |test: &dyn Fn(&Socket) -> bool| {
            self.slots.iter().filter(|(_, socket)| test(socket)).count()
        };
        let is_referred_to = |socket: &Socket| {
            socket.tasks > 0 || socket.reader.is_some() || socket.flags.contains(Flags::OWNED)
        };
        let guests = count(&|socket| socket.flags.contains(Flags::GUEST));
        Census {
            open: count(&|socket| socket.phase <= Phase::Open),
            closing: count(&|socket| socket.phase == Phase::Closing),
            receiving: count(&|socket| socket.reader.is_some()),
            sending: count(&|socket| socket.queued() > 0),
            referred_to: count(&|socket| socket.phase > Phase::Open && is_referred_to(socket)),
            in_transition: count(&|socket| match socket.phase {
                Phase::Ending => true,
                Phase::Closed => !is_referred_to(socket),
                _ => socket.peek(|traffic| traffic.move_to.is_some()),
            }),
            timers: count(&|socket| socket.timer.is_some()),
            stray_guest_ids: self.guests.len().max(self.guest_ids.len()).abs_diff(guests),
        }
    }
}
