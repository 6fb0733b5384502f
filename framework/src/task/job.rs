//! Work that another thread does for a task, and the one path by which its result returns.
//!
//! ```text
//!                 ┌─▶ Errand ── a pool or another core ──── run, or drop ───────┐
//! work ── split ──┤                                                            ▼
//!                 └─▶ Job ◀──────────────── wake ───────────────────────── the result
//! ```

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, PoisonError};
use std::task::{Context, Poll, Waker};
use std::{fmt, io, thread};

use anser_reactor::monitor::Shed;
use anser_reactor::task::{Gate, InFlight, offer_job};

use super::locks::{Mutex, MutexGuard};
use crate::Polled;
use crate::monitor::log_limited;

/// The most jobs that wait for the threads of one pool.
pub(super) const QUEUED_MAX: usize = 65_536;

pub(super) type Work = Box<dyn FnOnce() + Send>;

/// Await it for the result of work on another thread: an error if the work panicked or
/// could not be run.
///
/// Dropping it lets the work run on, and a drain or `block_on` still waits for that.
pub struct Job<T> {
    shared: Arc<dyn Answer<T>>,
    gate: Gate,
    ended: bool,
}

/// The other end of a [`Job`]. Dropping it unrun fails the job.
pub(crate) struct Errand(Option<Arc<dyn Run>>);

/// The other end of a [`Job`] whose result a task brings. Dropping it unkept fails the job.
pub(crate) struct Promise<T>(Option<Arc<Shared<(), T>>>);

/// Both ends see one allocation, each through a trait that hides what it need not know.
struct Shared<F, T>(Mutex<State<F, T>>);

struct State<F, T> {
    work: Option<F>,
    result: Option<io::Result<T>>,
    waiting: Option<Waker>,
    /// If someone waits, it goes back with the result, which spares the loop a second message.
    in_flight: Option<InFlight>,
}

trait Run: Send + Sync {
    fn finish(self: Arc<Self>, permission: io::Result<()>);
}

trait Answer<T>: Send + Sync {
    /// Takes the result if there is one, and otherwise has `waiting` woken for it.
    fn take(&self, waiting: Option<Waker>) -> Option<io::Result<T>>;

    /// Says why the errand was dropped.
    fn explain(&self, reason: io::Error);
}

pub(crate) fn split<F, T>(work: F) -> (Errand, Job<T>)
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    let shared = Shared::new(Some(work), Some(InFlight::begin()));
    (Errand(Some(shared.clone())), Job::new(shared))
}

pub(crate) fn promise<T: Send + 'static>() -> (Promise<T>, Job<T>) {
    let shared = Shared::new(None, Some(InFlight::begin()));
    (Promise(Some(shared.clone())), Job::new(shared))
}

/// Hands `work` to the pool behind `submit`, or to the simulator.
pub(super) fn offload<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
    submit: fn(Work) -> io::Result<()>,
) -> Polled<Job<T>> {
    let (errand, job) = split(work);
    if let Some(Err(reason)) = offer_job(Box::new(|| errand.run())).map(submit) {
        job.shared.explain(reason);
    }
    Polled(job)
}

/// A new thread has its maker's CPUs, and workers are pinned. The main thread is not.
pub(super) fn unpin() {
    use rustix::thread::{sched_getaffinity, sched_setaffinity};
    let cpus = sched_getaffinity(Some(rustix::process::getpid()));
    if let Err(error) = cpus.and_then(|cpus| sched_setaffinity(None, &cpus)) {
        log_limited!(warn, %error, "a pool's thread keeps the CPUs of the worker that started it");
    }
}

pub(super) fn overloaded(pool: &str) -> io::Error {
    Shed::Job.count();
    let message = format!("{QUEUED_MAX} jobs are waiting for the {pool} pool already");
    io::Error::new(io::ErrorKind::QuotaExceeded, message)
}

pub(crate) fn stopped() -> io::Error {
    io::Error::new(io::ErrorKind::BrokenPipe, "the worker has stopped")
}

fn panicked() -> io::Error {
    io::Error::other("the job panicked")
}

