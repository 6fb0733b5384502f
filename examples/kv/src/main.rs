//! A store that speaks the Redis protocol, with its keys sharded over the cores.

use std::process::ExitCode;

use clap::Parser;

/// A store that speaks the Redis protocol: PING, GET, SET, DEL, INCR and MGET.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    server: anser::cli::Flags,
}

fn main() -> ExitCode {
    anser::cli::run(kv_server::mount(
        Args::parse().server.into_server("127.0.0.1:6379").restartable(),
    ))
}
