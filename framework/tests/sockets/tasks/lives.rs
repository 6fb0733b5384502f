//! The life of a task: its start, its result, its end, and the scope around it.

use std::io::{self, ErrorKind};

use anser::task::{self, Scope};
use anser::{Driver, Local, block_on_driver, sync, time};

use super::*;
use crate::support::millis;

on_all_drivers!(
    tasks_run_in_order_and_yield_in_turn,
    handle_brings_the_result_even_long_after,
    cancelled_task_can_still_wait_to_clean_up,
    abort_drops_a_task_where_it_waits,
    stale_id_never_reaches_the_next_task,
    scope_ends_only_when_its_children_have,
    cancelled_scope_cancels_its_children_and_waits_for_them,
    scope_that_is_given_up_drops_children_and_grandchildren,
    state_is_built_everywhere_first_and_outlives_every_stop_hook,
);

async fn tasks_run_in_order_and_yield_in_turn(_: Host) -> io::Result<()> {
    let trace = Trace::default();
    let steps = |first, second| {
        let trace = trace.clone();
        async move {
            trace.add(first);
            task::yield_now().await.unwrap();
            trace.add(second);
        }
    };
    let tasks = [task::spawn(steps("a1", "a2")), task::spawn(steps("b1", "b2"))];
    let at_once = task::spawn_now(steps("c1", "c2"));
    trace.add("parent");
    for task in tasks.into_iter().chain([at_once]) {
        task.await?;
    }
    assert_eq!(trace.take(), ["c1", "parent", "a1", "b1", "c2", "a2", "b2"]);
    Ok(())
}

async fn handle_brings_the_result_even_long_after(_: Host) -> io::Result<()> {
    let trace = Trace::default();
    let [kept, unwanted] = ["kept", "unwanted"].map(|name| {
        let result = trace.on_drop(name);
        task::spawn(async { result })
    });
    settle().await;
    drop(unwanted);
    let kept = kept.await?;
    assert_eq!((kept.1, trace.take()), ("kept", vec!["unwanted"]));
    Ok(())
}

/// Waits for its cancellation, and then takes a while to clean up.
async fn tidy(trace: Trace) -> io::Result<()> {
    assert!(is_cancelled(time::sleep(FOREVER).await));
    time::sleep(millis(2)).await?;
    trace.add("cleaned up");
    Ok(())
}

async fn cancelled_task_can_still_wait_to_clean_up(host: Host) -> io::Result<()> {
    let trace = Trace::default();
    let task = task::spawn(tidy(trace.clone()));
    host.dawdle().await;
    task.cancel();
    task.await??;
    assert_eq!(trace.take(), ["cleaned up"]);
    Ok(())
}

async fn endless(_farewell: Farewell) {
    time::sleep(FOREVER).await.unwrap();
}

async fn abort_drops_a_task_where_it_waits(host: Host) -> io::Result<()> {
    let trace = Trace::default();
    let task = task::spawn(endless(trace.on_drop("dropped")));
    host.dawdle().await;
    task.abort();
    assert_eq!(trace.take(), ["dropped"]);
    assert!(is_cancelled(task.await));

    let farewell = trace.on_drop("dropped itself");
    let own_end = task::spawn(async {
        task::current().abort();
        endless(farewell).await;
    });
    assert!(is_cancelled(own_end.await));
    assert_eq!(trace.take(), ["dropped itself"]);
    Ok(())
}

async fn stale_id_never_reaches_the_next_task(_: Host) -> io::Result<()> {
    let stale = task::spawn(async {}).detach();
    stale.ended().await?;
    let next = task::spawn(task::park());
    stale.cancel();
    stale.unpark();
    stale.abort();
    settle().await;
    assert!(!stale.is_live() && !next.is_finished());
    next.id().unpark();
    next.await?
}

async fn scope_ends_only_when_its_children_have(host: Host) -> io::Result<()> {
    let (trace, scope) = (Trace::default(), Scope::new());
    for _ in 0..50 {
        let farewell = trace.on_drop("ended");
        scope.spawn(async move {
            let _farewell = farewell;
            time::sleep(millis(host.below(3) as u64)).await
        });
        host.dawdle().await;
    }
    scope.join().await?;
    assert_eq!(trace.take().len(), 50);
    Ok(())
}

