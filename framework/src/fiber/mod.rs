//! Blocking-style code on the loop.
//!
//! A fiber is a coroutine with a stack of its own. It yields the same [`Wait`]s as any other, from
//! any depth of calls, so a library that knows only [`Read`](io::Read) and [`Write`](io::Write)
//! can serve a connection without blocking the core.
//!
//! ```no_run
//! use std::io::{self, BufRead, Write};
//!
//! use anser::fiber::{self, Fiber};
//! use anser::{Conn, Server};
//!
//! fn shout(fiber: &Fiber<'_>, conn: Conn) -> io::Result<()> {
//!     for line in fiber.stream(conn).lines() {
//!         writeln!(fiber.stream(conn), "{}", line?.to_uppercase())?;
//!     }
//!     Ok(())
//! }
//!
//! // SAFETY: `shout` uses no thread-local.
//! let handler = |conn: Conn| unsafe { fiber::run(move |fiber| shout(fiber, conn)) };
//! Server::bind("127.0.0.1:7000").serve(handler).run()?;
//! # io::Result::Ok(())
//! ```
//!
//! Other tasks run on the thread whenever a fiber waits. That is why [`run`] is `unsafe`, and why
//! waiting while holding a lock can deadlock the worker.

mod stacks;
mod stream;

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::pin::pin;
use std::rc::Rc;
use std::{io, mem, thread};

use anser_coro::{Coroutine, Step};
use corosensei::stack::DefaultStack;
use corosensei::{CoroutineResult, Yielder};

use self::stacks::Permit;
pub use self::stacks::Stacks;
pub use self::stream::FiberStream;
use crate::{Armed, Conn, Event, Failure, Polled, Wait};

/// How many failed waits an abandoned fiber may ignore before it is unwound, and as many again
/// before it is given up.
const REFUSALS_MAX: u32 = 1000;

/// Runs `body` on a stack of 1 MiB, of which the process has up to 16,384; see [`Stacks::run`].
///
/// # Safety
///
/// `body` must not wait while it lends a reference through a thread-local, or holds one that it
/// got from a thread-local. Interfaces such as `scoped-tls` and `LocalKey::with` are sound because
/// a thread's calls end in the reverse of the order in which they began. A waiting fiber breaks
/// that order: the lender can return, or the thread end, while the borrower is still suspended.
///
/// Borrows of the fiber's own stack, as by `thread::scope` or `pin!`, need no care. That stack
/// is reused only once `body` has ended.
pub unsafe fn run<T: 'static>(body: impl FnOnce(&Fiber<'_>) -> io::Result<T> + 'static) -> Run<T> {
    // Each takes two mappings, and Linux allows a process 65,530 by default.
    static DEFAULT: Stacks = Stacks::new(1 << 20, 16_384);
    // SAFETY: The caller makes the same promise.
    unsafe { DEFAULT.run(body) }
}

/// What a fiber's body waits with. It cannot leave the body.
pub struct Fiber<'a> {
    yielder: &'a Yielder<Event, Wait>,
    abandoned: &'a Cell<bool>,
    refusals: Cell<u32>,
}

impl Fiber<'_> {
    /// `conn` as a blocking reader and writer.
    pub fn stream(&self, conn: Conn) -> FiberStream<'_> {
        FiberStream::new(self, conn)
    }

    /// Waits for an operation or a future, while other tasks run.
    ///
    /// Fails with `ECANCELED` once the fiber has been dropped, and while the thread panics.
    pub fn wait<T>(&self, work: impl IntoFuture<Output = io::Result<T>>) -> io::Result<T> {
        self.perform(Polled(pin!(work.into_future())))
    }

    fn perform<T>(
        &self,
        mut operation: impl Coroutine<Yield = Wait, Resume = Event, Output = io::Result<T>>,
    ) -> io::Result<T> {
        self.check_may_wait()?;
        let mut step = operation.start(&mut ());
        loop {
            let event = match step {
                Step::Done(output) => return output,
                Step::Yield(wait) => self.yielder.suspend(wait),
            };
            self.check_may_wait()?;
            step = operation.resume(&mut (), event);
        }
    }

    /// A wait in the midst of a panic would have other tasks run on a panicking thread, and
    /// poison the locks that they release.
    fn check_may_wait(&self) -> io::Result<()> {
        if !self.abandoned.get() && !thread::panicking() {
            return Ok(());
        }
        self.refusals.set(self.refusals.get().saturating_add(1));
        if self.refusals.get() == REFUSALS_MAX && cfg!(panic = "unwind") && !thread::panicking() {
            panic::resume_unwind(Box::new(Abandoned));
        }
        if self.refusals.get() >= 2 * REFUSALS_MAX {
            self.yielder.suspend(Wait::Turn);
        }
        Err(Failure::Cancelled.into())
    }
}

