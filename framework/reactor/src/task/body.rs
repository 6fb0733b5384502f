//! A task's frame, of either front end, behind one interface in the frame pool.

use std::any::Any;
use std::fmt::Display;
use std::pin::Pin;
use std::task::{Context, Poll};

use anser_coro::{Coroutine, Step};
use anser_pool::{Id, Pooled};
use pin_project_lite::pin_project;

use super::waker;
use crate::monitor::Label;
use crate::{Event, Wait, log_limited};

pub(crate) type PooledBody = Pin<Pooled<dyn Body>>;

/// A frame on its way to another core, which puts it into that core's pool.
pub(crate) type Emigrant = Box<dyn FnOnce() -> PooledBody + Send>;

pub(crate) trait Body {
    fn label(&self) -> Label;

    /// Runs to the next wait, or to the end. `event` is `None` the first time.
    fn step(self: Pin<&mut Self>, task: Id, event: Option<Event>) -> Option<Wait>;

    /// Moves the result of a finished body into `output`, an `Option` of its type.
    fn take_output(self: Pin<&mut Self>, _output: &mut dyn Any) {}

    /// Moves the frame out, if it may change cores.
    fn emigrate(self: Pin<&mut Self>) -> Option<Emigrant> {
        None
    }
}

#[inline]
pub(crate) fn pooled(body: impl Body + 'static) -> PooledBody {
    let raw = Pooled::into_raw(Pooled::new(body));
    // SAFETY: The pointer comes straight from `into_raw`, and is only unsized.
    Pooled::into_pin(unsafe { Pooled::<dyn Body>::from_raw(raw) })
}

/// What a connection's handler may end with: `()`, or a `Result` whose error is logged.
pub trait Outcome {
    /// Logs a failure. Peers cause most of them, so the level is `debug`.
    fn report(self);
}

impl Outcome for () {
    fn report(self) {}
}

impl<E: Display> Outcome for Result<(), E> {
    fn report(self) {
        if let Err(error) = self {
            log_limited!(debug, %error, "a handler failed");
        }
    }
}

/// A handler's coroutine, which the loop drives directly.
pub(crate) struct Framed<C>(pub(crate) C);

impl<C: Coroutine<Yield = Wait, Resume = Event, Output: Outcome>> Body for Framed<C>
where
    Self: Unpin,
{
    fn label(&self) -> Label {
        Label::of::<C>()
    }

    fn step(self: Pin<&mut Self>, _: Id, event: Option<Event>) -> Option<Wait> {
        self.label().enter();
        let frame = &mut self.get_mut().0;
        let step = match event {
            Some(event) => frame.resume(&mut (), event),
            None => frame.start(&mut ()),
        };
        match step {
            Step::Yield(wait) => Some(wait),
            Step::Done(outcome) => {
                outcome.report();
                None
            }
        }
    }
}

impl<C> Unpin for Framed<C> {}

/// A handler's coroutine that may leave for another core.
pub(crate) struct Movable<C>(pub(crate) Option<Framed<C>>);

impl<C: Send + 'static> Body for Movable<C>
where
    Framed<C>: Body,
{
    fn label(&self) -> Label {
        Label::of::<C>()
    }

    fn step(self: Pin<&mut Self>, task: Id, event: Option<Event>) -> Option<Wait> {
        Pin::new(self.get_mut().0.as_mut()?).step(task, event)
    }

    fn emigrate(self: Pin<&mut Self>) -> Option<Emigrant> {
        let frame = self.get_mut().0.take()?;
        Some(Box::new(|| pooled(Self(Some(frame)))))
    }
}

pin_project! {
    /// A handler's future.
    pub(crate) struct Pinned<F> {
        #[pin]
        pub(crate) future: F,
    }
}

impl<F: Future<Output: Outcome>> Body for Pinned<F> {
    fn label(&self) -> Label {
        Label::of::<F>()
    }

    fn step(self: Pin<&mut Self>, task: Id, _: Option<Event>) -> Option<Wait> {
        poll(self.project().future, task).map(Outcome::report).is_pending().then_some(Wait::Parked)
    }
}

pin_project! {
    /// A spawned future, and then its result until the handle takes it.
    #[project = Stage]
    pub(crate) enum Spawned<F: Future> {
        Running { #[pin] future: F },
        Finished { output: Option<F::Output> },
    }
}

impl<F: Future<Output: 'static>> Body for Spawned<F> {
    fn label(&self) -> Label {
        Label::of::<F>()
    }

    fn step(mut self: Pin<&mut Self>, task: Id, _: Option<Event>) -> Option<Wait> {
        if let Stage::Running { future } = self.as_mut().project() {
            let Poll::Ready(output) = poll(future, task) else { return Some(Wait::Parked) };
            self.set(Self::Finished { output: Some(output) });
        }
        None
    }

    fn take_output(self: Pin<&mut Self>, into: &mut dyn Any) {
        if let (Stage::Finished { output }, Some(into)) = (self.project(), into.downcast_mut()) {
            std::mem::swap(output, into);
        }
    }
}

#[inline]
fn poll<F: Future>(future: Pin<&mut F>, task: Id) -> Poll<F::Output> {
    Label::of::<F>().enter();
    future.poll(&mut Context::from_waker(&waker::of(task)))
}
