//! Bytes arrive whole, in order, and only where they belong.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::sync::mpsc;
use std::thread;

use anser::{Buffer, Bytes, Conn, Driver, join, task, time};

use super::support::*;

on_both_drivers!(
    sixty_four_mebibytes_reach_a_slow_reader,
    write_then_close_is_read_late_despite_unread_input,
    client_that_half_closes_gets_its_answer,
    server_that_half_closes_still_receives,
    resets_while_slots_are_reused_mix_up_no_bytes,
    every_kind_of_payload_keeps_its_place,
    unconsumed_input_stays_in_one_piece_under_a_lease,
    stale_id_never_reaches_the_slots_next_connection,
    abort_resets_the_peer,
    reset_is_an_error_and_not_an_end,
    one_task_receives_while_another_flushes,
    detached_connection_outlives_its_handler,
    handler_sees_both_addresses,
);

fn sixty_four_mebibytes_reach_a_slow_reader(driver: Driver) {
    let server = server(driver).serve(echo).start().unwrap();
    let client = connect(server.local_addr());
    thread::scope(|scope| {
        scope.spawn(|| (0..256).for_each(|n| (&client).write_all(noise(n, 256 << 10)).unwrap()));
        for n in 0..256 {
            thread::sleep(millis(if n % 64 == 0 { 100 } else { 1 }));
            expect(&client, noise(n, 256 << 10));
        }
    });
}

fn write_then_close_is_read_late_despite_unread_input(driver: Driver) {
    let handler = async |conn: Conn| (0..8).for_each(|n| conn.write(noise(n, 1 << 20)));
    let server = server(driver).serve(handler).start().unwrap();
    let mut client = connect(server.local_addr());
    for _ in 0..3 {
        client.write_all(noise(0, 1 << 20)).unwrap();
        thread::sleep(millis(100));
    }
    (0..8).for_each(|n| expect(&client, noise(n, 1 << 20)));
    assert_eq!(read_to_end(&client), b"");
}

fn client_that_half_closes_gets_its_answer(driver: Driver) {
    let handler = async |conn: Conn| {
        while conn.recv().await? > 0 {}
        time::sleep(millis(50)).await?;
        conn.write(conn.take_input());
        io::Result::Ok(())
    };
    let server = server(driver).serve(handler).start().unwrap();
    let mut client = connect(server.local_addr());
    client.write_all(noise(1, 300_000)).unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    assert!(read_to_end(&client) == noise(1, 300_000));
}

fn server_that_half_closes_still_receives(driver: Driver) {
    let (report, reports) = mpsc::channel();
    let handler = async |conn: Conn, report: mpsc::Sender<_>| {
        conn.write("last words");
        conn.shutdown();
        while conn.recv().await.unwrap() > 0 {}
        conn.write("too late");
        report.send((conn.input().to_vec(), conn.flush().await.unwrap_err().kind())).unwrap();
    };
    let server = server(driver).serve(move |conn| handler(conn, report.clone())).start().unwrap();
    let mut client = connect(server.local_addr());
    assert_eq!(read_to_end(&client), b"last words");
    client.write_all(b"reply").unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    assert_eq!(reports.recv_timeout(PATIENCE).unwrap(), (b"reply".to_vec(), ErrorKind::BrokenPipe));
}

fn resets_while_slots_are_reused_mix_up_no_bytes(driver: Driver) {
    let server = server(driver).serve(echo).start().unwrap();
    let address = server.local_addr();
    thread::scope(|scope| {
        for lane in 0..6 {
            scope.spawn(move || {
                let mut rng = fastrand::Rng::with_seed(lane as u64);
                for round in 0..80 {
                    let mut client = connect(address);
                    let message = noise(lane * 100 + round, rng.usize(1..40_000));
                    client.write_all(message).unwrap();
                    expect(&client, &message[..rng.usize(..=message.len())]);
                    client.write_all(message).unwrap();
                    reset(client);
                }
            });
        }
    });
    round_trip(&connect(address), b"still here");
}

fn every_kind_of_payload_keeps_its_place(driver: Driver) {
    const SIZES: [usize; 6] = [0, 1, 511, 512, 9000, 70_000];
    let handler = async |conn: Conn| {
        let mut total = 0;
        for n in 0..216 {
            let bytes = noise(n, SIZES[n % 6]);
            total += bytes.len();
            match n / 6 % 4 {
                0 => conn.write(bytes),
                1 => conn.write(Buffer::from(bytes)),
                2 => conn.write(Bytes::from_static(bytes)),
                _ => conn.write(bytes.to_vec()),
            }
        }
        let counts = (conn.queued(), conn.flush().await.unwrap(), conn.queued());
        conn.write(format!("{}", counts == (total, total, 0)));
    };
    let server = server(driver).serve(handler).start().unwrap();
    let client = connect(server.local_addr());
    (0..216).for_each(|n| expect(&client, noise(n, SIZES[n % 6])));
    assert_eq!(read_to_end(&client), b"true");
}

