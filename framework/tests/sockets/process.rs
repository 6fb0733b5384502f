//! The server as part of a process: signals, limits, CPUs and leaks.

use std::collections::BTreeSet;
use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::{fs, thread};

use anser::{Conn, Driver, Server, time};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::support::*;

on_both_drivers!(
    first_signal_drains,
    second_signal_stops,
    stop_continue_and_other_signals_kill_no_worker,
    idle_server_never_wakes,
    two_hundred_cycles_leak_nothing_and_free_the_port,
    accepts_that_are_cut_short_leak_no_descriptor,
    soft_descriptor_limit_is_raised,
    workers_follow_the_allowed_cpus,
);

/// Answers once a drain has begun, and then holds the connection for as long as the peer does.
async fn outstays(conn: Conn) -> std::io::Result<()> {
    conn.write("serving");
    anser::until_drain().await?;
    time::sleep(millis(20)).await?;
    conn.write("draining");
    conn.recv().await.map(drop)
}

fn drained_by(signal: Signal, driver: Driver) -> Option<(Twin, TcpStream)> {
    let Some(mut twin) = Twin::start() else {
        server(driver).workers(2).drain_timeout(PATIENCE * 10).serve(outstays).run().unwrap();
        return None;
    };
    let (address, details) = twin.listening();
    assert_eq!(details, format!("({driver}, 2 workers)"));
    let client = connect(address);
    expect(&client, b"serving");
    twin.signal(signal);
    expect(&client, b"draining");
    Some((twin, client))
}

fn first_signal_drains(driver: Driver) {
    let Some((twin, client)) = drained_by(Signal::TERM, driver) else { return };
    assert!(is_silent(&client));
    drop(client);
    twin.finish();
}

fn second_signal_stops(driver: Driver) {
    let Some((twin, client)) = drained_by(Signal::INT, driver) else { return };
    twin.signal(Signal::INT);
    assert_eq!(read_to_end(&client), b"");
    twin.finish();
}

fn stop_continue_and_other_signals_kill_no_worker(driver: Driver) {
    let Some(mut twin) = Twin::start() else {
        signal_hook::flag::register(Signal::USR1.as_raw(), std::sync::Arc::default()).unwrap();
        return server(driver).workers(2).idle_timeout(Some(PATIENCE)).serve(echo).run().unwrap();
    };
    let (address, _) = twin.listening();
    let clients: Vec<_> = (0..16).map(|_| connect(address)).collect();
    for _ in 0..5 {
        twin.signal(Signal::STOP);
        clients.iter().for_each(|mut client| client.write_all(b"while stopped").unwrap());
        thread::sleep(millis(10));
        twin.signal(Signal::CONT);
        twin.signal(Signal::USR1);
        clients.iter().for_each(|client| expect(client, b"while stopped"));
    }
    drop(clients);
    twin.signal(Signal::TERM);
    twin.finish();
}

fn idle_server_never_wakes(driver: Driver) {
    let sleeps = || {
        let tasks = fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path());
        let statuses = tasks.map(|task| fs::read_to_string(task.join("status")).unwrap());
        let workers = statuses.filter(|status| status.starts_with("Name:\tanser-"));
        workers.map(|status| status[status.find("voluntary_ctxt").unwrap()..].to_owned()).collect()
    };
    alone(|| {
        let server = server(driver).workers(2).admin("127.0.0.1:0").serve(echo).start().unwrap();
        let clients: Vec<_> = (0..20).map(|_| connect(server.local_addr())).collect();
        clients.iter().for_each(|client| round_trip(client, b"once"));
        eventually("the workers, the admin address and the watchdog stay asleep", || {
            let before: Vec<String> = sleeps();
            thread::sleep(millis(1200));
            before.len() == 4 && before == sleeps()
        });
        assert_does_not_spin();
    });
}

