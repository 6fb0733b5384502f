//! A client, which makes one connection after another.

use std::cell::Cell;
use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result};
use fastrand::Rng;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};
use tokio::time::sleep;

use crate::server::Server;
use crate::wire::{self, Manner};
use crate::{http, websocket};

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for S {}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Protocol {
    Http1,
    Http2,
    WebSocket,
    Chat,
    /// HTTP/1.1 that overloads its worker.
    Hog,
}

const PROTOCOLS: [Protocol; 5] =
    [Protocol::Http1, Protocol::Http2, Protocol::WebSocket, Protocol::Chat, Protocol::Hog];

#[derive(Default)]
pub struct Tally {
    connections: Cell<u64>,
    broken_off: Cell<u64>,
    /// Hogs that were seen to change workers.
    moves: Cell<u64>,
    checked: [Checked; PROTOCOLS.len()],
}

/// What one protocol's clients have found to be right.
#[derive(Default)]
pub struct Checked {
    pub answers: Cell<u64>,
    pub bytes: Cell<u64>,
}

/// Goes on until it is dropped, or finds a fault.
pub async fn run(server: &Server, manner: Manner, mut rng: Rng, tally: &Tally) -> Result<()> {
    loop {
        let protocol = PROTOCOLS[rng.usize(..Protocol::Hog as usize)];
        connect(server, manner, protocol, rng.fork(), tally).await?;
        pause(&mut rng).await;
    }
}

/// Now and then two hogs arrive. If one worker gets both, it should hand connections on.
pub async fn provoke_rebalancing(server: &Server, tally: &Tally) -> Result<()> {
    loop {
        let hog = || connect(server, Manner::Prompt, Protocol::Hog, Rng::new(), tally);
        tokio::try_join!(hog(), hog())?;
        sleep(Duration::from_secs(fastrand::u64(10..30))).await;
    }
}

async fn connect(
    server: &Server,
    manner: Manner,
    protocol: Protocol,
    mut rng: Rng,
    tally: &Tally,
) -> Result<()> {
    let (near, far) = tokio::io::duplex(32 << 10);
    tally.connections.update(|count| count + 1);
    let outcome = tokio::select! {
        // A library that has finished drops its end, which the wire must not report.
        biased;
        outcome = converse(server, protocol, near, rng.fork(), tally) => outcome,
        outcome = wire::carry(far, server.address, manner, rng) => {
            tally.broken_off.update(|count| count + 1);
            outcome
        }
    };
    outcome.with_context(|| format!("{server}: a {manner:?} client of {protocol:?}"))
}

/// Keeps the whole soak to a fraction of a core.
pub async fn pause(rng: &mut Rng) {
    sleep(Duration::from_millis(rng.u64(..300))).await;
}

async fn converse(
    server: &Server,
    protocol: Protocol,
    stream: DuplexStream,
    rng: Rng,
    tally: &Tally,
) -> Result<()> {
    let checked = &tally.checked[protocol as usize];
    let stream: Box<dyn Stream> = match &server.tls {
        Some(tls) => {
            let name = if protocol == Protocol::Http2 { "h2" } else { "http/1.1" };
            let tls = tls.with_alpn(vec![name.into()]);
            Box::new(tls.connect("localhost".try_into()?, stream).await?)
        }
        None => Box::new(stream),
    };
    match protocol {
        Protocol::Http1 => http::version_1(stream, rng, checked).await,
        Protocol::Http2 => http::version_2(stream, rng, checked).await,
        Protocol::WebSocket => websocket::echo(stream, rng, checked).await,
        Protocol::Chat => websocket::chat(stream, rng, checked).await,
        Protocol::Hog => http::hog(stream, rng, checked, &tally.moves).await,
    }
}

impl Tally {
    pub fn covers_every_protocol(&self) -> bool {
        self.checked.iter().all(|checked| checked.answers.get() > 0)
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} connections, {} broken off", self.connections.get(), self.broken_off.get())?;
        write!(f, ", {} hogs moved", self.moves.get())?;
        for (protocol, Checked { answers, bytes }) in PROTOCOLS.iter().zip(&self.checked) {
            write!(f, "; {protocol:?} {} answers, {} MiB", answers.get(), bytes.get() >> 20)?;
        }
        Ok(())
    }
}
