//! Running code on another core.
//!
//! Each core has a bounded queue of calls, and a background task that runs them. That task
//! never waits for another core, and answers need no room in any queue. So every queue drains,
//! and cores that call each other cannot deadlock.

use std::pin::Pin;
use std::rc::Rc;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::task::{Context, Poll, Waker, ready};
use std::{fmt, io};

use anser_reactor::task::on_loop;

use super::{Receiver, SendError, Sender, Sending, Shared, debug_by_name, shared_channel};
use crate::task::job::{self, Errand, Job};
use crate::{Failure, Local, Polled, task, worker};

/// The most calls that wait for one core; further callers wait for room.
const QUEUED_MAX: usize = 1024;
/// How many calls a core runs before it lets its loop take a turn.
const CALLS_PER_TURN: usize = 256;

static CURRENT: LazyLock<Local<Cores>> = LazyLock::new(Local::new);

/// Runs `work` on this server's worker number `core`. See [`Cores::on_core`].
///
/// ```
/// # anser::block_on(async {
/// let index = anser::sync::on_core(0, || anser::worker().index).await?;
/// assert_eq!(index, 0);
/// # std::io::Result::Ok(()) }).unwrap().unwrap();
/// ```
#[inline]
pub fn on_core<T: Send + 'static>(
    core: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> Polled<Call<T>> {
    match current() {
        Ok(cores) => cores.on_core(core, work),
        Err(reason) => Polled(Call::failed(reason)),
    }
}

/// Runs a task on this server's worker number `core`. See [`Cores::spawn_on_core`].
pub fn spawn_on_core<W: IntoFuture<Output: Send + 'static> + 'static>(
    core: usize,
    make: impl FnOnce() -> W + Send + 'static,
) -> Polled<Call<W::Output>> {
    match current() {
        Ok(cores) => cores.spawn_on_core(core, make),
        Err(reason) => Polled(Call::failed(reason)),
    }
}

/// Runs `work` on each of this server's workers. See [`Cores::on_all_cores`].
pub fn on_all_cores<T: Send + 'static>(
    work: impl FnOnce() -> T + Clone + Send + 'static,
) -> Polled<Broadcast<T>> {
    Broadcast::of((0..worker().count).map(|core| on_core(core, work.clone())))
}

/// A server's workers, for any thread to call. See also
/// [`ServerHandle::cores`](crate::ServerHandle::cores).
#[derive(Clone)]
pub struct Cores(Arc<[Sender<Errand, Shared>]>);

impl Cores {
    /// The workers of the server that runs this code. Under `block_on`, that is the one loop.
    pub fn current() -> io::Result<Self> {
        current().map(Rc::unwrap_or_clone)
    }

    /// How many workers there are.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Runs `work` on worker number `core`, where it can use that core's [`Local`]s, and brings
    /// back the result. It fails if `work` panics, or if that worker has stopped or does not exist.
    ///
    /// The call is queued at once, so several can be under way before the first is awaited.
    /// Behind 1,024 others it waits for room as it is awaited instead. Once queued, it runs even
    /// if its caller gives up.
    #[inline]
    pub fn on_core<T: Send + 'static>(
        &self,
        core: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Polled<Call<T>> {
        let (errand, job) = job::split(work);
        Polled(self.post(core, errand, job))
    }

    /// Like [`on_core`](Self::on_core), for work that waits: `make` builds a future or a frame
    /// on that worker, which runs as a task there and need not be `Send`.
    pub fn spawn_on_core<W: IntoFuture<Output: Send + 'static> + 'static>(
        &self,
        core: usize,
        make: impl FnOnce() -> W + Send + 'static,
    ) -> Polled<Call<W::Output>> {
        let (promise, job) = job::promise();
        let start = || drop(task::spawn(async { promise.keep(make().await) }));
        Polled(self.post(core, Errand::unawaited(start), job))
    }

    /// Runs a clone of `work` on each worker, and brings back the results in the workers' order.
    /// If any fails, the others still run, and the first error comes back once all have.
    pub fn on_all_cores<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Clone + Send + 'static,
    ) -> Polled<Broadcast<T>> {
        Broadcast::of((0..self.count()).map(|core| self.on_core(core, work.clone())))
    }

    #[inline]
    fn post<T: Send + 'static>(&self, core: usize, errand: Errand, job: Job<T>) -> Call<T> {
        let Some(queue) = self.0.get(core) else {
            let message = format!("there is no worker {core}, only {} from 0 up", self.count());
            return Call::failed(io::Error::new(io::ErrorKind::InvalidInput, message));
        };
        // An errand that is refused is dropped, which fails its job.
        let queuing = match queue.try_send_quietly(errand) {
            Ok(Some(callee)) => {
                wake_later(callee);
                None
            }
            Err(SendError::Full(errand)) => Some(Box::new(queue.send(errand).0)),
            _ => None,
        };
        Call { queuing, job }
    }
}

