//! The limit on connections, which all workers share.
//!
//! A share for each worker would turn clients away below the limit, since the kernel spreads
//! them unevenly. The lock is taken once to accept and once to close, as the kernel's own is.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};

use anser_reactor::monitor::Shed;

pub(super) struct Admission {
    max: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    open: usize,
    /// Accepting tasks that wait for room, served in turn so that no listener starves.
    queue: VecDeque<Waker>,
    awaiting_empty: Vec<Waker>,
}

impl Admission {
    pub(super) fn new(max: usize) -> Self {
        Self { max, state: Mutex::default() }
    }

    /// Waits for room for one connection, and takes it. A task waits for this once at a time.
    pub(super) async fn enter(&self) {
        let mut place = Place { admission: self, waker: None };
        poll_fn(|cx| {
            let mut state = self.lock();
            let is_next = state.queue.front().is_none_or(|first| first.will_wake(cx.waker()));
            if is_next && state.open < self.max {
                state.open += 1;
                return Poll::Ready(());
            }
            if place.waker.is_none() {
                Shed::ConnectionLimit.count();
                state.queue.push_back(place.waker.insert(cx.waker().clone()).clone());
            }
            Poll::Pending
        })
        .await;
    }

    pub(super) fn leave(&self) {
        let mut state = self.lock();
        state.open -= 1;
        self.notify(state);
    }

    pub(super) async fn until_empty(&self) {
        poll_fn(|cx| {
            let mut state = self.lock();
            if state.open == 0 {
                return Poll::Ready(());
            }
            state.awaiting_empty.push(cx.waker().clone());
            Poll::Pending
        })
        .await;
    }

    fn notify(&self, mut state: MutexGuard<'_, State>) {
        let next = state.queue.front().filter(|_| state.open < self.max).cloned();
        let empty = (state.open == 0).then(|| std::mem::take(&mut state.awaiting_empty));
        drop(state);
        next.into_iter().chain(empty.into_iter().flatten()).for_each(Waker::wake);
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A place in the queue, which passes the turn on however the wait ends.
struct Place<'a> {
    admission: &'a Admission,
    waker: Option<Waker>,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        if let Some(waker) = &self.waker {
            let mut state = self.admission.lock();
            state.queue.retain(|queued| !queued.will_wake(waker));
            self.admission.notify(state);
        }
    }
}
