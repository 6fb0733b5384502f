//! Heavy connections that all start on the first of two workers.
//!
//! The server has both cores, so each client is a thread that sleeps while it waits.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hdrhistogram::Histogram;

use crate::generator::Traffic;
use crate::report::Sample;
use crate::server::Server;

/// The CPU time that each request asks for.
const SPIN: Duration = Duration::from_micros(500);
/// Time for a server to notice the load and spread it.
const WARM_UP: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(10);

/// With `load`, requests come at random times and ask for that share of one core, and latency
/// counts from when each was due. Without, each connection asks again as soon as it is answered.
pub fn run(server: &Server, count: u32, duration: Duration, load: Option<f64>) -> Result<Sample> {
    let clients = (0..count).map(|_| Client::on_first_worker(server.address));
    let mut clients = clients.collect::<Result<Vec<_>>>()?;
    let mean_pause = load.map(|load| (SPIN * count).div_f64(load));
    let mut run_all = |duration| {
        let (start, mut latencies) = (Instant::now(), Histogram::<u64>::new(3)?);
        thread::scope(|scope| {
            let running: Vec<_> = (clients.iter_mut().zip(1..))
                .map(|(client, seed)| scope.spawn(move || client.run(seed, mean_pause, duration)))
                .collect();
            for client in running {
                for latency in client.join().expect("a client does not panic")? {
                    latencies.record(latency.as_nanos() as u64)?;
                }
            }
            anyhow::Ok(Traffic::timed(latencies.len(), start.elapsed(), &latencies))
        })
    };
    run_all(WARM_UP)?;
    let cpu_before = server.cpu_time()?;
    let traffic = run_all(duration)?;
    Ok(Sample { traffic, server_cpu: server.cpu_time()? - cpu_before })
}

struct Client(BufReader<TcpStream>);

impl Client {
    fn on_first_worker(server: SocketAddr) -> Result<Self> {
        for _ in 0..100 {
            let stream = TcpStream::connect(server)?;
            stream.set_read_timeout(Some(PATIENCE))?;
            let mut client = Self(BufReader::new(stream));
            if client.spin(Duration::ZERO)? == b'0' {
                return Ok(client);
            }
        }
        anyhow::bail!("no connection came to the first worker")
    }

    fn run(
        &mut self,
        seed: u64,
        pause: Option<Duration>,
        duration: Duration,
    ) -> Result<Vec<Duration>> {
        let (mut rng, mut latencies) = (fastrand::Rng::with_seed(seed), Vec::new());
        let mut due = Instant::now();
        let end = due + duration;
        loop {
            due =
                pause.map_or_else(Instant::now, |mean| due + mean.mul_f64(-(1.0 - rng.f64()).ln()));
            if due >= end {
                return Ok(latencies);
            }
            thread::sleep(due.saturating_duration_since(Instant::now()));
            self.spin(SPIN)?;
            latencies.push(due.elapsed());
        }
    }

    /// The digit of the worker that answered.
    fn spin(&mut self, time: Duration) -> Result<u8> {
        let request = format!("GET /spin/{} HTTP/1.1\r\nHost: bench\r\n\r\n", time.as_micros());
        self.0.get_mut().write_all(request.as_bytes())?;
        let mut lines = self.0.by_ref().lines();
        let status = lines.next().context("the server closed a connection")??;
        ensure!(status.starts_with("HTTP/1.1 200"), "the server answered {status}");
        while !lines.next().context("the server closed a connection")??.is_empty() {}
        let mut body = [0];
        self.0.read_exact(&mut body)?;
        Ok(body[0])
    }
}
