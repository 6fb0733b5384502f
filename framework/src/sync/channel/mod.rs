//! A bounded channel with any number of senders and receivers.

mod error;
mod recv;
mod send;

use std::collections::VecDeque;

pub use self::error::{SendError, TryRecvError};
pub use self::recv::{Receiver, Recv, RecvMany};
pub use self::send::{Reservation, Reserve, Sender, Sending};
use super::line::Line;
use super::reach::{Common, Wakeups};
use super::{Reach, Shared};

/// A queue that has grown past this gives its memory back when it runs empty.
const RETAINED_MAX: usize = 4096;

/// A channel between tasks of this core, which holds up to `capacity` messages and at least one.
pub fn channel<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    pair(capacity)
}

/// A channel between any threads, which holds up to `capacity` messages and at least one.
///
/// A thread that is no worker waits for it through [`block`](super::block).
pub fn shared_channel<T: Send>(capacity: usize) -> (Sender<T, Shared>, Receiver<T, Shared>) {
    pair(capacity)
}

pub(super) fn pair<T, R: Reach>(capacity: usize) -> (Sender<T, R>, Receiver<T, R>) {
    let (room, arrivals) = (Line::new(capacity.max(1)), Line::new(0));
    let channel = Common::new(State { queue: VecDeque::new(), room, arrivals, closed: false });
    let sending = End { channel: channel.clone(), receives: false };
    (Sender(sending.into()), Receiver(End { channel, receives: true }.into()))
}

/// Once it is closed nobody waits, and the permits no longer count.
struct State<T> {
    queue: VecDeque<T>,
    /// A permit for each free place.
    room: Line,
    /// A permit for each message.
    arrivals: Line,
    closed: bool,
}

impl<T> State<T> {
    /// Uses up a permit from `room`.
    #[inline]
    fn push(&mut self, message: T, wakeups: &mut Wakeups) {
        self.queue.push_back(message);
        self.arrivals.add(1, wakeups);
    }

    /// Frees the places of `count` messages that have left the queue.
    #[inline]
    fn vacate(&mut self, count: usize, wakeups: &mut Wakeups) {
        self.room.add(count, wakeups);
        if self.queue.is_empty() && self.queue.capacity() > RETAINED_MAX {
            self.queue = VecDeque::new();
        }
    }

    fn close(&mut self, wakeups: &mut Wakeups) {
        self.closed = true;
        self.room.dismiss(wakeups);
        self.arrivals.dismiss(wakeups);
    }
}

/// What all handles and operations of one side point at. Each side counts its own references,
/// so a sender and a receiver on two cores do not fight over a counter.
struct End<T, R: Reach> {
    channel: Common<State<T>, R>,
    receives: bool,
}

impl<T, R: Reach> Drop for End<T, R> {
    fn drop(&mut self) {
        // Dropped outside the lock: a message may hold a sender of this very channel.
        let _unwanted = self.channel.with(|state, wakeups| {
            state.close(wakeups);
            self.receives.then(|| std::mem::take(&mut state.queue))
        });
    }
}
