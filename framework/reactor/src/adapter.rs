//! The bridge between coroutines and futures, in both directions.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use anser_coro::{Coroutine, Protocol, Step};

use crate::core::{Core, try_with_core};
use crate::mailbox::{Mailbox, Stray};
use crate::task::waker;
use crate::waiting::{Begun, Held};
use crate::{Event, Failure, Wait};

/// A coroutine as a future: it arms each [`Wait`] on the loop, to wake whoever polls it.
///
/// Dropping it withdraws the wait and loses nothing.
#[must_use = "a future does nothing until it is awaited"]
pub struct Armed<C> {
    coroutine: C,
    waiting: Waiting,
}

/// Not generic, so that its code exists once.
struct Waiting {
    /// `None` before the first wait.
    held: Option<Held>,
    /// The loop that `held` belongs to.
    serial: u32,
    /// That loop's mailbox.
    core: u16,
}

impl<C> Armed<C> {
    /// Wraps a coroutine that has not started.
    #[inline]
    pub fn new(coroutine: C) -> Self {
        Self { coroutine, waiting: Waiting { held: None, serial: 0, core: 0 } }
    }
}

impl<C> Unpin for Armed<C> {}

impl<C: Coroutine<Yield = Wait, Resume = Event>> Future for Armed<C> {
    type Output = C::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<C::Output> {
        let Self { coroutine, waiting } = self.get_mut();
        let _scope = waker::Scope::enter(cx.waker());
        let mut step = match waiting.held {
            None => coroutine.start(&mut ()),
            Some(held) => coroutine.resume(&mut (), std::task::ready!(waiting.claim(held, cx))),
        };
        loop {
            match step {
                Step::Done(output) => return Poll::Ready(output),
                Step::Yield(wait) => {
                    step = coroutine.resume(&mut (), std::task::ready!(waiting.begin(wait, cx)));
                }
            }
        }
    }
}

impl Waiting {
    fn begin(&mut self, wait: Wait, cx: &Context<'_>) -> Poll<Event> {
        if wait == Wait::Parked {
            // Whoever parked has taken the waker already, so this works on any executor.
            (self.held, self.serial) = (Some(Held::PARKED), ANY_LOOP);
            return Poll::Pending;
        }
        let foreign = waker::foreign(cx.waker());
        let begun = try_with_core(|core| {
            (self.serial, self.core) = (core.scheduler.serial, core.seat.number());
            let waiter = core.scheduler.waiter(foreign);
            let begun = core.begin(wait, waiter);
            if let Begun::Held(held) = begun {
                core.note_armed(held, 1);
            }
            begun
        });
        match begun.unwrap_or(Begun::Met(Event::Failed(Failure::OffLoop))) {
            Begun::Met(event) => Poll::Ready(event),
            Begun::Held(held) => {
                self.held = Some(held);
                Poll::Pending
            }
        }
    }

    fn claim(&mut self, mut held: Held, cx: &Context<'_>) -> Poll<Event> {
        let event = match self.serial {
            ANY_LOOP => Some(Event::Ready(0)),
            _ => self.on_loop(|core| core.claim(held)).unwrap_or_else(|| {
                self.abandon(held);
                Some(Event::Failed(Failure::OffLoop))
            }),
        };
        if let Some(event) = event {
            // Still `Some`: a finished coroutine must not be started again.
            (self.held, self.serial) = (Some(Held::PARKED), ANY_LOOP);
            return Poll::Ready(event);
        }
        let foreign = waker::foreign(cx.waker());
        self.on_loop(|core| {
            let waiter = core.scheduler.waiter(foreign);
            core.redirect(&mut held, waiter);
            core.note_armed(held, 1);
        });
        self.held = Some(held);
        Poll::Pending
    }

    /// Has the loop withdraw a wait that has strayed from it, or it would never be quiescent.
    #[cold]
    fn abandon(&self, held: Held) {
        Mailbox::of(self.core).abandon(self.serial, Stray::Wait(held));
    }

    #[inline]
    fn on_loop<T>(&self, action: impl FnOnce(&mut Core) -> T) -> Option<T> {
        try_with_core(|core| (core.scheduler.serial == self.serial).then(|| action(core)))?
    }
}

/// The serial of a wait that holds nothing on any loop.
const ANY_LOOP: u32 = 0;

impl Drop for Waiting {
    #[inline]
    fn drop(&mut self) {
        if let Some(held) = self.held.filter(|_| self.serial != ANY_LOOP) {
            let withdrawn = self.on_loop(|core| {
                core.note_armed(held, -1);
                core.withdraw(held);
            });
            withdrawn.unwrap_or_else(|| self.abandon(held));
        }
    }
}

impl Protocol for Wait {
    type Resume = Event;
    type Future<C: Coroutine<Yield = Self, Resume = Event>> = Armed<C>;

    #[inline]
    fn into_future<C: Coroutine<Yield = Self, Resume = Event>>(coroutine: C) -> Armed<C> {
        Armed::new(coroutine)
    }
}

/// A future as an operation, which plain `async` code can await, and a frame too if the
/// future is [`Unpin`]. It yields [`Wait::Parked`] and polls again at each resume.
#[derive(Debug)]
#[must_use = "an operation does nothing until it is awaited"]
pub struct Polled<F>(pub F);

impl<F: Future + Unpin> Coroutine for Polled<F> {
    type Yield = Wait;
    type Resume = Event;
    type Output = F::Output;

    #[inline]
    fn start(&mut self, (): &mut ()) -> Step<Wait, F::Output> {
        let waker: Waker = waker::current();
        match Pin::new(&mut self.0).poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => Step::Done(output),
            Poll::Pending => Step::Yield(Wait::Parked),
        }
    }

    #[inline]
    fn resume(&mut self, (): &mut (), _: Event) -> Step<Wait, F::Output> {
        self.start(&mut ())
    }
}

impl<F: Future> IntoFuture for Polled<F> {
    type Output = F::Output;
    type IntoFuture = F;

    #[inline]
    fn into_future(self) -> F {
        self.0
    }
}
