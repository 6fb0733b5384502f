//! The protocol between a coroutine and its driver.

/// A computation that stops at each yield and goes on when it is answered.
///
/// `Cx` is a context that the driver lends for the length of one step.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a coroutine that can run with the context `{Cx}`",
    note = "a `#[coro]` body awaits coroutines with its own context or none; \
            to await a future, wrap it or make this a plain `async fn`"
)]
pub trait Coroutine<Cx: ?Sized = ()> {
    /// What the coroutine hands out when it stops.
    type Yield;
    /// The answer to a yield.
    type Resume;
    /// What the coroutine ends with.
    type Output;

    /// Runs from the beginning to the first yield, or to the end.
    ///
    /// The first step answers no yield, so it takes no value.
    fn start(&mut self, cx: &mut Cx) -> Step<Self::Yield, Self::Output>;

    /// Answers the last yield and runs to the next one, or to the end.
    fn resume(&mut self, cx: &mut Cx, with: Self::Resume) -> Step<Self::Yield, Self::Output>;
}

/// Boxing gives frames of different functions one type, and lets a body await itself.
#[cfg(feature = "alloc")]
impl<Cx: ?Sized, C: Coroutine<Cx> + ?Sized> Coroutine<Cx> for alloc::boxed::Box<C> {
    type Yield = C::Yield;
    type Resume = C::Resume;
    type Output = C::Output;

    fn start(&mut self, cx: &mut Cx) -> Step<C::Yield, C::Output> {
        C::start(self, cx)
    }

    fn resume(&mut self, cx: &mut Cx, with: C::Resume) -> Step<C::Yield, C::Output> {
        C::resume(self, cx, with)
    }
}

/// Where a step of a [`Coroutine`] stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Step<Y, O> {
    /// At a yield, which the next [`Coroutine::resume`] answers.
    Yield(Y),
    /// At the end.
    Done(O),
}

/// A yield type that a runtime can answer from inside a [`Future`].
///
/// Implementing it lets a plain `async fn` await every coroutine with that yield type.
pub trait Protocol: Sized {
    /// The runtime's answer to a yield.
    type Resume;
    /// The future that drives `C`.
    type Future<C: Coroutine<Yield = Self, Resume = Self::Resume>>: Future<Output = C::Output>;

    /// Wraps a coroutine that has not started.
    fn into_future<C>(coroutine: C) -> Self::Future<C>
    where
        C: Coroutine<Yield = Self, Resume = Self::Resume>;
}
