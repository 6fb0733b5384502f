//! The process's pool of threads for calls that block.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, thread};

use super::job::{self, Job, QUEUED_MAX, Work};
use crate::Polled;

const THREADS_MAX: usize = 256;
/// How long a thread without work stays.
const LINGER: Duration = Duration::from_secs(10);

static POOL: Mutex<Pool> = Mutex::new(Pool { queue: VecDeque::new(), threads: 0, idle: 0 });
static ARRIVAL: Condvar = Condvar::new();

struct Pool {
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
    job::offload(work, submit)
}

fn submit(work: Work) -> io::Result<()> {
    let mut pool = lock();
    pool.make_room()?;
    pool.queue.push_back(work);
    drop(pool);
    ARRIVAL.notify_one();
    Ok(())
}

impl Pool {
    fn make_room(&mut self) -> io::Result<()> {
        if self.queue.len() == QUEUED_MAX {
            return Err(job::overloaded("blocking"));
        }
        if self.queue.len() < self.idle || self.threads == THREADS_MAX {
            return Ok(());
        }
        match thread::Builder::new().name("anser-blocking".into()).spawn(serve) {
            Ok(_) => (self.threads, self.idle) = (self.threads + 1, self.idle + 1),
            Err(error) if self.threads == 0 => {
                return Err(io::Error::new(
                    error.kind(),
                    format!("cannot start a thread: {error}"),
                ));
            }
            // Those that there are will get to it.
            Err(_) => {}
        }
        Ok(())
    }
}

fn serve() {
    job::unpin();
    let mut pool = lock();
    loop {
        let arrival = ARRIVAL.wait_timeout_while(pool, LINGER, |pool| pool.queue.is_empty());
        pool = arrival.unwrap_or_else(PoisonError::into_inner).0;
        pool.idle -= 1;
        let Some(work) = pool.queue.pop_front() else { break };
        drop(pool);
        work();
        pool = lock();
        pool.idle += 1;
    }
    pool.threads -= 1;
    pool.queue.shrink_to_fit();
}

fn lock() -> MutexGuard<'static, Pool> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}
