//! A count of permits and the line that waits for them: the heart of semaphores,
//! notifications, and both ends of a channel.
//!
//! ```text
//!        poll              add               poll
//! new ─────────▶ waiting ───────▶ served ───────────▶ has its permits
//!                   └──── leave ─────┴─▶ its permits go to the next in line
//! ```
//!
//! Permits are handed to waiters directly, so a newcomer cannot overtake them.

use std::task::{Context, Poll, Waker};

use slab::Slab;

use super::reach::Wakeups;

pub(super) struct Line {
    /// Permits that nobody has been given.
    free: usize,
    waiters: Slab<Waiter>,
    first: Option<u32>,
    last: Option<u32>,
}

struct Waiter {
    wanted: usize,
    /// Absent once it has been served, and is no longer linked.
    waker: Option<Waker>,
    previous: Option<u32>,
    next: Option<u32>,
}

/// An operation's place in a line, if it has one. It must [leave](Line::leave) when dropped.
#[derive(Default)]
pub(super) struct Place(Option<u32>);

impl Place {
    #[inline]
    pub(super) fn is_taken(&self) -> bool {
        self.0.is_some()
    }
}

impl Line {
    pub(super) fn new(free: usize) -> Self {
        Self { free, waiters: Slab::new(), first: None, last: None }
    }

    #[inline]
    pub(super) fn free(&self) -> usize {
        self.free
    }

    /// Takes `count` permits if they are free and nobody is waiting.
    #[inline]
    pub(super) fn try_take(&mut self, count: usize) -> bool {
        let taken = count <= self.free && self.first.is_none();
        self.free -= if taken { count } else { 0 };
        taken
    }

    /// Takes `count` permits, or waits in line for them.
    #[inline]
    pub(super) fn poll(
        &mut self,
        count: usize,
        place: &mut Place,
        cx: &Context<'_>,
        wakeups: &mut Wakeups,
    ) -> Poll<()> {
        let Some(key) = place.0 else {
            if self.try_take(count) {
                return Poll::Ready(());
            }
            place.0 = Some(self.enter(count, cx.waker().clone()));
            return Poll::Pending;
        };
        if let Some(waker) = &mut self.waiter(key).waker {
            wakeups.stale = Some(std::mem::replace(waker, cx.waker().clone()));
            return Poll::Pending;
        }
        self.remove(key);
        place.0 = None;
        Poll::Ready(())
    }

    #[inline]
    pub(super) fn add(&mut self, count: usize, wakeups: &mut Wakeups) {
        self.free = self.free.saturating_add(count);
        if self.first.is_some() {
            self.serve(wakeups);
        }
    }

    /// Gives up a place, and passes on any permits that came to it.
    pub(super) fn leave(&mut self, place: &mut Place, wakeups: &mut Wakeups) {
        let Some(key) = place.0.take() else { return };
        let waiting = self.waiter(key).waker.is_some();
        if waiting {
            wakeups.stale = self.unlink(key);
        }
        let wanted = self.remove(key).wanted;
        // Even with none to add: those behind may want fewer.
        self.add(if waiting { 0 } else { wanted }, wakeups);
    }

    /// Lets everyone go who is waiting, without a permit.
    pub(super) fn dismiss(&mut self, wakeups: &mut Wakeups) {
        while let Some(key) = self.first {
            self.waiter(key).wanted = 0;
            wakeups.push(self.unlink(key));
        }
    }

    #[inline]
    fn serve(&mut self, wakeups: &mut Wakeups) {
        while let Some(key) = self.first
            && let Some(left) = self.free.checked_sub(self.waiter(key).wanted)
        {
            self.free = left;
            wakeups.push(self.unlink(key));
        }
    }

    #[inline]
    fn enter(&mut self, wanted: usize, waker: Waker) -> u32 {
        let waiter = Waiter { wanted, waker: Some(waker), previous: self.last, next: None };
        let key = u32::try_from(self.waiters.insert(waiter)).expect("fewer than 2^32 waiters");
        match self.last.replace(key) {
            Some(last) => self.waiter(last).next = Some(key),
            None => self.first = Some(key),
        }
        key
    }

    #[inline]
    fn unlink(&mut self, key: u32) -> Option<Waker> {
        let Waiter { previous, next, .. } = *self.waiter(key);
        match previous {
            Some(previous) => self.waiter(previous).next = next,
            None => self.first = next,
        }
        match next {
            Some(next) => self.waiter(next).previous = previous,
            None => self.last = previous,
        }
        self.waiter(key).waker.take()
    }

    #[inline]
    fn remove(&mut self, key: u32) -> Waiter {
        let waiter = self.waiters.remove(key as usize);
        if self.waiters.is_empty() && self.waiters.capacity() > 1024 {
            self.waiters = Slab::new();
        }
        waiter
    }

    #[inline]
    fn waiter(&mut self, key: u32) -> &mut Waiter {
        &mut self.waiters[key as usize]
    }
}
