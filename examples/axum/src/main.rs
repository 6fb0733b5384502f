//! An axum application on Anser.

use std::process::ExitCode;

use clap::Parser;

/// An axum application on Anser.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    server: anser::cli::Flags,
}

fn main() -> ExitCode {
    anser::cli::run(axum_example::serve(
        Args::parse().server.into_server("127.0.0.1:8080").restartable(),
    ))
}
