//! The simulator itself: it replays exactly, and fails what should fail.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{future, mem, panic, thread};

use anser::sim::{self, Simulation};
use anser::{Conn, Lease, Local, Pooled, join3, net, select, task, time};

use crate::moving::hopping_echo;
use crate::support::{converse, crowd, echo, reliable, round_trip, server};

#[track_caller]
fn assert_fails(
    simulation: Simulation,
    reason: &str,
    test: impl AsyncFnOnce() -> io::Result<()> + Send + 'static,
) {
    let failed = simulation.try_seed(7, test).expect_err("the run should fail");
    assert!(failed.reason.contains(reason), "{failed}");
}

/// Has `handler` serve one connection, and waits until the client sees its end.
async fn visit(handler: impl AsyncFn(Conn) + Copy + Send + Sync + 'static) -> io::Result<()> {
    let server = server().serve(move |conn| async move { handler(conn).await });
    let conn = net::connect(sim::start(server).await?.local_addr()).await?;
    conn.closed().await
}

#[test]
fn seed_replays_exactly_and_no_other_seed_does() {
    let run = |seed| {
        let test = async || {
            crowd(&sim::start(hopping_echo()).await?, converse).await;
            Ok(())
        };
        Simulation::new().try_seed(seed, test).unwrap()
    };
    let first: Vec<_> = (0..50).map(run).collect();
    // Ids carry the number of their core, and from within a loop the cores get other numbers.
    let again = anser::block_on(async move { (0..50).map(run).collect::<Vec<_>>() }).unwrap();
    assert_eq!(first, again);
    assert_eq!(first.iter().map(|report| report.trace).collect::<HashSet<_>>().len(), 50);
}

#[test]
fn sweep_finds_a_handler_that_assumes_whole_messages_and_names_the_seed() {
    async fn naive(conn: Conn) -> io::Result<()> {
        conn.recv().await?;
        conn.write(conn.take_input());
        Ok(())
    }
    async fn test() -> io::Result<()> {
        let server = sim::start(server().serve(naive)).await?;
        round_trip(*net::connect(server.local_addr()).await?, b"hello").await
    }
    let failed = (0..100).find_map(|seed| reliable(1).try_seed(seed, test).err()).unwrap();
    let panic = panic::catch_unwind(|| reliable(100).run(test)).unwrap_err();
    let text = panic.downcast_ref::<String>().unwrap();
    assert!(text.contains(&format!("ANSER_SIM_SEED={},", failed.seed)), "{text}");
}

#[test]
fn deadlock_fails_and_shows_who_waits() {
    let listing = "the test has tasks: 2, open sockets: 1, receives: 1";
    assert_fails(reliable(1), listing, async || {
        let server = sim::start(server().serve(echo)).await?;
        net::connect(server.local_addr()).await?.recv().await.map(drop)
    });
}

#[test]
fn endless_run_fails_at_its_limit() {
    assert_fails(reliable(1).steps_max(1000), "not ended after 1000 steps", async || {
        loop {
            task::yield_now().await?;
        }
    });
    assert_fails(reliable(1), "not ended after 86400s", async || {
        loop {
            time::sleep(Duration::from_hours(1)).await?;
        }
    });
}

#[test]
fn handlers_panic_fails_unless_it_is_allowed() {
    let test = async || visit(async |_| panic!("no luck")).await;
    assert_fails(reliable(1), "no luck", test);
    reliable(10).allow_panics().without(sim::Faults::all()).run(async move || {
        test().await.or_else(|error| match error.kind() {
            ErrorKind::ConnectionReset => Ok(()),
            _ => Err(error),
        })
    });
}

#[test]
fn tests_own_panic_or_error_always_fails() {
    assert_fails(reliable(1).allow_panics(), "unheard", async || {
        task::spawn(async { panic!("unheard") });
        Ok(())
    });
    assert_fails(reliable(1), "the test failed: no luck", async || {
        Err(io::Error::other("no luck"))
    });
}

#[test]
fn leaked_memory_is_found() {
    assert_fails(reliable(1), "leaked buffers: 1, frames: 1", async || {
        visit(async |_| mem::forget(Pooled::new(Lease::from(&b"lost"[..])))).await
    });
}

#[test]
fn leaked_waits_and_slots_are_found() {
    let leaks =
        "leaked task slots: 1, socket slots: 1, timers: 1, operations: 1, waits in flight: 2";
    assert_fails(reliable(1), leaks, async || {
        let server = server().drain_timeout(Duration::ZERO).serve(async |conn: Conn| {
            let mut sleep = time::sleep(Duration::from_hours(1)).into_future();
            let mut turn = task::yield_now().into_future();
            select(select(&mut sleep, &mut turn), future::ready(())).await;
            mem::forget((sleep, turn, conn.detach(), task::spawn(async {})));
            conn.close();
        });
        net::connect(sim::start(server).await?.local_addr()).await?.closed().await
    });
}

#[test]
fn handler_that_outlives_its_client_is_found() {
    assert_fails(reliable(1), "is still open", async || {
        visit(async |conn| {
            conn.shutdown();
            future::pending().await
        })
        .await
    });
}

#[test]
fn server_that_cannot_start_says_why() {
    Simulation::new().seeds(20).run(async || {
        let broken = server().workers(3).serve(echo).state(Local::new(), async |worker| {
            if worker.index == 1 { Err(io::Error::other("no database")) } else { Ok(()) }
        });
        assert!(sim::start(broken).await.unwrap_err().to_string().contains("no database"));
        sim::start(server().serve(echo)).await?;
        let second = sim::start(server().serve(echo)).await;
        assert_eq!(second.unwrap_err().kind(), ErrorKind::AddrInUse);
        Ok(())
    });
}

#[test]
fn jobs_run_on_the_one_thread_in_an_order_from_the_seed() {
    let order = |seed| {
        let order = Arc::new(Mutex::new(Vec::new()));
        let shared = order.clone();
        let test = async move || {
            let job = |number| {
                let order = shared.clone();
                task::spawn_blocking(move || {
                    order.lock().unwrap().push(number);
                    thread::current().id()
                })
            };
            let threads = join3(job(0), job(1), job(2)).await;
            assert_eq!([threads.0?, threads.1?, threads.2?], [thread::current().id(); 3]);
            Ok(())
        };
        Simulation::new().try_seed(seed, test).unwrap();
        mem::take(&mut *order.lock().unwrap())
    };
    assert_eq!(order(0), order(0));
    assert_eq!((0..60).map(order).collect::<HashSet<Vec<u8>>>().len(), 6);
}

#[test]
fn calendar_follows_the_virtual_clock() {
    Simulation::new().seeds(5).run(async || {
        time::sleep(Duration::from_hours(1)).await?;
        assert_eq!(time::unix_time().as_secs(), 1_893_456_000 + 3600);
        Ok(())
    });
}