impl fmt::Debug for Cores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cores").field("count", &self.count()).finish()
    }
}

/// Wakes a core once the tasks that are ready here have run, so that it finds all their calls
/// at once and does not fall asleep between them.
fn wake_later(callee: Waker) {
    /// It rings when dropped, so also if this loop stops first.
    struct Alarm(Waker);

    impl Drop for Alarm {
        fn drop(&mut self) {
            self.0.wake_by_ref();
        }
    }

    let alarm = Alarm(callee);
    if on_loop() {
        task::spawn_background(async { drop(alarm) });
    }
}

#[inline]
fn current() -> io::Result<Rc<Cores>> {
    if let Some(cores) = CURRENT.try_share() {
        return Ok(cores);
    }
    if !on_loop() {
        return Err(Failure::OffLoop.into());
    }
    if worker().count > 1 {
        // Only a destructor gets here, as the loop drops its last.
        return Err(job::stopped());
    }
    Switchboard::new(1).attach();
    Ok(CURRENT.share())
}

/// The queues of a server's workers, until each has taken its own.
pub(crate) struct Switchboard {
    pub(crate) cores: Cores,
    queues: Mutex<Vec<Option<Receiver<Errand, Shared>>>>,
}

impl Switchboard {
    pub(crate) fn new(workers: usize) -> Self {
        let channels = (0..workers).map(|_| shared_channel(QUEUED_MAX));
        let (senders, queues): (Vec<_>, _) = channels.map(|(into, out)| (into, Some(out))).unzip();
        Self { cores: Cores(senders.into()), queues: Mutex::new(queues) }
    }

    /// Has this worker answer calls until its loop stops, which fails those that are left.
    pub(crate) fn attach(&self) {
        let mut queues = self.queues.lock().unwrap_or_else(PoisonError::into_inner);
        let queue = queues[worker().index].take().expect("a worker attaches once");
        CURRENT.set(self.cores.clone());
        task::spawn_background(answer(queue));
    }
}

/// The queue never closes, since this core's own `Cores` outlives its tasks.
async fn answer(queue: Receiver<Errand, Shared>) {
    let mut answered = 0;
    while let Ok(calls) = queue.recv_many(CALLS_PER_TURN).await {
        answered += calls.len();
        // In the foreground, so that a drain waits for the jobs and calls that these start.
        task::spawn_now(async { calls.into_iter().for_each(Errand::run) });
        if answered >= CALLS_PER_TURN {
            answered = 0;
            _ = task::yield_now().await;
        }
    }
}

/// The future behind [`on_core`] and [`spawn_on_core`].
pub struct Call<T> {
    /// Boxed, since it is rare and would triple the size of every call.
    queuing: Option<Box<Sending<Errand, Shared>>>,
    job: Job<T>,
}

impl<T: Send + 'static> Call<T> {
    #[cold]
    fn failed(reason: io::Error) -> Self {
        Self { queuing: None, job: Job::failed(reason) }
    }
}

impl<T> Future for Call<T> {
    type Output = io::Result<T>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<T>> {
        if let Some(queuing) = &mut self.queuing {
            let queued = ready!(Pin::new(queuing).poll(cx));
            self.queuing = None;
            if let Err(SendError::Cancelled(_)) = queued {
                return Poll::Ready(Err(Failure::Cancelled.into()));
            }
        }
        Pin::new(&mut self.job).poll(cx)
    }
}

/// The future behind [`on_all_cores`].
pub struct Broadcast<T> {
    calls: Vec<Call<T>>,
    results: Vec<io::Result<T>>,
}

impl<T> Broadcast<T> {
    fn of(calls: impl Iterator<Item = Polled<Call<T>>>) -> Polled<Self> {
        let calls: Vec<_> = calls.map(|call| call.0).collect();
        Polled(Self { results: Vec::with_capacity(calls.len()), calls })
    }
}

// The results are never pinned.
impl<T> Unpin for Broadcast<T> {}

impl<T> Future for Broadcast<T> {
    type Output = io::Result<Vec<T>>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { calls, results } = self.get_mut();
        while let Some(call) = calls.get_mut(results.len()) {
            match ready!(Pin::new(call).poll(cx)) {
                Err(error) if task::is_cancellation(&error) => return Poll::Ready(Err(error)),
                result => results.push(result),
            }
        }
        Poll::Ready(std::mem::take(results).into_iter().collect())
    }
}

debug_by_name!(Call<T>, Broadcast<T>);
