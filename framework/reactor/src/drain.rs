//! The end of a loop's work: draining, and knowing when nothing is left.

use std::task::Poll;
use std::time::Duration;

use crate::core::{Chore, Core, try_with_core, with_core};
use crate::socket::IdleClosing;
use crate::{Polled, Until, Wait};

/// Tells this core's tasks that the server is draining.
///
/// A receive at rest has its turn within `spread`, and then times out after `grace` of silence.
pub fn begin_drain(spread: Duration, grace: Duration) {
    with_core(|core| {
        let began = *core.drain_began.get_or_insert(core.host.now());
        core.sockets.idle_closing = Some(IdleClosing { began, spread, grace });
        core.seat.mailbox().set_hospitable(false);
        core.scheduler.wake_all();
        core.sockets.touch_all();
    });
}

/// Whether this worker's server has begun to drain.
///
/// Every task that is a future is polled as a drain begins, so it may check this in `poll`.
#[inline]
pub fn draining() -> bool {
    try_with_core(|core| core.drain_began.is_some()).unwrap_or(false)
}

/// Waits until this worker's server begins to drain.
pub fn until_drain() -> Until {
    Until(Wait::Drain)
}

/// Waits until no foreground task can run, none waits for anything in flight, and all
/// output has left. Only one background task may wait for this at a time.
pub fn quiescent() -> Polled<impl Future<Output = ()>> {
    Polled(std::future::poll_fn(|cx| {
        if with_core(Core::is_quiescent) {
            return Poll::Ready(());
        }
        let waker = cx.waker().clone();
        with_core(|core| core.awaiting_quiescence.replace(waker));
        Poll::Pending
    }))
}

impl Core {
    fn is_quiescent(&mut self) -> bool {
        self.in_flight == 0 && !self.scheduler.has_foreground_work() && self.sockets.are_settled()
    }

    #[inline]
    pub(crate) fn note_quiescence(&mut self) {
        if self.awaiting_quiescence.is_some() && self.is_quiescent() {
            self.scheduler.chores.extend(self.awaiting_quiescence.take().map(Chore::Wake));
        }
    }
}
