//! A small httpbin.

use std::process::ExitCode;

use clap::Parser;

/// A small httpbin.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    server: anser::cli::Flags,
}

fn main() -> ExitCode {
    let server = Args::parse().server.into_server("127.0.0.1:8080");
    anser::cli::run(server.serve(http_server::router()))
}
