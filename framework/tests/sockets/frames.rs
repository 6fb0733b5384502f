//! `#[coro]` handlers: their size, their combinators, and their moves between cores.

use std::io::{self, ErrorKind, Write};
use std::net::Shutdown;
use std::sync::Mutex;
use std::{future, thread};

use anser::time::{self, timeout};
use anser::{Conn, Driver, Either3, boxed, coro, join, select3, task, until_drain, worker};
use futures_util::stream::{FuturesUnordered, StreamExt};

use super::support::*;

on_both_drivers!(
    frame_joins_selects_and_times_out,
    frames_and_futures_await_each_other,
    frame_gets_cancellation_as_an_error_and_cleans_up,
    connection_changes_core_after_every_message,
    streams_that_change_core_at_every_receive_stay_whole,
    deadline_and_unconsumed_input_move_along,
    connection_stays_if_it_cannot_move,
    id_is_an_error_on_the_core_that_it_left,
);

#[coro]
async fn echo_frame(conn: Conn) -> io::Result<()> {
    while conn.recv().await? > 0 {
        conn.write(conn.take_input());
        conn.flush().await?;
    }
    Ok(())
}

#[test]
fn echo_frame_is_at_most_32_bytes() {
    fn size_of_frame<F>(_: fn(Conn) -> F) -> usize {
        size_of::<Option<F>>()
    }
    assert!(size_of_frame(echo_frame) <= 32, "{}", size_of_frame(echo_frame));
}

fn frame_joins_selects_and_times_out(driver: Driver) {
    #[coro]
    async fn handler(conn: Conn) -> io::Result<()> {
        let late = timeout(millis(5), conn.recv()).await.is_err();
        conn.write(if late { "late" } else { "early" });
        let (slept, received) = join(time::sleep(millis(5)), conn.recv()).await;
        slept?;
        conn.consume(received?);
        conn.write("joined");
        loop {
            match select3(until_drain(), conn.recv(), time::sleep(millis(1))).await {
                Either3::First(_) => break,
                Either3::Second(count) => conn.write(conn.take_input().slice(..count?)),
                Either3::Third(_) => {}
            }
        }
        conn.write("bye");
        Ok(())
    }
    let server = server(driver).serve_movable(handler).start().unwrap();
    let mut client = connect(server.local_addr());
    expect(&client, b"late");
    client.write_all(b"x").unwrap();
    expect(&client, b"joined");
    (0..20).for_each(|n| round_trip(&client, noise(n, 50)));
    server.drain();
    assert_eq!(read_to_end(&client), b"bye");
}

fn frames_and_futures_await_each_other(driver: Driver) {
    #[coro]
    async fn after(delay: u64) -> u64 {
        // A future inside a frame, which `FuturesUnordered` polls with a waker of its own.
        boxed(async move { time::sleep(millis(delay)).await.unwrap() }).await;
        task::yield_now().await.unwrap();
        delay
    }

    #[coro]
    async fn handler(conn: Conn) -> io::Result<()> {
        let all: FuturesUnordered<_> =
            [30, 1, 15].map(|n| after(n).into_future()).into_iter().collect();
        let sum = boxed(StreamExt::fold(all, 0, |sum, delay| future::ready(sum + delay))).await;
        let spawned = task::spawn(after(2)).await?;
        conn.write((sum + spawned).to_string());
        echo_frame(conn).await
    }
    let server = server(driver).serve(handler).start().unwrap();
    let client = connect(server.local_addr());
    expect(&client, b"48");
    round_trip(&client, b"nested");
}

fn frame_gets_cancellation_as_an_error_and_cleans_up(driver: Driver) {
    #[coro]
    async fn handler(conn: Conn) -> io::Result<()> {
        let me = task::current();
        task::spawn(async move { me.cancel() });
        let code = conn.recv().await.unwrap_err().raw_os_error();
        conn.write(if code == Some(libc::ECANCELED) { "cancelled" } else { "something else" });
        conn.flush().await?;
        echo_frame(conn).await
    }
    let server = server(driver).serve(handler).start().unwrap();
    let client = connect(server.local_addr());
    expect(&client, b"cancelled");
    round_trip(&client, b"cleaning up");
}

fn next_worker() -> usize {
    (worker().index + 1) % worker().count
}

