//! The admin address, the figures behind it, and the log.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Barrier, Mutex};
use std::thread;

use anser::monitor::{Counter, Gauge, Histogram, Metrics};
use anser::{Conn, Driver, Server, ServerHandle, coro, task};
use rustix::process::{Resource, Rlimit, setrlimit};

use crate::support::*;

on_both_drivers!(
    admin_answers_a_full_and_draining_server_and_holds_no_drain,
    figures_count_connections_and_bytes,
    large_messages_that_come_together_find_buffers,
    pages_list_each_task_once_and_no_payload,
    stuck_worker_is_named_and_hangs_no_scrape,
);

fn watched(driver: Driver) -> Server {
    server(driver).admin("127.0.0.1:0")
}

fn admin(server: &ServerHandle) -> SocketAddr {
    server.admin_address().unwrap().ip().unwrap()
}

/// The status and the body.
fn ask(address: SocketAddr, request: &str) -> (u16, String) {
    let mut client = connect(address);
    client.write_all(request.as_bytes()).unwrap();
    let response = String::from_utf8(read_to_end(client)).unwrap();
    (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.to_owned())
}

fn get(server: &ServerHandle, target: &str) -> (u16, String) {
    ask(admin(server), &format!("GET {target} HTTP/1.1\r\nhost: a\r\n\r\n"))
}

fn metrics(server: &ServerHandle) -> Metrics {
    let cores = server.cores();
    anser::block_on_driver(Driver::Epoll, async move { cores.metrics().await }).unwrap().unwrap()
}

