//! Sends back each datagram that it receives.

use std::process::ExitCode;

use anser::net::{Datagram, UdpSocket};
use clap::Parser;

/// Sends back each datagram that it receives.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    server: anser::cli::Flags,
}

fn main() -> ExitCode {
    let echo = |socket: UdpSocket, Datagram { bytes, peer }| socket.send_to(bytes, peer);
    anser::cli::run(
        Args::parse().server.into_server("127.0.0.1:7000").restartable().serve_udp(echo),
    )
}
