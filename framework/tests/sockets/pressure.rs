//! Every bound holds, loses nothing, does not spin, and recovers.

use std::io::{self, ErrorKind, Read, Write};
use std::thread;

use anser::{Conn, Driver, QueueSizes, Server};

use super::support::*;

on_both_drivers!(
    client_that_never_reads_costs_bounded_memory_and_slows_no_one,
    handler_that_never_flushes_costs_bounded_memory_too,
    tiny_queues_and_one_buffer_lose_nothing,
    leases_held_by_slow_handlers_do_not_drain_the_ring,
    unconsumed_input_has_a_cap,
    try_write_fails_at_the_limit_and_queues_nothing,
    handler_that_is_always_ready_starves_no_one,
    loop_allocates_nothing_for_steady_requests,
    memory_is_given_back_after_a_burst,
);

/// Writes until the server has stopped reading, and counts the bytes.
fn flood(mut client: impl Write) -> usize {
    let mut sent = 0;
    while let Ok(count) = client.write(&noise(0, 1 << 20)[sent % (1 << 20)..]) {
        sent += count;
        assert!(sent < 256 << 20, "the server reads without bound");
    }
    sent
}

fn survives_a_flood(server: Server, heap_max: usize) {
    let server = server.start().unwrap();
    let greedy = connect(server.local_addr());
    round_trip(&greedy, noise(0, 1));
    let before = heap_size();
    greedy.set_write_timeout(Some(millis(500))).unwrap();
    let sent = flood(&greedy);
    assert_does_not_spin();
    assert!(heap_size() < before + heap_max, "{} bytes more", heap_size() - before);
    round_trip(&connect(server.local_addr()), b"not slowed");
    for start in (0..sent).step_by(1 << 20) {
        expect(&greedy, noise(0, (sent - start).min(1 << 20)));
    }
}

fn client_that_never_reads_costs_bounded_memory_and_slows_no_one(driver: Driver) {
    alone(|| survives_a_flood(server(driver).serve(echo), 2 << 20));
}

fn handler_that_never_flushes_costs_bounded_memory_too(driver: Driver) {
    let handler = async |conn: Conn| {
        while conn.recv().await? > 0 {
            conn.write(conn.take_input());
        }
        io::Result::Ok(())
    };
    let server = server(driver).limits(|limits| limits.output_max = 256 << 10);
    alone(|| survives_a_flood(server.serve(handler), 3 << 20));
}

fn tiny_queues_and_one_buffer_lose_nothing(driver: Driver) {
    alone(|| {
        let sizes = QueueSizes { submissions: 2, completions: 2, buffers: 1 };
        let server = server(driver).queue_sizes(sizes).serve(echo).start().unwrap();
        let clients: Vec<_> = (0..150).map(|_| connect(server.local_addr())).collect();
        for size in [10, 20_000, 10] {
            for (n, mut client) in clients.iter().enumerate() {
                client.write_all(noise(n, size)).unwrap();
            }
            (0..).zip(&clients).for_each(|(n, client)| expect(client, noise(n, size)));
        }
        assert_does_not_spin();
    });
}

fn leases_held_by_slow_handlers_do_not_drain_the_ring(driver: Driver) {
    let handler = async |conn: Conn| {
        conn.recv().await?;
        let held = conn.take_input();
        conn.write("held");
        conn.recv().await.map(|_| conn.write(held))
    };
    let sizes = QueueSizes { buffers: 4, ..QueueSizes::default() };
    let server = server(driver).queue_sizes(sizes).serve(handler).start().unwrap();
    let clients: Vec<_> = (0..40).map(|_| connect(server.local_addr())).collect();
    for (n, mut client) in clients.iter().enumerate() {
        client.write_all(noise(n, 100)).unwrap();
        expect(client, b"held");
    }
    for (n, mut client) in clients.iter().enumerate() {
        client.write_all(b"x").unwrap();
        expect(client, noise(n, 100));
    }
}

fn unconsumed_input_has_a_cap(driver: Driver) {
    let handler = async |conn: Conn| {
        let full = loop {
            if let Err(error) = conn.recv().await {
                break error.kind();
            }
        };
        assert_eq!(full, ErrorKind::QuotaExceeded);
        assert!((100_000..200_000).contains(&conn.input().len()));
        conn.write(conn.take_input());
        echo(conn).await
    };
    let server = server(driver).limits(|limits| limits.input_max = 100_000);
    let server = server.serve(handler).start().unwrap();
    let client = connect(server.local_addr());
    thread::scope(|scope| {
        scope.spawn(|| (&client).write_all(noise(3, 1 << 20)).unwrap());
        expect(&client, noise(3, 1 << 20));
    });
}

fn try_write_fails_at_the_limit_and_queues_nothing(driver: Driver) {
    let handler = async |conn: Conn| {
        let accepted = (0..).take_while(|&n| conn.try_write(noise(n, 1000)).is_ok()).count();
        assert_eq!((accepted, conn.queued()), (10, 10_000));
        assert_eq!(conn.try_write("x").unwrap_err().kind(), ErrorKind::WouldBlock);
        conn.flush().await?;
        conn.try_write(noise(10, 50_000))
    };
    let server = server(driver).limits(|limits| limits.output_max = 10_000);
    let server = server.serve(handler).start().unwrap();
    let client = connect(server.local_addr());
    (0..10).for_each(|n| expect(&client, noise(n, 1000)));
    assert!(read_to_end(&client) == noise(10, 50_000));
}

fn handler_that_is_always_ready_starves_no_one(driver: Driver) {
    let restless = async |conn: Conn| {
        conn.write("started");
        conn.flush().await.unwrap();
        while conn.flush().await.is_ok() {}
    };
    let server = another_port(server(driver).serve(restless)).serve(echo).start().unwrap();
    let restless = connect(server.local_addrs()[0]);
    expect(&restless, b"started");
    round_trip(&connect(server.local_addrs()[1]), b"served");
}

fn loop_allocates_nothing_for_steady_requests(driver: Driver) {
    alone(|| {
        let server = server(driver).idle_timeout(Some(PATIENCE)).serve(echo).start().unwrap();
        let mut client = connect(server.local_addr());
        let mut exchange = |count| {
            for _ in 0..count {
                client.write_all(&[7; 64]).unwrap();
                client.read_exact(&mut [0; 64]).unwrap();
            }
        };
        // Under the sanitizer the pools keep nothing.
        let allowance = if cfg!(anser_sanitize) { usize::MAX } else { 10 + 2000 * ALLOCATIONS };
        exchange(600);
        let before = ALLOCATOR.stats();
        exchange(2000);
        let change = ALLOCATOR.stats() - before;
        // A trim, once a second, may free a buffer that is then needed again.
        assert!(change.allocations + change.reallocations <= allowance, "{change:?}");
    });
}

fn memory_is_given_back_after_a_burst(driver: Driver) {
    alone(|| {
        let handler = async |conn: Conn| (0..12).for_each(|n| conn.write(noise(n, 1 << 20)));
        let server = server(driver).serve(handler).start().unwrap();
        noise(0, 0);
        let before = heap_size();
        assert_eq!(read_to_end(&connect(server.local_addr())).len(), 12 << 20);
        eventually("the heap shrinks", || heap_size() < before + (1 << 20));
    });
}
