//! Passes each connection on to an upstream server.

use std::io;
use std::process::ExitCode;

use anser::net::{self, Target};
use anser::{Conn, coro};
use clap::Parser;

#[coro]
async fn proxy(client: Conn, upstream: Target) -> io::Result<()> {
    let server = net::connect(upstream).await.inspect_err(|_| client.abort())?;
    net::relay(client, *server).await?;
    drop(server);
    Ok(())
}

/// Passes each connection on to an upstream server.
#[derive(Parser)]
struct Args {
    /// HOST:PORT or unix:PATH; a name is looked up for each connection
    #[arg(long, value_name = "HOST:PORT", value_parser = target)]
    upstream: Target,
    #[command(flatten)]
    server: anser::cli::Flags,
}

fn target(text: &str) -> Result<Target, &'static str> {
    let well_formed = match text.rsplit_once(':') {
        _ if text.starts_with("unix:") => text != "unix:",
        Some((host, port)) => !host.is_empty() && port.parse::<u16>().is_ok_and(|port| port > 0),
        None => false,
    };
    well_formed.then(|| text.into()).ok_or("expected HOST:PORT or unix:PATH")
}

fn main() -> ExitCode {
    let Args { upstream, server } = Args::parse();
    let server = server.into_server("127.0.0.1:7001").restartable().descriptors_per_connection(2);
    anser::cli::run(server.serve(move |client| proxy(client, upstream.clone())))
}
