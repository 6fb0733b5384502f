//! A stream's wait for its handler, or for the next piece of its body.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use anser::Armed;
use anser::task::{self, JoinHandle, TaskId};

/// A task, so that a wake-up polls one stream's future and a panic harms one stream.
pub(super) struct Job<T> {
    task: TaskId,
    ending: Armed<JoinHandle<T>>,
    /// Whom `ending` will wake.
    waker: Option<Waker>,
}

impl<T: 'static> Job<T> {
    pub(super) fn start(work: impl Future<Output = T> + 'static) -> Self {
        let handle = task::spawn(work);
        Self { task: handle.id(), ending: handle.into_future(), waker: None }
    }

    /// The result, or `None` after a panic. Asking too early costs next to nothing.
    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let is_armed = self.waker.as_ref().is_some_and(|waker| waker.will_wake(cx.waker()));
        if is_armed && self.task.is_live() {
            return Poll::Pending;
        }
        self.waker = Some(cx.waker().clone());
        Pin::new(&mut self.ending).poll(cx).map(Result::ok)
    }

    /// Drops the work after the tasks that are ready have run, so that it sees what woke it.
    pub(super) fn abort_soon(self) {
        task::spawn(async move { drop(self) });
    }
}

impl<T> Drop for Job<T> {
    fn drop(&mut self) {
        self.task.abort();
    }
}