/// What unwinds an abandoned fiber that will not return.
struct Abandoned;

/// A fiber, as an operation to await, to spawn or to serve a connection with.
///
/// Dropping it while it waits makes that wait and all later ones fail, and runs the body to its
/// end. So destructors run and may write, and `panic = "abort"` makes no difference.
#[must_use = "a fiber does nothing until it is awaited"]
pub struct Run<T: 'static> {
    stacks: &'static Stacks,
    body: Option<Body<T>>,
    started: Option<Started<T>>,
}

type Body<T> = Box<dyn FnOnce(&Fiber<'_>) -> io::Result<T>>;

struct Started<T> {
    coroutine: corosensei::Coroutine<Event, Wait, io::Result<T>, DefaultStack>,
    abandoned: Rc<Cell<bool>>,
    permit: Permit,
}

impl<T> Coroutine for Run<T> {
    type Yield = Wait;
    type Resume = Event;
    type Output = io::Result<T>;

    fn start(&mut self, (): &mut ()) -> Step<Wait, io::Result<T>> {
        let body = self.body.take().expect("a fiber starts once");
        let (stack, permit) = match self.stacks.take() {
            Ok(taken) => taken,
            Err(error) => return Step::Done(Err(error)),
        };
        let abandoned = Rc::new(Cell::new(false));
        let shared = abandoned.clone();
        let coroutine = corosensei::Coroutine::with_stack(stack, move |yielder, _| {
            body(&Fiber { yielder, abandoned: &shared, refusals: Cell::new(0) })
        });
        self.started = Some(Started { coroutine, abandoned, permit });
        self.resume(&mut (), Event::Ready(0))
    }

    fn resume(&mut self, (): &mut (), event: Event) -> Step<Wait, io::Result<T>> {
        match self.started.as_mut().expect("the fiber is running").coroutine.resume(event) {
            CoroutineResult::Yield(wait) => Step::Yield(wait),
            CoroutineResult::Return(output) => {
                self.finish();
                Step::Done(output)
            }
        }
    }
}

impl<T> Run<T> {
    /// Sees that the body has ended, and gives its stack back.
    fn finish(&mut self) {
        let Some(Started { mut coroutine, abandoned, permit }) = self.started.take() else {
            return;
        };
        if !coroutine.done() {
            abandoned.set(true);
            // The panic hook has reported any panic but our own.
            let cancelled = Event::Failed(Failure::Cancelled);
            let _ = panic::catch_unwind(AssertUnwindSafe(|| drop(coroutine.resume(cancelled))));
        }
        if coroutine.done() {
            return permit.give_back(coroutine.into_stack());
        }
        // Its frames may be pinned or lent out, so their memory must never be used again.
        crate::monitor::log_limited!(
            error,
            "a dropped fiber goes on waiting, so its stack is leaked"
        );
        mem::forget((coroutine, permit));
    }
}

impl<T> Drop for Run<T> {
    fn drop(&mut self) {
        self.finish();
    }
}

impl<T> IntoFuture for Run<T> {
    type Output = io::Result<T>;
    type IntoFuture = Armed<Self>;

    fn into_future(self) -> Armed<Self> {
        Armed::new(self)
    }
}
