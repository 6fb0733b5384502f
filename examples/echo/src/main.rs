//! Sends back whatever it receives.

use std::io;
use std::process::ExitCode;

use anser::{Conn, coro};
use clap::Parser;

#[coro]
async fn echo(conn: Conn) -> io::Result<()> {
    while conn.recv().at_rest().await? > 0 {
        conn.write(conn.take_input());
    }
    Ok(())
}

/// Sends back whatever it receives.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    server: anser::cli::Flags,
}

fn main() -> ExitCode {
    anser::cli::run(
        Args::parse().server.into_server("127.0.0.1:7000").restartable().serve_movable(echo),
    )
}
