//! Timeouts and cancellation lose nothing, and hit only those who are late.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::panic::{RefUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::mpsc;
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::{Duration, Instant};

use anser::time::{self, timeout};
use anser::{Conn, Driver, Either, select, task};

use super::support::*;

on_both_drivers!(
    receives_that_time_out_lose_no_byte,
    deadline_fails_a_receive_and_the_connection_goes_on,
    silent_client_that_times_out_sees_the_end_at_once,
    blocked_core_times_out_no_punctual_client,
    idle_time_starts_when_the_last_byte_has_left,
    peer_that_stops_reading_is_reset,
    slow_reader_is_not_taken_for_a_stalled_one,
    closed_connection_is_freed_although_its_peer_stays,
    second_receive_on_one_connection_is_refused,
    handler_learns_that_its_peer_has_gone,
    waits_given_up_on_another_thread_are_withdrawn,
);

fn receives_that_time_out_lose_no_byte(driver: Driver) {
    let handler = async |conn: Conn| {
        let (mut reported, mut timeouts) = (0, 0);
        loop {
            match timeout(millis(1), conn.recv()).await {
                Ok(Ok(0)) => break,
                Ok(count) => reported += count.unwrap(),
                Err(_) => timeouts += 1,
            }
            // This loses to the first branch even when its bytes are there.
            let _ = select(task::yield_now(), conn.closed()).await;
        }
        assert!(timeouts > 0 && reported == conn.input().len());
        conn.write(conn.take_input());
    };
    let server = server(driver).serve(handler).start().unwrap();
    let mut client = connect(server.local_addr());
    for (n, chunk) in noise(4, 3000).chunks(10).enumerate() {
        thread::sleep(Duration::from_micros(if n % 100 == 50 { 200_000 } else { n as u64 * 7 }));
        client.write_all(chunk).unwrap();
    }
    client.shutdown(Shutdown::Write).unwrap();
    assert!(read_to_end(&client) == noise(4, 3000));
}

fn deadline_fails_a_receive_and_the_connection_goes_on(driver: Driver) {
    let handler = async |conn: Conn| {
        let deadline = time::now() + millis(50);
        conn.set_deadline(Some(deadline));
        assert_eq!(conn.recv().await.unwrap_err().kind(), ErrorKind::TimedOut);
        assert!(time::now() >= deadline);
        conn.set_deadline(None);
        conn.write("late");
        echo(conn).await
    };
    let server = server(driver).serve(handler).start().unwrap();
    let client = connect(server.local_addr());
    expect(&client, b"late");
    round_trip(&client, b"but alive");
}

fn silent_client_that_times_out_sees_the_end_at_once(driver: Driver) {
    let server = server(driver).idle_timeout(Some(millis(100))).serve(echo).start().unwrap();
    // The end must not wait for the two seconds of lingering. A loaded machine gets more tries.
    eventually("the end comes with the timeout", || {
        let start = Instant::now();
        assert_eq!(read_to_end(&connect(server.local_addr())), b"");
        assert!(start.elapsed() >= millis(100));
        start.elapsed() < millis(1500)
    });
}

fn blocked_core_times_out_no_punctual_client(driver: Driver) {
    // A loaded machine may be too slow for the clients to be punctual, and gets longer to try.
    let mut idle_timeout = millis(1500);
    while !blocks_with_punctual_clients(driver, idle_timeout) {
        idle_timeout *= 2;
        assert!(idle_timeout < PATIENCE, "the clients were never punctual");
    }
}

/// Checks that they are served after the block; false if they were late, and prove nothing.
fn blocks_with_punctual_clients(driver: Driver, idle_timeout: Duration) -> bool {
    let (release, released) = mpsc::sync_channel::<()>(0);
    let released = std::sync::Mutex::new(released);
    let blocker = move |_: Conn| {
        released.lock().unwrap().iter().take(2).count();
        async {}
    };
    let server = server(driver).suggest_limits(|limits| limits.idle_timeout = Some(idle_timeout));
    let server = server.serve(echo).listen("127.0.0.1:0").serve(blocker).start().unwrap();
    let start = Instant::now();
    let clients = (0..CROWD_SIZE).map(|_| connect(server.local_addr()));
    let clients: Vec<_> = clients.inspect(|client| round_trip(client, b"a")).collect();
    let _blocker = crate::support::connect(server.local_addrs()[1]);
    release.send(()).unwrap();
    let punctual = start.elapsed() < idle_timeout;
    if punctual {
        clients.iter().for_each(|mut client| client.write_all(b"on time").unwrap());
        thread::sleep(idle_timeout + millis(100));
    }
    release.send(()).unwrap();
    if punctual {
        clients.iter().for_each(|client| expect(client, b"on time"));
    }
    punctual
}

