//! Running code on other cores.

use std::io::{self, ErrorKind};

use anser::sync::{self, on_all_cores, on_core, spawn_on_core};
use anser::{Driver, Local, task, time, worker};

use super::*;
use crate::support::millis;

on_all_drivers!(
    calls_reach_their_core_and_bring_the_answer,
    loop_without_a_server_can_call_itself,
    cores_that_call_each_other_through_full_queues_finish,
    calls_that_call_back_finish,
    panic_in_a_call_is_its_error_and_harms_no_other,
    stopped_core_fails_calls_at_every_stage,
    drain_finishes_calls_whose_callers_have_gone,
    cancelled_caller_returns_while_its_call_goes_on,
);

/// A server whose workers each keep a count.
async fn counters(host: Host, count: usize) -> io::Result<(Running, Local<usize>)> {
    let counter = Local::new();
    Ok((host.start(workers(count).state(counter, async |_| Ok(0))).await?, counter))
}

async fn calls_reach_their_core_and_bring_the_answer(host: Host) -> io::Result<()> {
    let server = host.start(workers(3)).await?;
    let cores = server.cores();
    assert_eq!(cores.on_core(2, || worker().index).await?, 2);
    assert_eq!(kind(cores.on_core(3, || ()).await), ErrorKind::InvalidInput);
    let from_a_worker = cores.spawn_on_core(1, async || {
        let not_send = Rc::new(worker().index);
        io::Result::Ok((on_all_cores(|| worker().index).await?, *not_send))
    });
    assert_eq!(from_a_worker.await??, (vec![0, 1, 2], 1));
    Ok(())
}

async fn loop_without_a_server_can_call_itself(_: Host) -> io::Result<()> {
    assert_eq!(on_all_cores(|| 7).await?, [7]);
    assert_eq!(spawn_on_core(0, async || Cores::current().unwrap().count()).await?, 1);
    assert_eq!(kind(on_core(1, || ()).await), ErrorKind::InvalidInput);
    Ok(())
}

async fn cores_that_call_each_other_through_full_queues_finish(host: Host) -> io::Result<()> {
    const CALLS: usize = 2500;
    let (server, counter) = counters(host, 2).await?;
    // No core answers before it has made all its calls, which are more than a queue holds.
    let flood = |core: usize| {
        server.cores().spawn_on_core(core, async move || {
            let call = |_| task::spawn(on_core(1 - core, move || counter.with(|n| *n += 1)));
            for call in Vec::from_iter((0..CALLS).map(call)) {
                call.await.unwrap().unwrap();
            }
        })
    };
    let (first, second) = anser::join(flood(0), flood(1)).await;
    first.and(second)?;
    assert_eq!(server.cores().on_all_cores(move || *counter.share()).await?, [CALLS; 2]);
    Ok(())
}

async fn calls_that_call_back_finish(host: Host) -> io::Result<()> {
    fn rally(strokes: usize) -> anser::Polled<sync::Call<usize>> {
        spawn_on_core(1 - worker().index, async move || match strokes {
            0 => 0,
            _ => 1 + rally(strokes - 1).await.unwrap(),
        })
    }
    let server = host.start(workers(2)).await?;
    let serve = |core: usize| server.cores().spawn_on_core(core % 2, || rally(2));
    for call in Vec::from_iter((0..300).map(serve)) {
        assert_eq!(call.await??, 2);
    }
    Ok(())
}

async fn panic_in_a_call_is_its_error_and_harms_no_other(host: Host) -> io::Result<()> {
    let (server, counter) = counters(host, 2).await?;
    let cores = server.cores();
    let broadcast = cores.on_all_cores(move || {
        counter.with(|n| if worker().index == 0 { fail() } else { *n += 1 });
    });
    for outcome in [
        cores.on_core(0, fail).await,
        cores.spawn_on_core(0, async || time::sleep(millis(1)).await.map_or((), |()| fail())).await,
        cores.spawn_on_core(0, || -> future::Ready<()> { panic::resume_unwind(Box::new(0)) }).await,
        broadcast.await.map(drop),
    ] {
        assert_eq!(outcome.unwrap_err().to_string(), "the job panicked");
    }
    assert_eq!(cores.on_all_cores(move || *counter.share()).await?, [0, 1]);
    Ok(())
}

async fn stopped_core_fails_calls_at_every_stage(host: Host) -> io::Result<()> {
    let server = host.start(workers(1)).await?;
    let cores = server.cores();
    let running = cores.spawn_on_core(0, || time::sleep(FOREVER));
    let racing = Vec::from_iter((0..1500).map(|_| task::spawn(cores.on_core(0, || ()))));
    host.dawdle().await;
    server.stop();
    for call in racing {
        assert!(call.await?.err().is_none_or(|error| error.kind() == ErrorKind::BrokenPipe));
    }
    assert_eq!(kind(running.await), ErrorKind::BrokenPipe);
    server.join().await?;
    assert_eq!(cores.on_core(0, || ()).await.unwrap_err().to_string(), "the worker has stopped");
    Ok(())
}

async fn drain_finishes_calls_whose_callers_have_gone(host: Host) -> io::Result<()> {
    let server = host.start(workers(2)).await?;
    let (report, reported) = sync::shared_oneshot();
    let slow = async || time::sleep(millis(20)).await.map(|()| report.send(worker().index));
    let caller = async || drop(spawn_on_core(1, slow));
    server.cores().spawn_on_core(0, caller).await?;
    server.drain();
    server.join().await?;
    assert_eq!(reported.try_recv(), Ok(1));
    Ok(())
}

async fn cancelled_caller_returns_while_its_call_goes_on(host: Host) -> io::Result<()> {
    let server = host.start(workers(1)).await?;
    let ((go, may_go), (report, reported)) = (sync::shared_oneshot(), sync::shared_oneshot());
    let work = async move || may_go.recv().await.map(|n| report.send(n));
    let caller = task::spawn(server.cores().spawn_on_core(0, work));
    host.dawdle().await;
    caller.cancel();
    assert!(is_cancelled(caller.await?));
    go.send(7)?;
    assert_eq!(reported.recv().await?, 7);
    Ok(())
}

on_both_drivers!(ordinary_thread_calls_through_the_handle);

fn ordinary_thread_calls_through_the_handle(driver: Driver) {
    let server = workers(2).driver(driver).start().unwrap();
    let indices = sync::block(server.cores().on_all_cores(|| worker().index));
    assert_eq!(indices.flatten().unwrap(), [0, 1]);
    assert_eq!(kind(sync::block(on_core(0, || ())).flatten()), ErrorKind::Unsupported);
}