fn unconsumed_input_stays_in_one_piece_under_a_lease(driver: Driver) {
    let handler = async |conn: Conn| {
        conn.recv().await.unwrap();
        let first = conn.input();
        conn.consume(2);
        conn.write("go");
        let mut added = 0;
        while added < 100_000 {
            added += conn.recv().await.unwrap();
        }
        conn.write(first);
        conn.write(conn.take_input());
    };
    let server = server(driver).serve(handler).start().unwrap();
    let mut client = connect(server.local_addr());
    client.write_all(b"abcd").unwrap();
    expect(&client, b"go");
    noise(2, 100_000).chunks(777).for_each(|chunk| client.write_all(chunk).unwrap());
    assert!(read_to_end(&client) == [b"abcdcd", noise(2, 100_000)].concat());
}

fn stale_id_never_reaches_the_slots_next_connection(driver: Driver) {
    let earlier = anser::Local::<Vec<Conn>>::new();
    let handler = move |conn: Conn| async move {
        conn.recv().await.unwrap();
        for stale in earlier.with(|earlier| earlier.clone()) {
            stale.write("intruder");
            stale.abort();
            assert!(stale.take_input().is_empty());
            assert_eq!(stale.recv().await.unwrap_err().kind(), ErrorKind::NotConnected);
        }
        earlier.with(|earlier| earlier.push(conn));
        conn.write(conn.take_input());
    };
    let server = server(driver).state(earlier, async |_| Ok(Vec::new())).serve(handler);
    let server = server.start().unwrap();
    for _ in 0..10 {
        let mut client = connect(server.local_addr());
        client.write_all(b"mine").unwrap();
        assert_eq!(read_to_end(&client), b"mine");
    }
}

fn abort_resets_the_peer(driver: Driver) {
    let handler = async |conn: Conn| conn.recv().await.map(|_| conn.abort());
    let server = server(driver).serve(handler).start().unwrap();
    let mut client = connect(server.local_addr());
    client.write_all(b"x").unwrap();
    assert_eq!(client.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
}

fn reset_is_an_error_and_not_an_end(driver: Driver) {
    let (report, reports) = mpsc::channel();
    let handler = async |conn: Conn, report: mpsc::Sender<_>| {
        (0..32).for_each(|n| conn.write(noise(n, 1 << 20)));
        let flushed = conn.flush().await.map_err(|error| error.kind());
        report.send((flushed, conn.recv().await.map_err(|error| error.kind()))).unwrap();
    };
    let server = server(driver).serve(move |conn| handler(conn, report.clone())).start().unwrap();
    let client = connect(server.local_addr());
    expect(&client, noise(0, 100));
    reset(client);
    let was_reset = Err(ErrorKind::ConnectionReset);
    assert_eq!(reports.recv_timeout(PATIENCE).unwrap(), (was_reset, was_reset));
}

fn one_task_receives_while_another_flushes(driver: Driver) {
    let handler = async |conn: Conn| {
        let writer = task::spawn(async move {
            for n in 0..16 {
                conn.write(noise(n, 1 << 20));
                conn.flush().await.unwrap();
            }
        });
        let reader = async {
            let mut total = 0;
            while let count @ 1.. = conn.recv().await.unwrap() {
                total += count;
                conn.consume(count);
            }
            total
        };
        let (written, total) = join(writer, reader).await;
        written.map(|()| conn.write(total.to_string()))
    };
    let server = server(driver).serve(handler).start().unwrap();
    let mut client = connect(server.local_addr());
    (0..16).for_each(|n| client.write_all(noise(n, 1 << 20)).unwrap());
    client.shutdown(Shutdown::Write).unwrap();
    (0..16).for_each(|n| expect(&client, noise(n, 1 << 20)));
    assert_eq!(read_to_end(&client), (16 << 20).to_string().as_bytes());
}

fn detached_connection_outlives_its_handler(driver: Driver) {
    let handler = async |conn: Conn| {
        let stream = conn.detach().unwrap();
        assert!(conn.detach().is_none());
        task::spawn(async move { time::sleep(millis(30)).await.map(|()| stream.write("later")) });
    };
    let server = server(driver).serve(handler).start().unwrap();
    assert_eq!(read_to_end(&connect(server.local_addr())), b"later");
}

fn handler_sees_both_addresses(driver: Driver) {
    let handler = async |conn: Conn| {
        conn.write(format!("{} {}", conn.peer_addr().unwrap(), conn.local_addr().unwrap()));
    };
    let server = server(driver).listen("[::1]:0").serve(handler).start().unwrap();
    for &address in server.local_addrs() {
        let client = connect(address);
        let expected = format!("{} {address}", client.local_addr().unwrap());
        assert_eq!(read_to_end(&client), expected.as_bytes());
    }
}
