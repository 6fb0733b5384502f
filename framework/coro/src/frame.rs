//! The value that a `#[coro]` function returns.

use core::fmt;
use core::iter::FusedIterator;

use crate::{Coroutine, Layout, Progress, Protocol, Step};

/// A call of a [`#[coro]`](crate::coro) function: its parameters, the locals
/// that cross a wait, and a tag.
///
/// A frame is an ordinary value. It never allocates, may move between any two
/// steps, and is `Send` when what it stores is.
///
/// [`resume`](Coroutine::resume) on a fresh frame starts it and drops the
/// value. Stepping a frame that has finished or panicked panics, and so does
/// starting one twice.
#[derive(Clone)]
#[must_use = "a frame does nothing until it is awaited or resumed"]
pub struct Frame<B>(pub(crate) B);

/// The unnamed state machine inside a [`Frame`]. Only `#[coro]` implements it.
pub trait Body<Cx: ?Sized = ()>: Coroutine<Cx> {
    /// See [`Frame::layout`].
    const LAYOUT: Layout;

    /// See [`Frame::progress`].
    fn progress(&self) -> Progress;
}

impl<B> Frame<B> {
    /// The frame's size, and what it stores at each wait.
    pub fn layout<Cx: ?Sized>(&self) -> Layout
    where
        B: Body<Cx>,
    {
        B::LAYOUT
    }

    /// How far the body has run.
    pub fn progress<Cx: ?Sized>(&self) -> Progress
    where
        B: Body<Cx>,
    {
        self.0.progress()
    }
}

impl<Cx: ?Sized, B: Coroutine<Cx>> Coroutine<Cx> for Frame<B> {
    type Yield = B::Yield;
    type Resume = B::Resume;
    type Output = B::Output;

    #[inline]
    fn start(&mut self, cx: &mut Cx) -> Step<B::Yield, B::Output> {
        self.0.start(cx)
    }

    #[inline]
    fn resume(&mut self, cx: &mut Cx, with: B::Resume) -> Step<B::Yield, B::Output> {
        self.0.resume(cx, with)
    }
}

/// A body that takes no answers and returns nothing is a generator.
impl<B: Body<Resume = (), Output = ()>> Iterator for Frame<B> {
    type Item = B::Yield;

    #[inline]
    fn next(&mut self) -> Option<B::Yield> {
        if self.progress() == Progress::Finished {
            return None;
        }
        match self.resume(&mut (), ()) {
            Step::Yield(item) => Some(item),
            Step::Done(()) => None,
        }
    }
}

impl<B: Body<Resume = (), Output = ()>> FusedIterator for Frame<B> {}

impl<B> IntoFuture for Frame<B>
where
    B: Coroutine<Yield: Protocol<Resume = B::Resume>>,
{
    type Output = B::Output;
    type IntoFuture = <B::Yield as Protocol>::Future<Self>;

    fn into_future(self) -> Self::IntoFuture {
        B::Yield::into_future(self)
    }
}

// Nothing ever pins what a frame stores.
impl<B> Unpin for Frame<B> {}

impl<B> fmt::Debug for Frame<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Frame").finish_non_exhaustive()
    }
}
