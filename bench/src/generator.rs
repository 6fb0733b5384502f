//! The load generator: many connections on one thread, with every answer checked and timed.
//!
//! It polls and never sleeps. That keeps a fixed rate punctual, and spares the server the cost of
//! waking its client, which a client on another machine would not cause either.

use std::collections::VecDeque;
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use hdrhistogram::Histogram;
use socket2::SockRef;

use crate::exchange::{Awaited, Exchange, Script};
use crate::ring::{Event, Ring, Slot};
use crate::websocket;

/// How long a server may leave every request unanswered.
const PATIENCE: Duration = Duration::from_secs(10);
/// Few enough for any listener's backlog, whose overflow would stall a client for a second.
const CONNECT_BATCH: u32 = 100;

/// When exchanges start.
#[derive(Clone, Copy)]
pub enum Pace {
    /// Each connection starts one as soon as its last is answered.
    ClosedLoop,
    /// At even intervals, on the connection that has been free longest. Latency counts from when
    /// an exchange was due, so a stall is charged to every request that it held back.
    Fixed { requests_per_second: f64 },
}

/// What a client saw in one run.
#[derive(Debug)]
pub struct Traffic {
    pub requests: u64,
    pub elapsed: Duration,
    /// p50, p99 and p99.9, as far as the client reports them.
    pub latency: [Option<Duration>; 3],
}

impl Traffic {
    /// With the percentiles of `nanos`.
    pub fn timed(requests: u64, elapsed: Duration, nanos: &Histogram<u64>) -> Self {
        let at = |quantile| Duration::from_nanos(nanos.value_at_quantile(quantile));
        let latency = [0.5, 0.99, 0.999].map(|quantile| (!nanos.is_empty()).then(|| at(quantile)));
        Self { requests, elapsed, latency }
    }

    pub fn requests_per_second(&self) -> f64 {
        self.requests as f64 / self.elapsed.as_secs_f64()
    }
}

/// Connections to one server.
pub struct Generator {
    server: SocketAddr,
    exchange: Exchange,
    ring: Ring,
    script: Script,
    connections: Vec<Connection>,
    /// The connections that await nothing.
    free: VecDeque<Slot>,
    /// In nanoseconds.
    latencies: Histogram<u64>,
    last_progress: Instant,
    requests: u64,
    elapsed: Duration,
}

struct Connection {
    awaited: Awaited,
    /// When the exchange was due, if it is timed.
    due: Option<Instant>,
}

impl Generator {
    /// Makes a generator with room for `connections_max` connections, and opens none.
    pub fn new(server: SocketAddr, exchange: Exchange, connections_max: u32) -> Result<Self> {
        Ok(Self {
            server,
            exchange,
            ring: Ring::new(connections_max).context("cannot set up io_uring")?,
            script: Script::new(exchange, &server.to_string()),
            connections: Vec::new(),
            free: VecDeque::new(),
            latencies: Histogram::new(3)?,
            last_progress: Instant::now(),
            requests: 0,
            elapsed: Duration::ZERO,
        })
    }

    /// Opens connections until there are `count`, and completes one exchange on each new one,
    /// unless that would be a broadcast.
    pub fn connect(&mut self, count: u32) -> Result<()> {
        for slot in self.connections.len() as Slot..count {
            let socket =
                self.dial().with_context(|| format!("cannot connect to {}", self.server))?;
            self.ring.adopt(slot, socket)?;
            self.ring.queue.receive(slot)?;
            self.connections.push(Connection { awaited: Awaited::default(), due: None });
            match self.exchange {
                Exchange::Broadcast { .. } => self.free.push_back(slot),
                _ => self.begin(slot, None)?,
            }
            if (slot + 1) % CONNECT_BATCH == 0 {
                self.finish()?;
            }
        }
        self.finish()
    }

    /// Starts exchanges for `duration`, and waits for all of their answers.
    pub fn run(&mut self, pace: Pace, duration: Duration) -> Result<()> {
        let start = Instant::now();
        self.last_progress = start;
        // A closed loop opens with a burst on all connections, whose latency is the generator's own.
        let untimed = match pace {
            Pace::ClosedLoop => self.connections.len() as u64 * self.exchange.requests(),
            Pace::Fixed { .. } => 0,
        };
        // One connection sends a broadcast, and each delivery counts as a request.
        let involved = match self.exchange {
            Exchange::Broadcast { .. } => self.connections.len(),
            _ => 1,
        };
        let (mut now, mut started) = (start, 0);
        loop {
            let due = match pace {
                Pace::ClosedLoop => now,
                Pace::Fixed { requests_per_second } => {
                    start + Duration::from_secs_f64(started as f64 / requests_per_second)
                }
            };
            if due >= start + duration {
                break;
            }
            if due <= now && self.free.len() >= involved {
                let slot = self.free.pop_front().context("there is no connection")?;
                let due = (started >= untimed).then_some(due);
                self.begin(slot, due)?;
                for listener in self.free.drain(..involved - 1) {
                    let connection = &mut self.connections[listener as usize];
                    self.script.begin(&mut connection.awaited);
                    connection.due = due;
                }
                started += self.exchange.requests() * involved as u64;
            } else {
                now = self.poll()?;
            }
        }
        self.finish()?;
        self.requests += started;
        self.elapsed += start.elapsed();
        Ok(())
    }

