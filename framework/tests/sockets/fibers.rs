//! Blocking-style code on stacks of its own.

#![allow(unsafe_code)]

use std::future::pending;
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::mpsc;
use std::{hint, mem, thread};

use anser::coroutine::{Coroutine, Step};
use anser::fiber::{self, Fiber, Run, Stacks};
use anser::{Conn, Driver, block_on, join, task, time};

use super::support::*;

on_both_drivers!(
    json_is_read_from_a_socket_while_others_are_served,
    large_write_waits_for_a_slow_reader,
    dropped_fiber_ends_its_body_and_loses_no_byte,
);

fn on_fiber<T>(body: impl FnOnce(&Fiber<'_>) -> io::Result<T> + 'static) -> Run<T> {
    // SAFETY: No body in this file waits with a reference from or in a thread-local.
    unsafe { fiber::run(body) }
}

fn on_the_one<T>(body: fn(&Fiber<'_>) -> io::Result<T>) -> Run<T> {
    static ONE: Stacks = Stacks::new(256 << 10, 1);
    // SAFETY: As in `on_fiber`.
    unsafe { ONE.run(body) }
}

fn json_is_read_from_a_socket_while_others_are_served(driver: Driver) {
    let handler = |conn: Conn| {
        on_fiber(move |fiber| {
            let numbers: Vec<u64> = serde_json::from_reader(fiber.stream(conn))?;
            Ok(serde_json::to_writer(fiber.stream(conn), &numbers.iter().sum::<u64>())?)
        })
    };
    let server = server(driver).serve(handler).start().unwrap();
    let mut clients = [(); 2].map(|()| connect(server.local_addr()));
    clients.iter_mut().for_each(|client| client.write_all(b"[1, 2").unwrap());
    for mut client in clients.into_iter().rev() {
        client.write_all(b"0, 300]").unwrap();
        client.shutdown(Shutdown::Write).unwrap();
        assert_eq!(read_to_end(&client), b"321");
    }
}

fn large_write_waits_for_a_slow_reader(driver: Driver) {
    let handler = |conn: Conn| {
        on_fiber(move |fiber| {
            for n in 0..16 {
                fiber.stream(conn).write_all(noise(n, 1 << 20))?;
                assert!(conn.queued() <= 256 << 10);
            }
            Ok(())
        })
    };
    let server = server(driver).serve(handler).start().unwrap();
    let client = connect(server.local_addr());
    thread::sleep(millis(100));
    (0..16).for_each(|n| expect(&client, noise(n, 1 << 20)));
}

fn dropped_fiber_ends_its_body_and_loses_no_byte(driver: Driver) {
    let handler = async |conn: Conn| {
        let reading = on_fiber(move |fiber| {
            let mut writer = BufWriter::new(fiber.stream(conn));
            writer.write_all(b"dropped")?;
            fiber.stream(conn).read_exact(&mut [0])
        });
        assert!(time::timeout(millis(20), reading).await.is_err());
        echo(conn).await
    };
    let server = server(driver).serve(handler).start().unwrap();
    let client = connect(server.local_addr());
    expect(&client, b"dropped");
    round_trip(&client, b"later");
}

fn wait_for_ever(fiber: &Fiber<'_>) -> io::Result<()> {
    fiber.wait(pending())
}

/// Drops a fiber at its first wait, and returns whether what it owned was dropped too.
fn is_cleaned_up(body: fn(&Fiber<'_>) -> io::Result<()>) -> bool {
    let owned = Rc::new(());
    let witness = Rc::downgrade(&owned);
    let run = on_fiber(move |fiber| {
        let _owned = owned;
        body(fiber)
    });
    assert!(block_on(time::timeout(millis(1), run)).unwrap().is_err());
    witness.upgrade().is_none()
}

#[test]
fn dropped_fiber_that_ignores_errors_is_unwound_through_waiting_destructors() {
    struct WaitsWhenDropped<'a>(&'a Fiber<'a>);

    impl Drop for WaitsWhenDropped<'_> {
        fn drop(&mut self) {
            assert!(wait_for_ever(self.0).is_err());
        }
    }

    assert!(is_cleaned_up(|fiber| {
        let _guard = WaitsWhenDropped(fiber);
        loop {
            let _ = wait_for_ever(fiber);
        }
    }));
}

#[test]
fn dropped_fiber_that_also_catches_the_unwinding_is_left_standing() {
    // Alone, where the leak that it is about disturbs no other test.
    alone(|| {
        assert!(!is_cleaned_up(|fiber| {
            loop {
                let _ = catch_unwind(AssertUnwindSafe(|| wait_for_ever(fiber)));
            }
        }));
    });
}

/// A scoped thread borrows from a fiber's stack, the fiber is forgotten or dropped at a wait
/// inside the scope, another fiber fills a stack, and only then does the thread read.
#[test]
fn stack_that_a_scoped_thread_borrows_is_not_reused() {
    alone(|| {
        for get_rid_of in [mem::forget, drop] {
            let ((go, going), (report, reports)) = (mpsc::channel::<()>(), mpsc::channel());
            let mut lender = on_fiber(move |fiber| {
                let lent = &hint::black_box([7_u8; 4096]);
                thread::scope(|scope| {
                    scope.spawn(move || {
                        going.recv().unwrap();
                        report.send(*hint::black_box(lent)).unwrap();
                    });
                    loop {
                        let _ = catch_unwind(AssertUnwindSafe(|| wait_for_ever(fiber)));
                    }
                })
            });
            assert!(matches!(lender.start(&mut ()), Step::<_, io::Result<()>>::Yield(_)));
            get_rid_of(lender);
            block_on(on_fiber(|_| Ok(hint::black_box(&[9_u8; 1 << 16].map(|n| n + 1))[0])))
                .unwrap()
                .unwrap();
            go.send(()).unwrap();
            assert_eq!(reports.recv_timeout(PATIENCE).unwrap(), [7; 4096]);
        }
    });
}

#[test]
fn fiber_past_the_limit_is_refused_and_a_stack_is_reused_even_after_a_panic() {
    let locate = || {
        on_the_one(|fiber| {
            let local = 0;
            fiber.wait(task::yield_now())?;
            Ok(hint::black_box(&raw const local).addr())
        })
    };
    block_on(async move {
        let (first, second) = join(locate(), locate()).await;
        assert_eq!(second.unwrap_err().kind(), ErrorKind::QuotaExceeded);
        assert!(task::spawn(on_the_one::<()>(|_| panic!("on purpose"))).await.is_err());
        assert_eq!(locate().await.unwrap(), first.unwrap());
    })
    .unwrap();
}

#[test]
fn fiber_waits_for_a_fiber() {
    let inner = || on_fiber(|fiber| fiber.wait(time::sleep(millis(1))).map(|()| 7));
    assert_eq!(block_on(on_fiber(move |fiber| fiber.wait(inner()))).unwrap().unwrap(), 7);
}