/// Collects the process's log, so the test must run [`alone`].
fn capture_log() -> impl Fn() -> String {
    #[derive(Clone, Default)]
    struct Log(Arc<Mutex<Vec<u8>>>);

    impl Write for Log {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.lock().unwrap().write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let log = Log::default();
    let writer = log.clone();
    let lines = tracing_subscriber::fmt().with_writer(move || writer.clone());
    lines.with_max_level(tracing::Level::DEBUG).init();
    move || String::from_utf8(log.0.lock().unwrap().clone()).unwrap()
}

fn admin_answers_a_full_and_draining_server_and_holds_no_drain(driver: Driver) {
    let hold = async |conn: Conn| {
        conn.write("in");
        conn.closed().await
    };
    let server = watched(driver).max_connections(1).drain_timeout(PATIENCE * 10);
    let server = server.serve(hold).start().unwrap();
    let client = connect(server.local_addr());
    expect(&client, b"in");
    assert_eq!(get(&server, "/readyz"), (200, "ready\n".into()));
    let full = "anser_shed_total{worker=\"0\",reason=\"connection_limit\"} 1\n";
    eventually("the listener pauses", || get(&server, "/metrics").1.contains(full));

    server.drain();
    assert_eq!(get(&server, "/readyz"), (503, "draining\n".into()));
    assert_eq!(get(&server, "/healthz"), (200, "ok\n".into()));
    let open = "anser_connections{worker=\"0\"} 1\n";
    eventually("the worker answers", || get(&server, "/metrics").1.contains(open));

    let mut silent = connect(admin(&server));
    drop(client);
    server.join().unwrap();
    assert!(
        !matches!(silent.read(&mut [0]), Err(error) if error.kind() == io::ErrorKind::WouldBlock)
    );
}

#[test]
fn admin_refuses_what_is_malformed_large_or_slow() {
    let server = watched(Driver::Epoll).serve(echo).start().unwrap();
    let mut slow = connect(admin(&server));
    slow.write_all(b"GET /healthz").unwrap();
    let status = |request: &str| ask(admin(&server), request).0;
    assert_eq!(status("\x16\x03\x01 hello\r\n\r\n"), 400);
    assert_eq!(status("POST /metrics HTTP/1.1\r\ncontent-length: 2\r\n\r\nhi"), 405);
    assert_eq!(status(&format!("GET /{} HTTP/1.1\r\n\r\n", "a".repeat(9000))), 431);
    assert_eq!(status(&format!("GET / HTTP/1.1\r\n{}\r\n", "a: b\r\n".repeat(100))), 431);
    assert_eq!(status("OPTIONS /readyz HTTP/1.0\r\n\r\n"), 200);
    assert_eq!(ask(admin(&server), "HEAD /metrics HTTP/1.1\r\n\r\n"), (200, String::new()));
    assert_eq!(get(&server, "/").0, 404);
    for query in ["count=0", "count=1001", "from=x", "from=0.-1", "from", "other=1"] {
        assert_eq!(get(&server, &format!("/tasks?{query}")).0, 400, "{query}");
    }
    for query in ["from=18446744073709551615.0", "from=0.4294967295"] {
        assert_eq!(get(&server, &format!("/tasks?{query}")).0, 200, "{query}");
    }
    expect(slow, b"HTTP/1.1 408");
}

#[test]
fn busy_admin_address_fails_the_start() {
    let first = watched(Driver::Epoll).serve(echo).start().unwrap();
    let second = server(Driver::Epoll).admin(admin(&first)).serve(echo).start();
    assert_eq!(second.unwrap_err().kind(), io::ErrorKind::AddrInUse);
}

fn figures_count_connections_and_bytes(driver: Driver) {
    let server = server(driver).workers(2).serve(echo).start().unwrap();
    let mut clients: Vec<_> = (0..10).map(|_| connect(server.local_addr())).collect();
    clients.iter().for_each(|client| round_trip(client, noise(0, 10_000)));
    clients.truncate(4);
    let names =
        ["connections", "connections_accepted_total", "received_bytes_total", "sent_bytes_total"];
    eventually("the figures are right", || {
        let metrics = metrics(&server);
        names.map(|name| metrics.sum(&format!("anser_{name}"), &[])) == [4.0, 10.0, 1e5, 1e5]
    });
    eventually("the loops have worked", || {
        let metrics = metrics(&server);
        metrics.sum("anser_loop_busy_seconds_total", &[]) > 0.0
            && metrics.latencies("anser_loop_turn_seconds", &[]).count() >= 10
    });
}

#[test]
fn own_metrics_are_escaped_and_bad_ones_left_out() {
    run(Driver::Epoll, async {
        let labels = [("b", "say \"hi\"\\\n"), ("a", "1")];
        Counter::new("own_total", "Two\nlines.", &labels).add(2);
        Counter::new("own_total", "", &[labels[1], labels[0]]).add(3);
        Gauge::new("own_level", "A level.", &[]).add(-4);
        let times = Histogram::new("own_seconds", "Times.", &[]);
        [2, 40, 100_000_000].into_iter().for_each(|count| times.record(millis(count)));
        Gauge::new("own_total", "Another kind.", &[]).set(777);
        Counter::new("own name", "", &[]).add(777);
        Counter::new("own_total", "", &[("worker", "7")]).add(777);
        Counter::new("own_total", "", &[("a", "1"), ("a", "2")]).add(777);

        let text = anser::sync::Cores::current()?.metrics().await?.to_prometheus();
        let own: Vec<_> = text.lines().filter(|line| line.contains("own")).collect();
        for line in [
            r"# HELP own_total Two\nlines.",
            r#"own_total{worker="0",a="1",b="say \"hi\"\\\n"} 5"#,
            r#"own_level{worker="0"} -4"#,
            r#"own_seconds_bucket{worker="0",le="0.001"} 0"#,
            r#"own_seconds_bucket{worker="0",le="0.0025"} 1"#,
            r#"own_seconds_bucket{worker="0",le="60"} 2"#,
            r#"own_seconds_bucket{worker="0",le="+Inf"} 3"#,
            r#"own_seconds_sum{worker="0"} 100000.042"#,
        ] {
            assert!(own.contains(&line), "{line} is not in {own:#?}");
        }
        assert!(!own.iter().any(|line| line.ends_with("777")), "{own:#?}");
        Ok(())
    });
}

fn large_messages_that_come_together_find_buffers(driver: Driver) {
    let server = server(driver).serve(echo).start().unwrap();
    let clients: Vec<_> = (0..48).map(|_| connect(server.local_addr())).collect();
    let starved = || metrics(&server).sum("anser_pool_starved_total", &[]);
    let is_fed = || {
        let (before, gate) = (starved(), Arc::new(Barrier::new(2)));
        let held = gate.clone();
        drop(server.cores().on_core(0, move || (held.wait(), held.wait())));
        gate.wait();
        clients.iter().for_each(|mut client| client.write_all(noise(0, 7000)).unwrap());
        gate.wait();
        clients.iter().for_each(|client| expect(client, noise(0, 7000)));
        starved() == before
    };
    // The first messages come in small buffers, and the ring of large ones must grow.
    (0..8).for_each(|_| _ = is_fed());
    eventually("none has to wait for a buffer", is_fed);
}

fn pages_list_each_task_once_and_no_payload(driver: Driver) {
    #[coro]
    async fn hoard(conn: Conn) -> io::Result<()> {
        while conn.recv().await? > 0 {
            conn.write("kept");
        }
        Ok(())
    }
    let server = watched(driver).workers(2).serve(hoard).start().unwrap();
    let clients: Vec<_> = (0..30).map(|_| connect(server.local_addr())).collect();
    for mut client in &clients {
        client.write_all(b"secret").unwrap();
        expect(client, b"kept");
    }
    let (mut target, mut peers) = (Some("/tasks?count=7".to_owned()), Vec::new());
    while let Some(page) = target.take().map(|target| get(&server, &target).1) {
        assert!(page.lines().count() <= 1 + 7 + 1 && !page.contains("secret"), "{page}");
        for line in page.lines() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["next:", next] => target = Some(next.to_owned()),
                [
                    _,
                    _,
                    "input",
                    _,
                    peer,
                    "sockets::monitoring::pages_list_each_task_once_and_no_payload::hoard",
                ] => {
                    peers.push(peer.parse::<SocketAddr>().unwrap());
                }
                _ => {}
            }
        }
    }
    let expected = clients.iter().map(|client| client.local_addr().unwrap());
    assert_eq!(peers.len(), clients.len());
    assert_eq!(BTreeSet::from_iter(peers), expected.collect());
}

