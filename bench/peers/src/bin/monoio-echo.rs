//! Echo on monoio's io_uring driver.

use std::io;

use monoio::io::{AsyncReadRent, AsyncWriteRentExt};
use monoio::net::{TcpListener, TcpStream};
use monoio::{IoUringDriver, RuntimeBuilder};

fn main() -> io::Result<()> {
    let mut ring = io_uring::IoUring::builder();
    ring.setup_single_issuer().setup_coop_taskrun().setup_cqsize(32768);
    let builder = RuntimeBuilder::<IoUringDriver>::new().uring_builder(ring);
    builder.with_entries(4096).build()?.block_on(async {
        let listener = TcpListener::from_std(peers::listener()?)?;
        loop {
            monoio::spawn(echo(listener.accept().await?.0));
        }
    })
}

async fn echo(mut stream: TcpStream) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(peers::BUFFER_SIZE);
    loop {
        let (received, filled) = stream.read(buffer).await;
        if received? == 0 {
            return Ok(());
        }
        let (sent, emptied) = stream.write_all(filled).await;
        sent?;
        buffer = emptied;
    }
}