    /// The length of the runs that `take_traffic` would sum up.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// Sums up the runs since the last call.
    pub fn take_traffic(&mut self) -> Traffic {
        let requests = std::mem::take(&mut self.requests);
        let traffic = Traffic::timed(requests, std::mem::take(&mut self.elapsed), &self.latencies);
        self.latencies.reset();
        traffic
    }

    /// Waits for every answer, and fails if the server has closed a connection.
    pub fn finish(&mut self) -> Result<()> {
        self.last_progress = Instant::now();
        self.poll()?;
        while self.free.len() < self.connections.len() {
            self.poll()?;
        }
        Ok(())
    }

    fn dial(&self) -> Result<OwnedFd> {
        if let Exchange::Datagram { .. } = self.exchange {
            return Ok(dial_udp(self.server)?.into());
        }
        let stream = TcpStream::connect(self.server)?;
        stream.set_nodelay(true)?;
        // A reset leaves no port in TIME_WAIT to slow the next run.
        SockRef::from(&stream).set_linger(Some(Duration::ZERO))?;
        if let Some(path) = self.exchange.websocket_path() {
            stream.set_read_timeout(Some(PATIENCE))?;
            websocket::open(&stream, self.server, path)?;
        }
        Ok(stream.into())
    }

    fn begin(&mut self, slot: Slot, due: Option<Instant>) -> Result<()> {
        let connection = &mut self.connections[slot as usize];
        connection.due = due;
        Ok(self.ring.queue.send(slot, self.script.begin(&mut connection.awaited))?)
    }

    /// Sends what is queued, checks what has arrived, and returns the time.
    fn poll(&mut self) -> Result<Instant> {
        self.ring.submit_and_wait(0)?;
        let now = Instant::now();
        if self.free.len() == self.connections.len() {
            self.last_progress = now;
        }
        self.ring.dispatch(|_, slot, event| {
            let Event::Received(input) = event else { bail!("the server closed a connection") };
            let connection = &mut self.connections[slot as usize];
            if self.script.check(&mut connection.awaited, input)? {
                if let Some(due) = connection.due {
                    self.latencies.record((now - due).as_nanos() as u64)?;
                }
                self.free.push_back(slot);
                self.last_progress = now;
            }
            Ok(())
        })?;
        ensure!(
            now - self.last_progress < PATIENCE,
            "the server answered nothing for {PATIENCE:?}"
        );
        Ok(now)
    }
}

/// A UDP socket that talks only to `server`.
pub fn dial_udp(server: SocketAddr) -> Result<UdpSocket> {
    let socket = UdpSocket::bind((server.ip(), 0))?;
    socket.connect(server)?;
    Ok(socket)
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpListener;
    use std::thread;

    use super::*;

    /// A generator with one connection to an echo server that first lets `meddle` see each message
    /// and its number, and that hangs up when `meddle` returns false.
    fn connect_to_echo(meddle: fn(usize, &mut [u8; 64]) -> bool) -> Generator {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            let (mut message, mut number) = ([0; 64], 0);
            while stream.read_exact(&mut message).is_ok()
                && meddle(number, &mut message)
                && stream.write_all(&message).is_ok()
            {
                number += 1;
            }
        });
        let mut generator = Generator::new(address, Exchange::Echo { size: 64 }, 1).unwrap();
        generator.connect(1).unwrap();
        generator
    }

    fn run_100_exchanges(mut generator: Generator) -> Result<Traffic> {
        generator
            .run(Pace::Fixed { requests_per_second: 1000.0 }, Duration::from_micros(99_500))?;
        Ok(generator.take_traffic())
    }

    #[test]
    fn one_wrong_bit_fails_the_run() {
        if crate::skip::lacks_uring() {
            return;
        }
        let generator = connect_to_echo(|number, message| {
            message[63] ^= u8::from(number == 7);
            true
        });
        assert_eq!(
            run_100_exchanges(generator).unwrap_err().to_string(),
            "the server echoed a wrong byte"
        );
    }

    #[test]
    fn server_that_hangs_up_fails_the_run() {
        if crate::skip::lacks_uring() {
            return;
        }
        let generator = connect_to_echo(|number, _| number < 7);
        assert_eq!(
            run_100_exchanges(generator).unwrap_err().to_string(),
            "the server closed a connection"
        );
    }

    #[test]
    fn stall_at_a_fixed_rate_is_charged_to_every_request_it_held_back() {
        if crate::skip::lacks_uring() {
            return;
        }
        let generator = connect_to_echo(|number, _| {
            if number == 1 {
                thread::sleep(Duration::from_millis(200));
            }
            true
        });
        let traffic = run_100_exchanges(generator).unwrap();
        assert_eq!(traffic.requests, 100);
        assert!(traffic.latency[0].unwrap() >= Duration::from_millis(100), "{traffic:?}");
    }
}
