//! Clients for what the generator cannot do: messages that outgrow a socket's buffer, and readers
//! that take their time.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hdrhistogram::Histogram;

use crate::exchange::noise;
use crate::generator::Traffic;

const PATIENCE: Duration = Duration::from_secs(20);
const READ_SIZE: usize = 256 << 10;

/// Has each connection echo `size` bytes over and over, reading while it writes.
pub fn echo(server: SocketAddr, count: u32, size: usize, duration: Duration) -> Result<Traffic> {
    struct Trip {
        stream: TcpStream,
        began: Instant,
        sent: usize,
        received: usize,
    }
    let message: Vec<_> = noise().take(size).collect();
    let (mut buffer, mut latencies) = (vec![0; READ_SIZE], Histogram::<u64>::new(3)?);
    let streams = (0..count).map(|_| dial(server)).collect::<io::Result<Vec<_>>>()?;
    let began = Instant::now();
    let mut trips: Vec<_> =
        streams.into_iter().map(|stream| Trip { stream, began, sent: 0, received: 0 }).collect();
    while !trips.is_empty() {
        for trip in &mut trips {
            if trip.sent < size {
                trip.sent += unless_blocked(trip.stream.write(&message[trip.sent..]))?;
            }
            let count = unless_blocked(trip.stream.read(&mut buffer))?;
            let is_right = message[trip.received..].starts_with(&buffer[..count]);
            ensure!(is_right, "the server echoed a wrong byte");
            trip.received += count;
            ensure!(trip.began.elapsed() < PATIENCE, "an echo took more than {PATIENCE:?}");
            if trip.received == size {
                latencies.record(trip.began.elapsed().as_nanos() as u64)?;
                if began.elapsed() < duration {
                    (trip.began, trip.sent, trip.received) = (Instant::now(), 0, 0);
                }
            }
        }
        trips.retain(|trip| trip.received < size);
    }
    Ok(Traffic::timed(latencies.len(), began.elapsed(), &latencies))
}

/// Clients in the middle of a long download, who read only when they are told to.
pub struct SlowReaders(Vec<TcpStream>);

impl SlowReaders {
    pub fn connect(server: SocketAddr, count: u32) -> Result<Self> {
        let begin = |_| {
            let mut stream = dial(server)?;
            stream.write_all(b"GET /bytes/1000000000 HTTP/1.1\r\nHost: bench\r\n\r\n")?;
            Ok(stream)
        };
        let readers = (0..count).map(begin).collect::<Result<_>>()?;
        // Until the server has filled their sockets.
        std::thread::sleep(Duration::from_millis(3) * count);
        Ok(Self(readers))
    }

    /// Has each take 4 KiB.
    pub fn sip(&mut self) -> Result<()> {
        self.0.iter_mut().try_for_each(|it| unless_blocked(it.read(&mut [0; 4096])).map(drop))
    }
}

fn dial(server: SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(server)?;
    stream.set_nodelay(true)?;
    stream.set_nonblocking(true)?;
    Ok(stream)
}

fn unless_blocked(outcome: io::Result<usize>) -> Result<usize> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(0),
        Ok(0) => anyhow::bail!("the server closed a connection"),
        outcome => Ok(outcome?),
    }
}
