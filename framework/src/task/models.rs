//! Jobs and the blocking pool under every interleaving. Work that is stranded, or a wake-up that
//! is lost, shows as a deadlock.

use std::cell::Cell;
use std::io::ErrorKind;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use loom::future::block_on;
use loom::thread;

use super::blocking::Pool;
use super::job::{self, Job};

#[test]
fn job_ends_with_its_result_or_without_and_wakes_its_last_waker() {
    for is_run in [true, false] {
        loom::model(move || {
            let (errand, mut job) = job::split(|| 7);
            thread::spawn(move || is_run.then(|| errand.run()));
            let first = Pin::new(&mut job).poll(&mut Context::from_waker(Waker::noop()));
            let result = match first {
                Poll::Ready(result) => result,
                Poll::Pending => block_on(job),
            };
            let expected = if is_run { Ok(7) } else { Err(ErrorKind::BrokenPipe) };
            assert_eq!(result.map_err(|error| error.kind()), expected);
        });
    }
}

#[test]
fn result_of_a_job_that_is_given_up_is_dropped() {
    loom::model(|| {
        let (result, (promise, job)) = (Arc::new(()), job::promise());
        let witness = Arc::downgrade(&result);
        let keeper = thread::spawn(move || promise.keep(result));
        drop(job);
        keeper.join().unwrap();
        assert!(witness.upgrade().is_none());
    });
}

/// Submits `work`, and has a new thread run `serve`.
fn submit(pool: &Arc<Pool>, serve: fn(&Pool), work: impl FnOnce() + Send + 'static) -> Job<()> {
    let (errand, job) = job::split(work);
    let start = || {
        let pool = pool.clone();
        thread::spawn(move || serve(&pool));
        Ok(())
    };
    pool.submit(Box::new(|| errand.run()), start).unwrap();
    job
}

/// Times out as soon as there is no work.
fn serve_and_leave(pool: &Pool) {
    pool.serve(|_, state| (state, true));
}

#[test]
fn thread_that_leaves_as_work_arrives_strands_none() {
    loom::model(|| {
        let pool = Arc::new(Pool::new(1));
        let jobs = [(); 2].map(|()| submit(&pool, serve_and_leave, || ()));
        jobs.into_iter().for_each(|job| block_on(job).unwrap());
    });
}

#[test]
fn work_does_not_wait_behind_a_blocked_thread() {
    // With three threads, all interleavings take minutes.
    let mut bounded = loom::model::Builder::new();
    bounded.preemption_bound = Some(3);
    bounded.check(|| {
        let (pool, (promise, signal)) = (Arc::new(Pool::new(2)), job::promise());
        let blocked = submit(&pool, serve_and_leave, || block_on(signal).unwrap());
        drop(submit(&pool, serve_and_leave, || promise.keep(())));
        block_on(blocked).unwrap();
    });
}

#[test]
fn sleeping_thread_is_woken_for_work() {
    loom::thread_local!(static IS_LAST: Cell<bool> = false.into());
    let serve_until_last: fn(&Pool) = |pool| {
        pool.serve(|arrival, state| match IS_LAST.with(Cell::get) {
            true => (state, true),
            false => (arrival.wait(state).unwrap(), false),
        });
    };
    loom::model(move || {
        let pool = Arc::new(Pool::new(1));
        drop(submit(&pool, serve_until_last, || ()));
        block_on(submit(&pool, serve_until_last, || IS_LAST.with(|last| last.set(true)))).unwrap();
    });
}
