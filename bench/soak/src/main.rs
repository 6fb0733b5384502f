//! Soaks two `http-server`s, one in cleartext and one with TLS, and checks every byte that they
//! send and that they give back what they took.

mod client;
mod exchange;
mod http;
mod server;
mod websocket;
mod wire;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;
use fastrand::Rng;
use futures_util::future::try_join_all;
use tokio::time::{sleep, timeout};

use crate::client::Tally;
use crate::server::{Server, Usage};
use crate::wire::Manner;

/// How many clients of each manner a server has at a time.
const CLIENTS: [(Manner, usize); 4] =
    [(Manner::Prompt, 16), (Manner::Resetting, 12), (Manner::Slow, 8), (Manner::Stalling, 8)];
/// What the allocator's fragments and the tables that only grow may add after the warm-up.
const GROWTH_KIB_MAX: u64 = 2048;
/// Longer than any timeout that a closed client can leave running.
const SETTLING_TIME_MAX: Duration = Duration::from_secs(45);

/// Soaks http-server with HTTP/1.1, HTTP/2, TLS and WebSocket.
#[derive(Parser)]
struct Args {
    /// The http-server binary
    program: PathBuf,
    /// How long the soak lasts, after a warm-up of a tenth as long
    seconds: u32,
    /// More flags for the servers
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    flags: Vec<String>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let args = Args::parse();
    let duration = Duration::from_secs(args.seconds.into());
    let start = |secure| Server::start(&args.program, &args.flags, secure);
    let (cleartext, secure) = (start(false)?, start(true)?);
    tokio::try_join!(soak(&cleartext, duration), soak(&secure, duration))?;
    cleartext.stop()?;
    secure.stop()
}

async fn soak(server: &Server, duration: Duration) -> Result<()> {
    let fresh = server.report("at the start")?;
    let is_idle = |now: Usage| (now.descriptors, now.sockets) == (fresh.descriptors, fresh.sockets);

    load(server, duration / 10).await?;
    // Spare buffers are freed after a second or two.
    sleep(Duration::from_secs(3)).await;
    settle(server, is_idle).await?;
    let warm = server.report("after the warm-up")?;

    let tally = load(server, duration).await?;
    println!("{server}: {tally}");
    ensure!(tally.covers_every_protocol(), "{server}: a protocol got no answer");
    sleep(Duration::from_secs(3)).await;
    settle(server, |now| is_idle(now) && now.memory_kib <= warm.memory_kib + GROWTH_KIB_MAX)
        .await?;
    server.report("at the end").map(drop)
}

async fn load(server: &Server, duration: Duration) -> Result<Tally> {
    let tally = Tally::default();
    let manners = CLIENTS.into_iter().flat_map(|(manner, count)| vec![manner; count]);
    let clients =
        try_join_all(manners.map(|manner| client::run(server, manner, Rng::new(), &tally)));
    let hogs = client::provoke_rebalancing(server, &tally);
    let progress = async {
        for minute in 1.. {
            sleep(Duration::from_secs(60)).await;
            server.report(&format!("in minute {minute}"))?;
        }
        Ok(())
    };
    timeout(duration, async { tokio::try_join!(clients, hogs, progress) })
        .await
        .ok()
        .transpose()?;
    Ok(tally)
}

async fn settle(server: &Server, is_settled: impl Fn(Usage) -> bool) -> Result<()> {
    let start = Instant::now();
    while let now = server.usage()?
        && !is_settled(now)
    {
        ensure!(start.elapsed() < SETTLING_TIME_MAX, "{server}: still holds {now}");
        sleep(Duration::from_millis(200)).await;
    }
    Ok(())
}
