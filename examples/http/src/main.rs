//! A small httpbin.

use std::path::PathBuf;
use std::process::ExitCode;

use anser_http::Files;
use clap::Parser;

/// A small httpbin.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    server: anser::cli::Flags,
    /// A directory to serve under /static
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let mut router = http_server::router();
    match args.root.map(Files::open) {
        Some(Ok(files)) => router = router.nest("/static", files.into_router()),
        Some(Err(error)) => {
            eprintln!("error: {error}");
            return ExitCode::FAILURE;
        }
        None => {}
    }
    anser::cli::run(args.server.into_server("127.0.0.1:8080").restartable().serve(router))
}
