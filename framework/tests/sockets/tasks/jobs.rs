//! Work on the blocking pool and the CPU pool.

use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Barrier, RwLock};

use anser::task::{self, Job, spawn_blocking};
use anser::{Driver, Polled, block_on_driver, sync};
use rustix::thread::sched_getaffinity;

use super::*;
use crate::support::{self, millis};

type Pool<T> = fn(Box<dyn FnOnce() -> T + Send>) -> Polled<Job<T>>;

fn pools<T: Send + 'static>() -> Vec<Pool<T>> {
    vec![
        spawn_blocking,
        #[cfg(feature = "rayon")]
        task::spawn_cpu,
    ]
}

on_all_drivers!(
    jobs_bring_their_results,
    panic_in_a_job_or_in_its_unwanted_result_harms_no_other,
    drain_waits_for_a_job_that_nobody_awaits,
);

async fn jobs_bring_their_results(_: Host) -> io::Result<()> {
    for pool in pools() {
        let jobs = Vec::from_iter((0..200).map(|n| pool(Box::new(move || n * n))));
        for (n, job) in jobs.into_iter().enumerate() {
            assert_eq!(job.await?, n * n);
        }
    }
    Ok(())
}

async fn panic_in_a_job_or_in_its_unwanted_result_harms_no_other(_: Host) -> io::Result<()> {
    struct Bomb;

    impl Drop for Bomb {
        fn drop(&mut self) {
            fail();
        }
    }

    for pool in pools() {
        let failing = pool(Box::new(|| panic::resume_unwind(Box::new(Bomb))));
        assert_eq!(failing.await.err().unwrap().to_string(), "the job panicked");
        let (go, may_go) = mpsc::channel();
        drop(pool(Box::new(move || may_go.recv().ok().map(|()| Bomb))));
        go.send(()).unwrap();
        assert!(pool(Box::new(|| None)).await?.is_none());
    }
    Ok(())
}

async fn drain_waits_for_a_job_that_nobody_awaits(host: Host) -> io::Result<()> {
    for pool in pools() {
        let server = host.start(workers(1)).await?;
        let (report, reported) = sync::shared_oneshot();
        let slow = move || {
            thread::sleep(millis(if matches!(host, Host::Kernel(_)) { 50 } else { 0 }));
            report.send(()).unwrap();
        };
        server.cores().on_core(0, move || drop(pool(Box::new(slow)))).await?;
        server.drain();
        server.join().await?;
        assert_eq!(reported.try_recv(), Ok(()));
    }
    Ok(())
}

on_both_drivers!(
    loop_goes_on_while_jobs_block_and_can_give_them_up,
    block_on_waits_for_a_job_that_nobody_awaits,
    jobs_do_not_inherit_the_pinning_of_their_worker,
    blocking_pool_refuses_jobs_past_its_bounds_and_recovers,
);

fn loop_goes_on_while_jobs_block_and_can_give_them_up(driver: Driver) {
    run(driver, async |_| {
        let barrier = Arc::new(Barrier::new(9));
        let meet = |barrier: Arc<Barrier>| spawn_blocking(move || _ = barrier.wait());
        let waiters = Vec::from_iter((0..8).map(|_| task::spawn(meet(barrier.clone()))));
        anser::time::sleep(millis(5)).await?;
        for waiter in waiters {
            waiter.cancel();
            assert!(is_cancelled(waiter.await?));
        }
        meet(barrier).await
    });
}

fn block_on_waits_for_a_job_that_nobody_awaits(driver: Driver) {
    let done = Arc::new(AtomicBool::new(false));
    let flag = done.clone();
    let slow = move || {
        thread::sleep(millis(50));
        flag.store(true, Ordering::Relaxed);
    };
    block_on_driver(driver, async { drop(spawn_blocking(slow)) }).unwrap();
    assert!(done.load(Ordering::Relaxed));
}

/// In a process of its own, so that the worker is the one to start the pools' threads.
fn jobs_do_not_inherit_the_pinning_of_their_worker(driver: Driver) {
    support::alone(|| {
        let cpus = || sched_getaffinity(None).unwrap().count();
        let cores = workers(1).pin(true).driver(driver).start().unwrap();
        for pool in pools() {
            let counts = async move || (cpus(), pool(Box::new(cpus)).await.unwrap());
            let counts = sync::block(cores.cores().spawn_on_core(0, counts));
            assert_eq!(counts.flatten().unwrap(), (1, cpus()));
        }
    });
}

fn blocking_pool_refuses_jobs_past_its_bounds_and_recovers(driver: Driver) {
    static GATE: RwLock<()> = RwLock::new(());
    support::alone(|| {
        let (closed, (entered, inside)) = (GATE.write().unwrap(), mpsc::channel());
        let enter =
            |entered: mpsc::Sender<()>| move || entered.send(()).map(|()| drop(GATE.read()));
        (0..256).for_each(|_| drop(spawn_blocking(enter(entered.clone()))));
        assert_eq!(inside.iter().take(256).count(), 256);
        let queued = Vec::from_iter((0..65_536).map(|_| spawn_blocking(|| ())));
        let refused = block_on_driver(driver, spawn_blocking(|| ()));
        assert_eq!(kind(refused.flatten()), ErrorKind::QuotaExceeded);
        drop(closed);
        queued.into_iter().for_each(|job| sync::block(job).flatten().unwrap());
        block_on_driver(driver, spawn_blocking(|| ())).flatten().unwrap();
    });
}