async fn cancelled_scope_cancels_its_children_and_waits_for_them(host: Host) -> io::Result<()> {
    let (trace, scope) = (Trace::default(), Scope::new());
    (0..2).for_each(|_| drop(scope.spawn(tidy(trace.clone()))));
    let parent = task::spawn(scope.join());
    host.dawdle().await;
    parent.cancel();
    assert!(is_cancelled(parent.await?));
    assert_eq!(trace.take(), ["cleaned up"; 2]);
    Ok(())
}

async fn scope_that_is_given_up_drops_children_and_grandchildren(_: Host) -> io::Result<()> {
    let (trace, outer, inner) = (Trace::default(), Scope::new(), Scope::new());
    inner.spawn(endless(trace.on_drop("grandchild")));
    outer.spawn(endless(trace.on_drop("child")));
    outer.spawn(inner.join());
    assert_eq!(kind(time::timeout(millis(2), outer.join()).await), ErrorKind::TimedOut);
    assert_eq!(trace.take(), ["grandchild", "child"]);
    Ok(())
}

async fn state_is_built_everywhere_first_and_outlives_every_stop_hook(
    host: Host,
) -> io::Result<()> {
    let (place, (report, reports)) = (Local::new(), sync::shared_channel(3));
    let server = workers(3)
        .state(place, async |worker: anser::Worker| {
            time::sleep(millis(worker.index as u64)).await.map(|()| (worker.index, worker.count))
        })
        .on_stop(move |worker| {
            let report = report.clone();
            async move {
                let own = place.share();
                time::sleep(millis(3 * worker.index as u64)).await?;
                let all = sync::on_all_cores(move || *place.share()).await?;
                Ok(report.send(all[worker.index] == *own && all.len() == 3).await?)
            }
        });
    let server = host.start(server).await?;
    let places = server.cores().on_all_cores(move || place.with(|place| *place)).await?;
    assert_eq!(places, [(0, 3), (1, 3), (2, 3)]);
    server.drain();
    server.join().await?;
    assert_eq!(reports.recv_many(3).await?, [true; 3]);
    Ok(())
}

on_both_drivers!(
    panic_comes_out_of_the_handle_and_the_scope,
    block_on_waits_for_what_is_in_flight_and_for_nothing_else,
    block_on_passes_a_panic_on_and_does_not_nest,
    tokio_channel_wakes_a_task_from_another_thread,
);

fn panic_comes_out_of_the_handle_and_the_scope(driver: Driver) {
    run(driver, async |_| {
        let scope = Scope::new();
        let failing = scope.spawn(async { fail() });
        let sibling = scope.spawn(time::sleep(millis(2)));
        assert_eq!(scope.join().await.unwrap_err().to_string(), "a task of the scope panicked");
        assert_eq!(failing.await.unwrap_err().to_string(), "the task panicked");
        sibling.await?
    });
}

fn block_on_waits_for_what_is_in_flight_and_for_nothing_else(driver: Driver) {
    let (trace, (_sender, receiver)) = (Trace::default(), sync::channel::<()>(1));
    let [sleeper, listener, background] = [(); 3].map(|()| trace.clone());
    let work = async move {
        task::spawn(async move { time::sleep(millis(20)).await.map(|()| sleeper.add("slept")) });
        task::spawn(async move { receiver.recv().await.map(|_| listener.add("received")) });
        task::spawn_background(endless(background.on_drop("dropped")));
    };
    block_on_driver(driver, work).unwrap();
    assert_eq!(trace.take(), ["slept", "dropped"]);
}

fn block_on_passes_a_panic_on_and_does_not_nest(driver: Driver) {
    let nested = block_on_driver(driver, async move { kind(block_on_driver(driver, async {})) });
    assert_eq!(nested.unwrap(), ErrorKind::Deadlock);
    let failing = async { fail() };
    assert!(panic::catch_unwind(|| block_on_driver(driver, failing)).is_err());
}

fn tokio_channel_wakes_a_task_from_another_thread(driver: Driver) {
    run(driver, async |_| {
        let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
        thread::spawn(move || (0..1000).try_for_each(|n| sender.blocking_send(n)));
        for n in 0..1000 {
            assert_eq!(receiver.recv().await, Some(n));
        }
        Ok(())
    });
}
