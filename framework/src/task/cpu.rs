//! The process's work-stealing pool for jobs that compute.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{io, thread};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

use super::job::{self, Job, QUEUED_MAX, Work};
use crate::Polled;

static POOL: OnceLock<ThreadPool> = OnceLock::new();
static QUEUED: AtomicUsize = AtomicUsize::new(0);

/// Starts `work` on a rayon pool with a thread for each CPU, or `RAYON_NUM_THREADS` of them.
/// Parallel iterators inside `work` use that pool too.
///
/// 65,536 jobs can wait for it, and a further one fails with `QuotaExceeded`.
///
/// ```
/// # anser::block_on(async {
/// let sum = anser::task::spawn_cpu(|| (1..=1000u64).sum::<u64>()).await?;
/// assert_eq!(sum, 500_500);
/// # std::io::Result::Ok(()) }).unwrap().unwrap();
/// ```
pub fn spawn_cpu<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Polled<Job<T>> {
    job::offload(work, submit)
}

fn submit(work: Work) -> io::Result<()> {
    let pool = pool()?;
    let more = |queued| (queued < QUEUED_MAX).then_some(queued + 1);
    if QUEUED.try_update(Ordering::Relaxed, Ordering::Relaxed, more).is_err() {
        return Err(job::overloaded("CPU"));
    }
    pool.spawn(|| {
        QUEUED.fetch_sub(1, Ordering::Relaxed);
        work();
    });
    Ok(())
}

fn pool() -> io::Result<&'static ThreadPool> {
    if let Some(pool) = POOL.get() {
        return Ok(pool);
    }
    // Not on this thread: rayon counts its maker's CPUs, and a pinned worker has one.
    let maker = thread::Builder::new().spawn(|| {
        job::unpin();
        ThreadPoolBuilder::new().thread_name(|index| format!("anser-cpu-{index}")).build()
    })?;
    let pool = maker.join().expect("building a pool does not panic").map_err(io::Error::other)?;
    Ok(POOL.get_or_init(|| pool))
}