fn connection_changes_core_after_every_message(driver: Driver) {
    #[coro]
    async fn handler(conn: Conn) -> io::Result<()> {
        let mut messages = 0_u8;
        while conn.recv().move_to(next_worker()).await? > 0 {
            messages += 1;
            conn.write([worker().index as u8, messages]);
            conn.write(conn.take_input());
        }
        Ok(())
    }
    let server = server(driver).workers(3).serve_movable(handler).start().unwrap();
    let mut client = connect(server.local_addr());
    client.write_all(b"first").unwrap();
    let mut header = [0; 7];
    io::Read::read_exact(&mut client, &mut header).unwrap();
    for count in 2..=200 {
        let message = noise(count, 100);
        client.write_all(message).unwrap();
        expect(&client, &[((usize::from(header[0]) + count - 1) % 3) as u8, count as u8]);
        expect(&client, message);
    }
}

fn streams_that_change_core_at_every_receive_stay_whole(driver: Driver) {
    #[coro]
    async fn handler(conn: Conn) -> io::Result<()> {
        let (mut moves, mut home) = (0, worker().index);
        while conn.recv().move_to(next_worker()).await? > 0 {
            moves += usize::from(std::mem::replace(&mut home, worker().index) != home);
            conn.write(conn.take_input());
        }
        conn.write(if moves >= 4 { "moved" } else { "stayed" });
        Ok(())
    }
    let server = server(driver).workers(2).serve_movable(handler).start().unwrap();
    let clients: Vec<_> = (0..4).map(|_| connect(server.local_addr())).collect();
    thread::scope(|scope| {
        for (lane, mut client) in clients.iter().enumerate() {
            let pieces = move || (0..200).map(move |n| noise(lane + n, 1 + n * n));
            scope.spawn(move || {
                pieces().for_each(|piece| client.write_all(piece).unwrap());
            });
            scope.spawn(move || {
                pieces().for_each(|piece| expect(client, piece));
                (0..5).for_each(|n| round_trip(client, noise(n, 10)));
                client.shutdown(Shutdown::Write).unwrap();
                assert_eq!(read_to_end(client), b"moved");
            });
        }
    });
}

fn deadline_and_unconsumed_input_move_along(driver: Driver) {
    #[coro]
    async fn handler(conn: Conn) -> io::Result<()> {
        conn.recv().await?;
        let target = next_worker();
        conn.set_deadline(Some(time::now() + millis(50)));
        let timed_out =
            conn.recv().move_to(target).await.unwrap_err().kind() == ErrorKind::TimedOut;
        conn.write(format!("{timed_out} {} ", worker().index == target));
        conn.write(conn.take_input());
        Ok(())
    }
    let server = server(driver).workers(2).serve_movable(handler).start().unwrap();
    let mut client = connect(server.local_addr());
    client.write_all(b"kept").unwrap();
    assert_eq!(read_to_end(&client), b"true true kept");
}

fn connection_stays_if_it_cannot_move(driver: Driver) {
    #[coro]
    async fn handler(conn: Conn) -> io::Result<()> {
        let home = worker().index;
        conn.recv().move_to(99).await?;
        conn.write(conn.take_input());
        timeout(PATIENCE, conn.recv().move_to(next_worker())).await??;
        conn.write(conn.take_input());
        let child = task::spawn(time::sleep(PATIENCE)).detach();
        conn.recv().move_to(next_worker()).await?;
        child.abort();
        conn.write(conn.take_input());
        conn.write(if worker().index == home { "stayed" } else { "moved" });
        Ok(())
    }
    let server = server(driver).workers(2).serve_movable(handler).start().unwrap();
    let client = connect(server.local_addr());
    for reason in ["no such worker", "inside a combinator", "a live child"] {
        round_trip(&client, reason.as_bytes());
    }
    assert_eq!(read_to_end(&client), b"stayed");
}

fn id_is_an_error_on_the_core_that_it_left(driver: Driver) {
    #[coro]
    async fn handler(conn: Conn, verdict: &'static Mutex<Option<ErrorKind>>) -> io::Result<()> {
        task::spawn_background(async move {
            while conn.flush().await.is_ok() {
                time::sleep(millis(1)).await.unwrap();
            }
            conn.write("from the old core");
            *verdict.lock().unwrap() = conn.recv().await.err().map(|error| error.kind());
        });
        conn.recv().move_to(next_worker()).await?;
        conn.write(conn.take_input());
        Ok(())
    }
    static VERDICTS: [Mutex<Option<ErrorKind>>; 2] = [const { Mutex::new(None) }; 2];
    let verdict = &VERDICTS[usize::from(driver == Driver::Uring)];
    let server = server(driver).workers(2).serve_movable(move |conn| handler(conn, verdict));
    let server = server.start().unwrap();
    let mut client = connect(server.local_addr());
    eventually("it has left", || *verdict.lock().unwrap() == Some(ErrorKind::NotConnected));
    client.write_all(b"only this").unwrap();
    assert_eq!(read_to_end(&client), b"only this");
}
