//! Joins a body's state enum to its step closure.

use core::marker::PhantomData;
use core::mem;

use crate::{Body, Coroutine, Frame, Layout, Progress, Step, Stored, Suspension};

/// The enum that `#[coro]` declares, with a variant for each wait.
pub trait State: Sized {
    const NAME: &'static str;
    const PARAMETERS: &'static [Stored];
    const WAITS: &'static [Suspension];

    fn finished() -> Self;
    fn progress(&self) -> Progress;
}

/// What the step closure returns. Its name is advice, because rustc quotes it
/// when a macro hides a `return`, a `?` or a `break`.
pub struct WriteOutWhatThisMacroHides<T>(pub T);

/// A state, and the closure that advances it. The closure captures nothing:
/// it exists so that rustc infers the types in the state.
pub struct Machine<S, F, R> {
    pub(crate) state: S,
    step: F,
    resume: PhantomData<fn(R)>,
}

#[inline(always)]
pub fn frame<Cx: ?Sized, Y, R, O, S, F>(state: S, step: F) -> Frame<Machine<S, F, R>>
where
    F: Fn(&mut S, &mut Cx, Option<R>) -> WriteOutWhatThisMacroHides<Step<Y, O>>,
{
    Frame(Machine::new(state, step))
}

impl<S, F, R> Machine<S, F, R> {
    #[inline(always)]
    pub(crate) fn new(state: S, step: F) -> Self {
        const { assert!(size_of::<F>() == 0) };
        Self { state, step, resume: PhantomData }
    }

    /// Keeps the start, which runs once, out of the code that resumes.
    ///
    /// Were the step returned, the optimiser would stop following the usual ones into the caller's `match`.
    #[cold]
    #[inline(never)]
    fn advance_out_of_line<Cx: ?Sized, T>(&mut self, cx: &mut Cx, step: &mut Option<T>)
    where
        S: State,
        F: Fn(&mut S, &mut Cx, Option<R>) -> WriteOutWhatThisMacroHides<T>,
    {
        *step = Some(self.advance(cx, None));
    }

    #[inline(always)]
    fn advance<Cx: ?Sized, T>(&mut self, cx: &mut Cx, with: Option<R>) -> T
    where
        S: State,
        F: Fn(&mut S, &mut Cx, Option<R>) -> WriteOutWhatThisMacroHides<T>,
    {
        let guard = FinishOnPanic(&mut self.state);
        let step = (self.step)(guard.0, cx, with).0;
        mem::forget(guard);
        step
    }
}

impl<Cx: ?Sized, Y, R, O, S: State, F> Coroutine<Cx> for Machine<S, F, R>
where
    F: Fn(&mut S, &mut Cx, Option<R>) -> WriteOutWhatThisMacroHides<Step<Y, O>>,
{
    type Yield = Y;
    type Resume = R;
    type Output = O;

    #[inline]
    fn start(&mut self, cx: &mut Cx) -> Step<Y, O> {
        if self.state.progress() != Progress::Fresh {
            misuse(S::NAME, "started twice");
        }
        self.advance(cx, None)
    }

    #[inline]
    fn resume(&mut self, cx: &mut Cx, with: R) -> Step<Y, O> {
        if matches!(self.state.progress(), Progress::Fresh | Progress::Finished) {
            let mut step = None;
            self.advance_out_of_line(cx, &mut step);
            return step.expect("the call above set it");
        }
        self.advance(cx, Some(with))
    }
}

impl<Cx: ?Sized, Y, R, O, S: State, F> Body<Cx> for Machine<S, F, R>
where
    F: Fn(&mut S, &mut Cx, Option<R>) -> WriteOutWhatThisMacroHides<Step<Y, O>>,
{
    const LAYOUT: Layout = Layout {
        name: S::NAME,
        size: size_of::<Self>(),
        parameters: S::PARAMETERS,
        waits: S::WAITS,
    };

    #[inline]
    fn progress(&self) -> Progress {
        self.state.progress()
    }
}

impl<S: Clone, F: Clone, R> Clone for Machine<S, F, R> {
    fn clone(&self) -> Self {
        Self::new(self.state.clone(), self.step.clone())
    }
}

/// A child is resumed in place, so its panic must still unwind its caller's locals.
struct FinishOnPanic<'a, S: State>(&'a mut S);

impl<S: State> Drop for FinishOnPanic<'_, S> {
    fn drop(&mut self) {
        *self.0 = S::finished();
    }
}

/// Takes the stored values out for a step. If the step ends the body, nothing is put back.
#[inline(always)]
pub fn take<S: State>(state: &mut S) -> S {
    mem::replace(state, S::finished())
}

/// Stores the next state. A running body has left the finished state there, which needs no drop.
#[inline(always)]
pub fn suspend<S>(state: &mut S, next: S) {
    mem::forget(mem::replace(state, next));
}

#[cold]
pub fn misuse(name: &str, how: &str) -> ! {
    panic!("coroutine `{name}` {how}")
}
