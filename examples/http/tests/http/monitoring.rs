//! What HTTP adds to the metrics and the log.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use crate::client::{PATIENCE, Site, get, wire};

#[test]
fn responses_are_counted_by_status_and_timed() {
    let site = Site::example();
    let paths = ["/", "/", "/json", "/sleep/50", "/none", "/panic", "/status/418"];
    let mut client = site.send(&(paths.map(get).concat() + "nonsense~~"));
    client.rest();
    let cores = site.0.cores();
    let metrics = anser::block_on(async move { cores.metrics().await }).unwrap().unwrap();
    let count = |status| {
        metrics.sum("anser_http_requests_total", &[("protocol", "HTTP/1.1"), ("status", status)])
    };
    assert_eq!(["200", "400", "404", "418", "500"].map(count), [4.0, 1.0, 1.0, 1.0, 1.0]);
    assert_eq!(metrics.sum("anser_panics_total", &[]), 1.0);
    let times = metrics.latencies("anser_http_response_seconds", &[]);
    assert!(times.count() == 8 && times.quantile(1.0) >= Duration::from_millis(50), "{times:?}");
}

#[test]
fn example_logs_the_routes_that_panic_and_stall() {
    struct Running(Child);

    impl Drop for Running {
        fn drop(&mut self) {
            _ = self.0.kill();
            _ = self.0.wait();
        }
    }

    let mut command = Command::new(env!("CARGO_BIN_EXE_http-server"));
    command.args(["--listen", "127.0.0.1:0", "--workers", "1"]);
    command.env_remove("RUST_LOG").env_remove("RUST_BACKTRACE");
    let mut server =
        Running(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    let mut output = BufReader::new(server.0.stdout.take().unwrap()).lines();
    let address = output.next().unwrap().unwrap().split(' ').nth(2).unwrap().to_owned();
    let (mut client, began) = (TcpStream::connect(address).unwrap(), Instant::now());
    client.write_all(&wire(&(get("/panic").repeat(100) + &get("/spin/10000000")))).unwrap();

    let mut log = BufReader::new(server.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    // Should the stall never be reported, the end of the process ends the log.
    let (reading, read) = mpsc::channel::<()>();
    let ending = thread::spawn(move || {
        _ = read.recv_timeout(PATIENCE);
        drop(server);
    });
    let mut panics = 0;
    let stall = log.find(|line| {
        panics += u64::from(line.contains("asked to panic"));
        line.contains("its core") && line.contains("http_server::spin at /spin/{us}")
    });
    drop(reading);
    ending.join().unwrap();
    assert!(stall.is_some());
    assert!((10..=10 + began.elapsed().as_secs() / 10).contains(&panics), "{panics} panics");
}