/// On a loaded machine a client that means to be slow can stall for real. So a `test` that fails
/// runs again with all its times stretched alike, where a server that is wrong fails just the same.
fn at_a_pace_the_machine_can_keep(test: impl Fn(u32) + RefUnwindSafe) {
    if ![1, 4].into_iter().any(|slowness| catch_unwind(|| test(slowness)).is_ok()) {
        test(16);
    }
}

fn idle_time_starts_when_the_last_byte_has_left(driver: Driver) {
    at_a_pace_the_machine_can_keep(|slowness| {
        let handler = async |conn: Conn| {
            conn.write(noise(5, 1 << 20));
            echo(conn).await
        };
        let server = server(driver)
            .idle_timeout(Some(millis(1000) * slowness))
            .serve(handler)
            .start()
            .unwrap();
        let client = connect(server.local_addr());
        for chunk in noise(5, 1 << 20).chunks(32 << 10) {
            thread::sleep(millis(50) * slowness);
            expect(&client, chunk);
        }
        round_trip(&client, b"kept");
    });
}

async fn flood(conn: Conn, stall_timeout: Duration, report: mpsc::Sender<io::Result<usize>>) {
    conn.set_stall_timeout(stall_timeout);
    (0..16).for_each(|n| conn.write(noise(n, 1 << 20)));
    report.send(conn.flush().await).unwrap();
}

fn peer_that_stops_reading_is_reset(driver: Driver) {
    let (report, reports) = mpsc::channel();
    let server = server(driver).serve(move |conn| flood(conn, millis(200), report.clone()));
    let server = server.start().unwrap();
    let mut client = connect(server.local_addr());
    assert_eq!(reports.recv_timeout(PATIENCE).unwrap().unwrap_err().kind(), ErrorKind::TimedOut);
    assert_eq!(client.read_to_end(&mut Vec::new()).unwrap_err().kind(), ErrorKind::ConnectionReset);
}

fn slow_reader_is_not_taken_for_a_stalled_one(driver: Driver) {
    at_a_pace_the_machine_can_keep(|slowness| {
        let (report, reports) = mpsc::channel();
        let server =
            server(driver).serve(move |conn| flood(conn, millis(1200) * slowness, report.clone()));
        let server = server.start().unwrap();
        let client = connect(server.local_addr());
        // Too little for the kernel to report room, for longer than the timeout.
        for chunk in noise(0, 1 << 20).chunks(32 << 10) {
            thread::sleep(millis(65) * slowness);
            expect(&client, chunk);
        }
        assert_eq!(read_to_end(&client).len(), 15 << 20);
        assert_eq!(reports.recv_timeout(PATIENCE).unwrap().unwrap(), 16 << 20);
    });
}

fn closed_connection_is_freed_although_its_peer_stays(driver: Driver) {
    let handler = async |conn: Conn| conn.write("bye");
    let server = server(driver).max_connections(1).serve(handler).start().unwrap();
    let stays = connect(server.local_addr());
    assert_eq!(read_to_end(&stays), b"bye");
    assert_eq!(read_to_end(&connect(server.local_addr())), b"bye");
}

fn second_receive_on_one_connection_is_refused(driver: Driver) {
    let handler = async |conn: Conn| {
        if let Either::Second(Err(error)) = select(conn.recv(), conn.recv()).await {
            conn.write(format!("{:?}", error.kind()));
        }
        echo(conn).await
    };
    let server = server(driver).serve(handler).start().unwrap();
    let client = connect(server.local_addr());
    expect(&client, b"ResourceBusy");
    round_trip(&client, b"and the first was withdrawn");
}

fn handler_learns_that_its_peer_has_gone(driver: Driver) {
    let handler = async |conn: Conn| conn.closed().await.map(|()| conn.write(conn.take_input()));
    let server = server(driver).serve(handler).start().unwrap();
    let mut client = connect(server.local_addr());
    client.write_all(b"kept meanwhile").unwrap();
    assert!(is_silent(&client));
    client.shutdown(Shutdown::Write).unwrap();
    assert_eq!(read_to_end(&client), b"kept meanwhile");
}

fn waits_given_up_on_another_thread_are_withdrawn(driver: Driver) {
    fn poll<F: Future + Unpin>(future: &mut F) -> Poll<F::Output> {
        Pin::new(future).poll(&mut Context::from_waker(Waker::noop()))
    }

    let work = async {
        let [mut dropped, mut polled] = [(); 2].map(|()| time::sleep(PATIENCE * 10).into_future());
        assert!(poll(&mut dropped).is_pending() && poll(&mut polled).is_pending());
        thread::spawn(move || {
            // Time for the loop to fall asleep.
            thread::sleep(millis(50));
            drop(dropped);
            matches!(poll(&mut polled), Poll::Ready(Err(_)))
        })
    };
    // `block_on` returns only once nothing waits on its loop.
    let runs = thread::spawn(move || anser::block_on_driver(driver, work).unwrap());
    eventually("the loop is quiescent", || runs.is_finished());
    assert!(runs.join().unwrap().join().unwrap());
}
