//! Servers and clients that the sweeps share.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use anser::sim::{self, Faults, SimulatedServer, Simulation};
use anser::{Conn, Server, join, net, task, time};

/// A sweep in which every byte must arrive.
pub fn reliable(seeds: u64) -> Simulation {
    Simulation::new().seeds(seeds).without(Faults::RESETS)
}

pub fn server() -> Server {
    Server::bind("127.0.0.1:7000")
}

pub async fn echo(conn: Conn) -> io::Result<()> {
    while conn.recv().await? > 0 {
        conn.write(conn.take_input());
        conn.flush().await?;
    }
    Ok(())
}

/// Up to `2^bits` bytes, and often far fewer.
pub fn message(bits: usize) -> Vec<u8> {
    sim::random_bytes(sim::random(1..=1 << sim::random(..=bits)))
}

/// About as long as a few packets take, so that it races with them.
pub fn moment() -> Duration {
    Duration::from_micros(sim::random(..4000) as u64)
}

pub async fn read_to_end(conn: Conn) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while conn.recv().await? > 0 {
        bytes.extend_from_slice(&conn.take_input());
    }
    Ok(bytes)
}

/// Sends `message`, and checks each byte of its echo as it arrives.
pub async fn round_trip(conn: Conn, message: &[u8]) -> io::Result<()> {
    conn.write(message);
    expect(conn, message).await
}

pub async fn expect(conn: Conn, mut expected: &[u8]) -> io::Result<()> {
    while !expected.is_empty() {
        if conn.recv().await? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        expected = expected.strip_prefix(&*conn.take_input()).expect("the bytes are as sent");
    }
    Ok(())
}

pub async fn converse(address: SocketAddr) -> io::Result<()> {
    talk(*net::connect(address).await?).await
}

/// Has an echo server make a few round trips, then a stream with pauses and a half-close.
pub async fn talk(conn: Conn) -> io::Result<()> {
    for _ in 0..sim::random(..4) {
        round_trip(conn, &message(12)).await?;
    }
    let pieces: Vec<_> = (0..sim::random(..5)).map(|_| message(16)).collect();
    let whole = pieces.concat();
    let writing = async {
        for piece in pieces {
            conn.write(piece);
            time::sleep(moment()).await?;
        }
        conn.shutdown();
        io::Result::Ok(())
    };
    let (written, read) = join(writing, expect(conn, &whole)).await;
    written.and(read)?;
    assert_eq!(conn.recv().await?, 0, "more came back than was sent");
    Ok(())
}

/// Runs from one to four clients at once, and returns how each fared.
pub async fn crowd<C>(
    server: &SimulatedServer,
    client: impl Fn(SocketAddr) -> C,
) -> Vec<io::Result<()>>
where
    C: Future<Output = io::Result<()>> + 'static,
{
    let spawn = |_| task::spawn(client(server.local_addr()));
    let clients: Vec<_> = (0..sim::random(1..=4)).map(spawn).collect();
    let mut outcomes = Vec::new();
    for client in clients {
        outcomes.push(client.await.flatten());
    }
    outcomes
}

/// Starts `server`, and requires a crowd of [conversations](converse) with it to succeed.
pub async fn check_echo(server: Server) -> io::Result<()> {
    crowd(&sim::start(server).await?, converse).await.into_iter().collect()
}

/// Requires that a client succeeded, or failed as a reset makes it.
pub fn assert_done_or_reset(outcome: io::Result<()>) {
    let resets = [ErrorKind::ConnectionReset, ErrorKind::BrokenPipe];
    assert!(
        outcome.as_ref().err().is_none_or(|error| resets.contains(&error.kind())),
        "{outcome:?}"
    );
}
