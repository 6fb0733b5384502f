//! Notifications, semaphores, parking and intervals.

use std::io;

use anser::sync::{Notify, Semaphore};
use anser::time::{self, interval};
use anser::{Either, select, task};
use futures_util::stream::{FuturesUnordered, StreamExt};

use super::*;
use crate::support::millis;

on_all_drivers!(
    one_notification_is_kept_and_no_more,
    notification_that_is_not_taken_goes_to_the_next,
    notify_all_reaches_waits_that_have_not_begun,
    large_request_is_not_overtaken_until_it_is_given_up,
    shared_semaphore_bounds_work_on_all_cores,
    park_returns_once_for_any_number_of_unparks,
    unpark_from_another_thread_reaches_a_park_in_a_combinator,
    waits_for_signals_can_be_cancelled,
    interval_keeps_a_tick_that_was_given_up_and_skips_missed_ones,
    interval_ticks_beside_a_branch_that_is_always_ready,
);

async fn one_notification_is_kept_and_no_more(_: Host) -> io::Result<()> {
    let notify = Notify::new();
    let given_up = waiting(notify.notified()).await;
    (0..3).for_each(|_| notify.notify_one());
    drop(given_up);
    notify.notified().await?;
    waiting(notify.notified()).await;
    Ok(())
}

async fn notification_that_is_not_taken_goes_to_the_next(_: Host) -> io::Result<()> {
    let notify = Notify::new();
    let first = waiting(notify.notified()).await;
    let [second, third] = [(); 2].map(|()| task::spawn(notify.notified()));
    settle().await;
    notify.notify_one();
    drop(first);
    second.await??;
    assert!(!third.is_finished());
    third.abort();
    Ok(())
}

async fn notify_all_reaches_waits_that_have_not_begun(_: Host) -> io::Result<()> {
    let notify = Notify::shared();
    let (begun, given_up) = (waiting(notify.notified()).await, waiting(notify.notified()).await);
    let not_begun = notify.notified();
    notify.notify_all();
    drop(given_up);
    begun.await?;
    not_begun.await?;
    waiting(notify.notified()).await;
    Ok(())
}

async fn large_request_is_not_overtaken_until_it_is_given_up(_: Host) -> io::Result<()> {
    let semaphore = Semaphore::new(3);
    let held = semaphore.acquire(2).await?;
    let large = waiting(semaphore.acquire(3)).await;
    let small = task::spawn(semaphore.acquire(1));
    settle().await;
    assert!(!small.is_finished() && semaphore.try_acquire(1).is_none());
    drop(large);
    small.await??.forget();
    drop(held);
    assert_eq!(semaphore.available(), 2);
    Ok(())
}

async fn shared_semaphore_bounds_work_on_all_cores(host: Host) -> io::Result<()> {
    let server = host.start(workers(3)).await?;
    // The second counts how many are inside.
    let (semaphore, witness) = (Semaphore::shared(2), Semaphore::shared(2));
    let work = |core: usize| {
        let (semaphore, witness) = (semaphore.clone(), witness.clone());
        server.cores().spawn_on_core(core % 3, async move || {
            for _ in 0..20 {
                drop(select(host.dawdle(), semaphore.acquire(2)).await);
                let _permit = semaphore.acquire(1).await.unwrap();
                let _inside = witness.try_acquire(1).expect("at most two are inside");
                host.dawdle().await;
            }
        })
    };
    for call in Vec::from_iter((0..6).map(work)) {
        call.await?;
    }
    assert_eq!(semaphore.available(), 2);
    Ok(())
}

async fn park_returns_once_for_any_number_of_unparks(_: Host) -> io::Result<()> {
    let parker = task::spawn(async { task::park().await.and(task::park().await) });
    (0..3).for_each(|_| parker.id().unpark());
    settle().await;
    assert!(!parker.is_finished());
    let id = parker.id();
    id.unpark();
    parker.await??;
    id.unpark();
    Ok(())
}

async fn unpark_from_another_thread_reaches_a_park_in_a_combinator(_: Host) -> io::Result<()> {
    let id = task::current();
    let mut parks: FuturesUnordered<_> = (0..3).map(|_| task::park().into_future()).collect();
    for left in (0..3).rev() {
        drop(task::spawn_blocking(move || id.unpark()));
        parks.next().await.unwrap()?;
        assert_eq!(parks.len(), left);
    }
    Ok(())
}

async fn waits_for_signals_can_be_cancelled(_: Host) -> io::Result<()> {
    let (notify, semaphore) = (Notify::new(), Semaphore::new(0));
    let all = anser::join4(
        notify.notified(),
        semaphore.acquire(1),
        task::park(),
        interval(FOREVER).tick(),
    );
    let all = task::spawn(all);
    settle().await;
    all.cancel();
    let (notified, acquired, parked, ticked) = all.await?;
    assert!(is_cancelled(notified) && is_cancelled(acquired));
    assert!(is_cancelled(parked) && is_cancelled(ticked));
    Ok(())
}

async fn interval_keeps_a_tick_that_was_given_up_and_skips_missed_ones(_: Host) -> io::Result<()> {
    let before = time::now();
    let ticks = interval(millis(10));
    let after = time::now();
    select(async {}, ticks.tick()).await;
    time::sleep(millis(35)).await?;
    let first = ticks.tick().await?;
    assert!((before + millis(10)..=after + millis(10)).contains(&first));
    let second = ticks.tick().await?;
    assert!(second - first >= millis(30) && second <= time::now());
    assert_eq!((second - first).as_nanos() % 10_000_000, 0, "it has drifted");
    Ok(())
}

async fn interval_ticks_beside_a_branch_that_is_always_ready(_: Host) -> io::Result<()> {
    let (ticks, semaphore) = (interval(Duration::ZERO), Semaphore::new(1));
    let mut times = Vec::new();
    while times.len() < 3 {
        if let Either::First(time) = select(ticks.tick(), semaphore.acquire(1)).await {
            times.push(time?);
        }
    }
    assert!(times.is_sorted_by(|earlier, later| *later - *earlier >= millis(1)));
    Ok(())
}
