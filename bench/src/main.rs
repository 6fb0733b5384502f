//! Anser's benchmark: a runner that compares servers, and the floor and load generator that it
//! uses. `docs/performance.md` describes the method.

mod bulk;
mod chart;
mod contenders;
mod exchange;
mod floor;
mod generator;
mod http2;
mod os;
mod report;
mod ring;
mod round;
mod runner;
mod server;
mod skew;
#[cfg(test)]
mod skip;
mod tls;
mod tools;
mod websocket;
mod workloads;

use std::net::SocketAddr;
use std::num::NonZero;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, Parser, Subcommand, value_parser};

use crate::exchange::{BROWSER_FIELDS, Exchange, Page};
use crate::generator::{Generator, Pace};

/// The largest table of direct descriptors that Linux allows.
const SLOTS_MAX: u64 = 1 << 20;

/// Compares servers by the CPU and memory that they spend on the same load.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    part: Option<Part>,
    #[command(flatten)]
    runner: runner::Options,
}

#[derive(Subcommand)]
enum Part {
    /// Run the floor alone
    Floor {
        protocol: floor::Protocol,
        /// The address to listen on
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
        listen: SocketAddr,
    },
    /// Run the load generator alone, against a server that is already listening
    Load(Load),
}

#[derive(Args)]
struct Load {
    /// The server's address
    address: SocketAddr,
    /// How many connections to keep open
    #[arg(short, long, default_value_t = 256, value_parser = value_parser!(u32).range(1..))]
    connections: u32,
    /// How long to run
    #[arg(short, long, default_value = "5", value_parser = parse_seconds)]
    seconds: Duration,
    /// Requests a second [default: a closed loop]
    #[arg(short, long)]
    rate: Option<NonZero<u32>>,
    /// The size of an echo message, in bytes
    #[arg(long, default_value = "64", conflicts_with = "http")]
    size: NonZero<u16>,
    /// Send `GET /` with browser headers instead of echo messages
    #[arg(long)]
    http: bool,
    /// Send this many requests at once, with Host only
    #[arg(long, value_name = "DEPTH", requires = "http")]
    pipeline: Option<NonZero<u8>>,
}

fn main() -> Result<()> {
    let cli = Cli::parse();
    let descriptors_max = os::raise_descriptor_limit()?;
    match cli.part {
        None => runner::run(&cli.runner),
        Some(Part::Load(load)) => load.run(),
        Some(Part::Floor { protocol, listen }) => {
            let listener =
                floor::listen(listen).with_context(|| format!("cannot listen on {listen}"))?;
            println!("listening on {}", listener.local_addr()?);
            Ok(floor::serve(listener, protocol, descriptors_max.min(SLOTS_MAX) as u32)?)
        }
    }
}

impl Load {
    fn run(self) -> Result<()> {
        let exchange = match (self.http, self.pipeline) {
            (false, _) => Exchange::Echo { size: self.size.get().into() },
            (true, None) => Exchange::Http { page: Page::HELLO, fields: BROWSER_FIELDS, depth: 1 },
            (true, Some(depth)) => {
                Exchange::Http { page: Page::HELLO, fields: &[], depth: depth.get().into() }
            }
        };
        let pace = self.rate.map_or(Pace::ClosedLoop, |rate| Pace::Fixed {
            requests_per_second: rate.get().into(),
        });
        let mut generator = Generator::new(self.address, exchange, self.connections)?;
        generator.connect(self.connections)?;
        generator.run(pace, self.seconds)?;
        let traffic = generator.take_traffic();
        let [p50, p99, p999] = traffic.latency.map(Option::unwrap_or_default);
        let (requests, rate) = (traffic.requests, traffic.requests_per_second());
        println!(
            "{requests} requests, {rate:.0} a second, p50 {p50:.1?}, p99 {p99:.1?}, p99.9 {p999:.1?}"
        );
        Ok(())
    }
}

fn parse_seconds(text: &str) -> Result<Duration> {
    let seconds: f64 = text.parse()?;
    ensure!((0.001..=86_400.0).contains(&seconds), "expected between a millisecond and a day");
    Ok(Duration::from_secs_f64(seconds))
}
