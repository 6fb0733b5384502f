//! How a handler hears that its client has gone.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Poll, Waker};

/// A flag that the connection raises and any number of futures wait for.
#[derive(Clone, Default)]
pub(crate) struct Departure(Rc<Shared>);

#[derive(Default)]
struct Shared {
    gone: Cell<bool>,
    waiting: RefCell<Vec<Waker>>,
    /// Raised or waited for, so not to be used for another request.
    spent: Cell<bool>,
}

impl Departure {
    pub(crate) fn announce(&self) {
        self.0.spent.set(true);
        self.0.gone.set(true);
        self.0.waiting.take().into_iter().for_each(Waker::wake);
    }

    pub(crate) fn wait(&self) -> impl Future<Output = ()> + use<> {
        self.0.spent.set(true);
        let shared = Rc::clone(&self.0);
        poll_fn(move |cx| {
            if shared.gone.get() {
                return Poll::Ready(());
            }
            let mut waiting = shared.waiting.borrow_mut();
            if !waiting.iter().any(|waker| waker.will_wake(cx.waker())) {
                waiting.push(cx.waker().clone());
            }
            Poll::Pending
        })
    }

    /// Makes this fit for another request, allocating only if the last one still has a use for it.
    #[inline]
    pub(crate) fn renew(&mut self) {
        if self.0.spent.get() || Rc::strong_count(&self.0) > 1 {
            *self = Self::default();
        }
    }
}
