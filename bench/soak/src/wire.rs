//! What lies between a client library and its socket, and makes it slow or rude.

use std::cell::Cell;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};

use crate::exchange::size_up_to;

/// No client is silent for this long, so the server has hung.
const SILENCE_MAX: Duration = Duration::from_secs(25);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Manner {
    Prompt,
    /// Sends and takes pieces of any size, down to a byte, with pauses between them.
    Slow,
    /// Resets the connection at any point, from the handshake on.
    Resetting,
    /// Neither sends nor reads from some point on, often for longer than the server's timeouts.
    Stalling,
}

/// Connects `library` to `server`, and returns only if it breaks the connection off.
pub async fn carry(
    mut library: DuplexStream,
    server: SocketAddr,
    manner: Manner,
    mut rng: Rng,
) -> Result<()> {
    let socket = TcpSocket::new_v4()?;
    if manner != Manner::Prompt {
        socket.set_recv_buffer_size(32 << 10)?;
    }
    let mut socket = socket.connect(server).await?;
    socket.set_nodelay(true)?;
    let lifetime = match manner {
        Manner::Prompt | Manner::Slow => Duration::MAX,
        Manner::Resetting | Manner::Stalling => {
            Duration::from_micros(size_up_to(&mut rng, 20) as u64)
        }
    };
    let copying = copy_both_ways(&mut library, &mut socket, manner, &mut rng);
    timeout(lifetime, copying).await.ok().transpose()?;
    match manner {
        Manner::Stalling => sleep(Duration::from_secs(rng.u64(..45))).await,
        _ => socket.set_zero_linger()?,
    }
    Ok(())
}

async fn copy_both_ways(
    library: &mut DuplexStream,
    socket: &mut TcpStream,
    manner: Manner,
    rng: &mut Rng,
) -> Result<()> {
    let ((requests, to_library), (responses, to_server)) =
        (tokio::io::split(library), socket.split());
    let last = Cell::new(Instant::now());
    let pace = |rng: &mut Rng| (manner == Manner::Slow).then(|| rng.fork());
    let up = copy(requests, to_server, pace(rng), &last);
    let down = copy(responses, to_library, pace(rng), &last);
    tokio::try_join!(up, down, watch(&last)).map(drop)
}

async fn copy(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut pace: Option<Rng>,
    last: &Cell<Instant>,
) -> Result<()> {
    let mut buffer = vec![0; 32 << 10];
    loop {
        let size = pace.as_mut().map_or(buffer.len(), |rng| size_up_to(rng, 15).max(1));
        match from.read(&mut buffer[..size]).await? {
            0 => return Ok(to.shutdown().await?),
            count => to.write_all(&buffer[..count]).await?,
        }
        last.set(Instant::now());
        if let Some(rng) = &mut pace {
            sleep(Duration::from_millis(rng.u64(..20))).await;
        }
    }
}

async fn watch(last: &Cell<Instant>) -> Result<()> {
    loop {
        sleep(SILENCE_MAX).await;
        ensure!(last.get().elapsed() < SILENCE_MAX, "no byte has passed for {SILENCE_MAX:?}");
    }
}
