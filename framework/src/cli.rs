//! The command-line flags that servers have in common.
//!
//! ```no_run
//! use clap::Parser;
//!
//! #[derive(Parser)]
//! struct Args {
//!     #[command(flatten)]
//!     server: anser::cli::Flags,
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     let server = Args::parse().server.into_server("127.0.0.1:7000");
//!     anser::cli::run(server.serve(async |conn: anser::Conn| conn.write("hello\n")))
//! }
//! ```

use std::num::NonZero;
use std::process::ExitCode;
use std::time::Duration;
use std::{env, io};

use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use clap::ArgAction;
use clap::builder::BoolishValueParser;

use crate::{Driver, Server};

/// Flags for a [`Server`], to flatten into a program's own.
#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Flags {
    /// HOST:PORT or unix:PATH to listen on; may be given several times
    #[arg(long, value_name = "ADDR")]
    listen: Vec<String>,
    /// Worker threads [default: one for each allowed CPU]
    #[arg(long, value_name = "N")]
    workers: Option<NonZero<usize>>,
    /// Pin each worker to a CPU [default: if the workers cover the allowed CPUs]
    #[arg(long, value_name = "BOOL")]
    pin: Option<bool>,
    /// Move connections from an overloaded worker to one that has room
    #[arg(long, value_name = "on|off", default_value = "on", action = ArgAction::Set, value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    rebalance: bool,
    /// Save CPU under load by answering more at once, for up to 200 µs more latency
    #[arg(long)]
    batching: bool,
    /// The kernel interface to use
    #[arg(long, value_enum, default_value_t)]
    driver: Driver,
    /// Connections served at once, by all workers together [default: what descriptors allow]
    #[arg(long, value_name = "N")]
    max_connections: Option<NonZero<usize>>,
    /// Close a connection that is silent for this long; 0 means never
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    idle_timeout: Option<Duration>,
    /// How long to go on accepting after SIGTERM or SIGINT, while not ready [default: 0]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    drain_delay: Option<Duration>,
    /// Close idle connections over this long in a drain, not all at once [default: 0]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    drain_spread: Option<Duration>,
    /// How long work may go on once accepting has stopped [default: 30]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    drain_timeout: Option<Duration>,
    /// HOST:PORT or unix:PATH for /healthz, /readyz, /metrics and /tasks; keep it private
    #[arg(long, value_name = "ADDR")]
    admin: Option<String>,
    /// Log a handler that holds its core for this long; 0 means never [default: 0.1]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    stall_threshold: Option<Duration>,
    /// Require a PROXY protocol header, version 1 or 2, on each connection
    #[arg(long)]
    proxy_protocol: bool,
    /// Share the port with other processes that pass this flag
    #[arg(long)]
    share_port: bool,
    /// Speak TLS, with this PEM chain of certificates; several are chosen among by name
    #[cfg(feature = "tls")]
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Vec<std::path::PathBuf>,
    /// The PEM private key of each --tls-cert, in the same order; SIGHUP reads both again
    #[cfg(feature = "tls")]
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Vec<std::path::PathBuf>,
}

impl Flags {
    /// A server with these settings, which listens on `default_address` unless told otherwise
    /// by a flag or by [systemd](Server::socket_activation).
    pub fn into_server(mut self, default_address: &str) -> Server {
        if self.listen.is_empty() {
            self.listen.push(default_address.to_owned());
        }
        let mut server =
            self.listen.iter().fold(Server::new(), Server::listen).socket_activation(true);
        if let Some(workers) = self.workers {
            server = server.workers(workers.get());
        }
        if let Some(pin) = self.pin {
            server = server.pin(pin);
        }
        if let Some(max) = self.max_connections {
            server = server.max_connections(max.get());
        }
        if let Some(timeout) = self.idle_timeout {
            server = server.idle_timeout(Some(timeout).filter(|timeout| !timeout.is_zero()));
        }
        if let Some(delay) = self.drain_delay {
            server = server.drain_delay(delay);
        }
        if let Some(window) = self.drain_spread {
            server = server.drain_spread(window);
        }
        if let Some(timeout) = self.drain_timeout {
            server = server.drain_timeout(timeout);
        }
        if let Some(threshold) = self.stall_threshold {
            server = server.stall_threshold(Some(threshold).filter(|it| !it.is_zero()));
        }
        if let Some(address) = &self.admin {
            server = server.admin(address);
        }
        #[cfg(feature = "tls")]
        if !self.tls_cert.is_empty() {
            server = server.tls_from_files(&self.tls_cert, &self.tls_key);
        }
        server
            .driver(self.driver)
            .rebalance(self.rebalance)
            .batching(self.batching)
            .share_port(self.share_port)
            .proxy_protocol(self.proxy_protocol)
    }
}

/// [Runs](Server::run) `server`, and reports a failure in one line on standard error.
///
/// Unless the program has set a [`tracing`] subscriber, the log goes to standard error too, with
/// [all panics](crate::monitor::log_all_panics). `RUST_LOG` filters it, at `info` by default.
pub fn run(server: Server) -> ExitCode {
    match show_log().and_then(|()| server.run()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn show_log() -> io::Result<()> {
    let wanted = env::var("RUST_LOG").ok().filter(|text| !text.is_empty());
    let filter: Targets = wanted.as_deref().unwrap_or("info").parse().map_err(|error| {
        io::Error::other(format!("RUST_LOG must be like `debug` or `info,anser=debug`: {error}"))
    })?;
    // A closed output is no reason to stop serving, and reporting one would panic.
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).log_internal_errors(false);
    if tracing_subscriber::registry().with(filter).with(lines).try_init().is_ok() {
        crate::monitor::log_all_panics();
    }
    Ok(())
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or("expected seconds, such as 30 or 0.5")
}
