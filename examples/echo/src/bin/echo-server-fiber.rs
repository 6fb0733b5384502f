//! The echo server in blocking style, on a fiber for each connection.

use std::io::{self, BufRead, Write};
use std::process::ExitCode;

use anser::Conn;
use anser::fiber::{self, Fiber};
use clap::Parser;

fn echo(fiber: &Fiber<'_>, conn: Conn) -> io::Result<()> {
    let (mut reader, mut writer) = (fiber.stream(conn), fiber.stream(conn));
    loop {
        let input = reader.fill_buf()?;
        if input.is_empty() {
            return Ok(());
        }
        let count = writer.write(input)?;
        reader.consume(count);
    }
}

/// Sends back whatever it receives.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    server: anser::cli::Flags,
}

fn main() -> ExitCode {
    let server = Args::parse().server.into_server("127.0.0.1:7000").restartable();
    #[allow(unsafe_code)]
    // SAFETY: `echo` uses no thread-local.
    let handler = |conn| unsafe { fiber::run(move |fiber| echo(fiber, conn)) };
    anser::cli::run(server.serve(handler))
}