fn two_hundred_cycles_leak_nothing_and_free_the_port(driver: Driver) {
    let list = |directory| -> BTreeSet<_> {
        fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().file_name()).collect()
    };
    alone(|| {
        // An address of its own, so that no other test is given the port in between.
        let last = if driver == Driver::Uring { 2 } else { 3 };
        let address = TcpListener::bind(format!("127.0.0.{last}:0")).unwrap().local_addr().unwrap();
        let before = (list("/proc/self/fd"), list("/proc/self/task"));
        let mut heap = 0;
        for cycle in 0..200 {
            let server =
                Server::bind(address).driver(driver).workers(2).serve(echo).start().unwrap();
            let mut client = connect(address);
            round_trip(&client, b"cycle");
            if cycle % 2 == 0 {
                server.stop();
            } else {
                client.shutdown(std::net::Shutdown::Write).unwrap();
                server.drain();
            }
            server.join().unwrap();
            assert_eq!(client.read(&mut [0]).unwrap(), 0);
            heap = if cycle == 10 { heap_size() } else { heap };
        }
        assert_eq!(list("/proc/self/fd"), before.0);
        // Not equal: a thread that was joined just before the first look may still have been listed.
        eventually("the threads are gone", || list("/proc/self/task").is_subset(&before.1));
        assert!(heap_size() < heap + 1000, "{} bytes leaked", heap_size() - heap);
    });
}

/// The server ends while its accepting task waits for a client, waits for room under the limit,
/// or has clients that arrived and have yet to be taken.
fn accepts_that_are_cut_short_leak_no_descriptor(driver: Driver) {
    alone(|| {
        let before = open_descriptors();
        for cycle in 0..24 {
            let limit = if cycle % 3 == 0 { 2 } else { 100 };
            let server = server(driver).workers(2).max_connections(limit).drain_timeout(millis(0));
            let server = server.serve(echo).start().unwrap();
            let clients = Vec::from_iter((0..cycle).map(|_| connect(server.local_addr())));
            if cycle % 2 == 0 {
                server.stop()
            } else {
                server.drain()
            }
            server.join().unwrap();
            // A socket that only a ring still held would leave its client waiting.
            for mut client in clients {
                match client.read(&mut [0]) {
                    Ok(count) => assert_eq!(count, 0),
                    Err(error) => assert_eq!(error.kind(), ErrorKind::ConnectionReset),
                }
            }
            assert_eq!(open_descriptors(), before, "in cycle {cycle}");
        }
    });
}

fn soft_descriptor_limit_is_raised(driver: Driver) {
    alone(|| {
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: Some(64), maximum }).unwrap();
        let _server = server(driver).serve(echo).start().unwrap();
        assert_eq!(getrlimit(Resource::Nofile).current, maximum);
    });
}

fn workers_follow_the_allowed_cpus(driver: Driver) {
    let cpus_of_a_worker = |server: Server| {
        let handler =
            async |conn: Conn| conn.write([sched_getaffinity(None).unwrap().count() as u8]);
        let server = server.listen("127.0.0.1:0").driver(driver).serve(handler).start().unwrap();
        (server.workers(), usize::from(read_to_end(&connect(server.local_addr()))[0]))
    };
    let allowed = sched_getaffinity(None).unwrap();
    let all = allowed.count() as usize;
    assert_eq!(cpus_of_a_worker(Server::new().workers(all)), (all, 1));
    assert_eq!(cpus_of_a_worker(Server::new().workers(all).pin(false)), (all, all % 256));
    assert_eq!(cpus_of_a_worker(Server::new().workers(1)), (1, all % 256));
    assert_eq!(cpus_of_a_worker(Server::new().workers(1).pin(true)), (1, 1));

    let mut one = CpuSet::new();
    one.set((0..).find(|&cpu| allowed.is_set(cpu)).unwrap());
    sched_setaffinity(None, &one).unwrap();
    assert_eq!(cpus_of_a_worker(Server::new()), (1, 1));
}