#[test]
fn page_stops_in_a_long_run_of_empty_slots() {
    run(Driver::Epoll, async {
        let crowd: Vec<_> = (0..70_000).map(|_| task::spawn(async {})).collect();
        let last = task::spawn_background(task::park()).detach();
        drop(crowd);
        task::yield_now().await?;
        let cores = anser::sync::Cores::current()?;
        let first = cores.tasks(Default::default(), 1000).await?;
        assert!(first.tasks.len() < 10 && first.tasks.iter().all(|(_, task)| task.id != last));
        let second = cores.tasks(first.next.unwrap(), 1000).await?;
        assert!(second.tasks.iter().any(|(_, task)| task.id == last) && second.next.is_none());
        Ok(())
    });
}

fn stuck_worker_is_named_and_hangs_no_scrape(driver: Driver) {
    static RELEASED: AtomicBool = AtomicBool::new(false);
    async fn hog(_: Conn) {
        // It must not take the blame.
        task::spawn_now(async {});
        eventually("the test lets go", || RELEASED.load(Ordering::Relaxed));
    }
    alone(|| {
        let log = capture_log();
        let has_line = |text: &str| {
            log().lines().any(|line| line.contains(text) && line.contains("hangs_no_scrape::hog\""))
        };
        let server = watched(driver).serve(hog).start().unwrap();
        // On one driver, long enough for the watchdog to find the worker idle.
        thread::sleep(millis(if driver == Driver::Epoll { 200 } else { 0 }));
        let _client = connect(server.local_addr());
        eventually("the stall is logged", || has_line("still holding its core"));
        thread::scope(|scope| {
            scope.spawn(|| assert!(metrics(&server).workers().all(|worker| worker.is_none())));
            scope.spawn(|| assert!(get(&server, "/tasks").1.contains("worker 0 did not answer")));
            assert!(get(&server, "/metrics").1.contains("anser_worker_up{worker=\"0\"} 0\n"));
        });
        assert_eq!(get(&server, "/readyz").0, 200);

        RELEASED.store(true, Ordering::Relaxed);
        eventually("its end is logged", || has_line("held its core"));
        eventually("it is counted", || metrics(&server).sum("anser_loop_stalls_total", &[]) >= 1.0);
    });
}

#[test]
fn flood_of_panics_and_failures_is_counted_but_barely_logged() {
    async fn fickle(conn: Conn) -> io::Result<()> {
        conn.recv().await?;
        assert!(conn.input() != "panic", "forged\nline");
        Err(io::Error::other("refused"))
    }
    alone(|| {
        let (log, began) = (capture_log(), std::time::Instant::now());
        anser::monitor::log_all_panics();
        let server = server(Driver::Epoll).serve(fickle).start().unwrap();
        for message in ["panic", "fail"].repeat(50) {
            let mut client = connect(server.local_addr());
            client.write_all(message.as_bytes()).unwrap();
            assert!(!matches!(client.read(&mut [0]), Ok(1)));
        }
        // The test's own failures are to be printed.
        drop(std::panic::take_hook());
        eventually("all are counted", || metrics(&server).sum("anser_panics_total", &[]) == 50.0);
        let allowed = 10..=10 + began.elapsed().as_secs() as usize / 10;
        for text in [r#"panic="forged\nline" at="#, "error=refused"] {
            assert!(allowed.contains(&log().matches(text).count()), "{}", log());
        }
    });
}

#[test]
fn default_limit_on_connections_leaves_descriptors_for_the_admin_address() {
    let Some(mut twin) = Twin::start() else {
        setrlimit(Resource::Nofile, Rlimit { current: Some(100), maximum: Some(100) }).unwrap();
        let server = watched(Driver::Epoll).serve(echo).start().unwrap();
        println!("listening on {} {}", server.local_addr(), admin(&server));
        return server.join().unwrap();
    };
    let (address, admin) = twin.listening();
    let admin = admin.parse().unwrap();
    let _crowd: Vec<_> = (0..100).map(|_| connect(address)).collect();
    eventually("the listener pauses", || {
        let metrics = ask(admin, "GET /metrics HTTP/1.1\r\n\r\n").1;
        metrics.contains("reason=\"connection_limit\"} 1\n")
    });
    let _silent: Vec<_> = (0..16).map(|_| connect(admin)).collect();
    let metrics = ask(admin, "GET /metrics HTTP/1.1\r\n\r\n").1;
    assert!(metrics.contains("reason=\"accept_error\"} 0\n"), "{metrics}");
}
