//! An echo server that reads scattered blocks of a file before each answer.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anser::Conn;
use anser::fs::File;
use clap::Parser;

#[path = "../../peers/src/blocks.rs"]
mod blocks;

async fn echo(conn: Conn, file: File) -> io::Result<()> {
    let blocks = blocks::Blocks::new(file.metadata()?.len);
    while conn.recv().await? > 0 {
        for offset in blocks.next_request() {
            assert_eq!(file.read_at(offset, blocks::SIZE).await?.len(), blocks::SIZE);
        }
        conn.write(conn.take_input());
    }
    Ok(())
}

/// An echo server that reads scattered blocks of a file before each answer.
#[derive(Parser)]
struct Args {
    /// The file to read
    file: PathBuf,
    #[command(flatten)]
    server: anser::cli::Flags,
}

fn main() -> io::Result<ExitCode> {
    let args = Args::parse();
    let file = File::from(std::fs::File::open(args.file)?);
    let server = args.server.into_server("127.0.0.1:7000");
    Ok(anser::cli::run(server.serve(move |conn| echo(conn, file.clone()))))
}
