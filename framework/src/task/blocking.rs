//! The process's pool of threads for calls that block.

use std::collections::VecDeque;
use std::sync::{LazyLock, PoisonError};
use std::time::Duration;
use std::{io, thread};

use super::job::{self, Job, QUEUED_MAX, Work};
use super::locks::{Condvar, Mutex, MutexGuard};
use crate::Polled;

const THREADS_MAX: usize = 256;
/// How long a thread without work stays.
const LINGER: Duration = Duration::from_secs(10);

static POOL: LazyLock<Pool> = LazyLock::new(|| Pool::new(THREADS_MAX));

pub(super) struct Pool {
    state: Mutex<State>,
    arrival: Condvar,
    threads_max: usize,
}

#[derive(Default)]
pub(super) struct State {
    queue: VecDeque<Work>,
    threads: usize,
    /// The threads that will look at the queue before they do anything else.
    idle: usize,
}

/// Starts `work`, which may block, on a thread that is no worker.
///
/// The process has up to 256 such threads, which come and go with demand. Behind them 65,536
/// jobs can wait in order, and a further one fails with `QuotaExceeded`.
///
/// ```
/// # anser::block_on(async {
/// let here = anser::task::spawn_blocking(|| std::fs::canonicalize(".")).await??;
/// assert!(here.is_absolute());
/// # std::io::Result::Ok(()) }).unwrap().unwrap();
/// ```
pub fn spawn_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Polled<Job<T>> {
    job::offload(work, |work| POOL.submit(work, start_thread))
}

fn start_thread() -> io::Result<()> {
    let serve = || {
        job::unpin();
        POOL.serve(|arrival, state| {
            let (state, wait) =
                arrival.wait_timeout(state, LINGER).unwrap_or_else(PoisonError::into_inner);
            (state, wait.timed_out())
        });
    };
    thread::Builder::new().name("anser-blocking".into()).spawn(serve).map(drop)
}

impl Pool {
    pub(super) fn new(threads_max: usize) -> Self {
        Self { state: Mutex::default(), arrival: Condvar::new(), threads_max }
    }

    /// Queues `work`. If no thread is free for it, `start` makes one that will [`Self::serve`].
    pub(super) fn submit(
        &self,
        work: Work,
        start: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        let mut state = self.lock();
        if state.queue.len() == QUEUED_MAX {
            return Err(job::overloaded("blocking"));
        }
        if state.queue.len() >= state.idle && state.threads < self.threads_max {
            match start() {
                Ok(()) => (state.threads, state.idle) = (state.threads + 1, state.idle + 1),
                Err(error) if state.threads == 0 => {
                    let message = format!("cannot start a thread: {error}");
                    return Err(io::Error::new(error.kind(), message));
                }
                // Those that there are will get to it.
                Err(_) => {}
            }
        }
        state.queue.push_back(work);
        drop(state);
        self.arrival.notify_one();
        Ok(())
    }

    /// Does queued work, until `wait` says that it has timed out and there is still none.
    pub(super) fn serve<'a>(
        &'a self,
        wait: impl Fn(&Condvar, MutexGuard<'a, State>) -> (MutexGuard<'a, State>, bool),
    ) {
        let mut state = self.lock();
        loop {
            let mut timed_out = false;
            while state.queue.is_empty() && !timed_out {
                (state, timed_out) = wait(&self.arrival, state);
            }
            state.idle -= 1;
            let Some(work) = state.queue.pop_front() else { break };
            drop(state);
            work();
            state = self.lock();
            state.idle += 1;
        }
        state.threads -= 1;
        state.queue.shrink_to_fit();
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