/// Runs a user's work, and turns its panic into an error. The panic hook has reported it.
fn contain<T>(work: impl FnOnce() -> T) -> io::Result<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|mut panic| {
        // A payload's destructor may panic too, with a payload of its own.
        while let Err(next) = catch_unwind(AssertUnwindSafe(|| drop(panic))) {
            panic = next;
        }
        panicked()
    })
}

impl<T: Send + 'static> Job<T> {
    pub(crate) fn failed(reason: io::Error) -> Self {
        let shared = Shared::<(), T>::new(None, None);
        shared.explain(reason);
        Self::new(shared)
    }

    #[inline]
    fn new(shared: Arc<dyn Answer<T>>) -> Self {
        Self { shared, gate: Gate::default(), ended: false }
    }
}

impl<T> Future for Job<T> {
    type Output = io::Result<T>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<T>> {
        let Self { shared, gate, ended } = self.get_mut();
        gate.poll(cx, |cx| {
            let result = shared.take(Some(cx.waker().clone()));
            *ended = result.is_some();
            result.map_or(Poll::Pending, Poll::Ready)
        })
    }
}

impl<T> Drop for Job<T> {
    #[inline]
    fn drop(&mut self) {
        if !self.ended {
            self.shared.take(None);
        }
    }
}

impl<T> fmt::Debug for Job<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").finish_non_exhaustive()
    }
}

impl Errand {
    /// Work that no job waits for.
    pub(crate) fn unawaited(work: impl FnOnce() + Send + 'static) -> Self {
        Self(Some(Shared::new(Some(work), None)))
    }

    /// Does the work. No panic comes out.
    pub(crate) fn run(mut self) {
        self.finish(Ok(()));
    }

    fn finish(&mut self, permission: io::Result<()>) {
        if let Some(shared) = self.0.take() {
            // Wakers, and the destructor of a result that nobody wants, are a user's code too.
            _ = contain(|| shared.finish(permission));
        }
    }
}

impl Drop for Errand {
    fn drop(&mut self) {
        if self.0.is_some() {
            self.finish(Err(stopped()));
        }
    }
}

impl<T> Promise<T> {
    pub(crate) fn keep(mut self, value: T) {
        self.0.take().expect("only this takes the job").complete(Ok(value));
    }
}

impl<T> Drop for Promise<T> {
    fn drop(&mut self) {
        if let Some(shared) = self.0.take() {
            shared.complete(Err(if thread::panicking() { panicked() } else { stopped() }));
        }
    }
}

impl<F, T> Shared<F, T> {
    #[inline]
    fn new(work: Option<F>, in_flight: Option<InFlight>) -> Arc<Self> {
        Arc::new(Self(Mutex::new(State { work, result: None, waiting: None, in_flight })))
    }

    fn complete(self: Arc<Self>, result: io::Result<T>) {
        let mut state = self.lock();
        state.result = Some(result);
        let waiting = state.waiting.take();
        let _unawaited = state.in_flight.take_if(|_| waiting.is_none());
        drop(state);
        // First, so that the memory is freed by the thread that allocated it.
        drop(self);
        if let Some(waiting) = waiting {
            waiting.wake();
        }
    }

    fn lock(&self) -> MutexGuard<'_, State<F, T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<F: FnOnce() -> T + Send, T: Send> Run for Shared<F, T> {
    fn finish(self: Arc<Self>, permission: io::Result<()>) {
        let work = self.lock().work.take().expect("an errand finishes once");
        let result = contain(|| permission.map(|()| work())).flatten();
        self.complete(result);
    }
}

impl<F: Send, T: Send> Answer<T> for Shared<F, T> {
    fn take(&self, waiting: Option<Waker>) -> Option<io::Result<T>> {
        let mut state = self.lock();
        let result = state.result.take();
        let _landed = state.in_flight.take_if(|_| result.is_some());
        let _before = std::mem::replace(&mut state.waiting, waiting);
        drop(state);
        result
    }

    fn explain(&self, reason: io::Error) {
        self.lock().result = Some(Err(reason));
    }
}
