//! Echo on compio's io_uring driver. The second argument is how many connections to expect.

use std::io;
use std::num::NonZero;
use std::pin::pin;

use compio::BufResult;
use compio::driver::ProactorBuilder;
use compio::io::{AsyncRead, AsyncReadMulti, AsyncWriteExt};
use compio::net::{TcpListener, TcpStream};
use compio::runtime::{Runtime, spawn};
use futures_util::StreamExt;

const POOL_SIZE: NonZero<u16> = NonZero::new(1024).unwrap();

fn main() -> io::Result<()> {
    // Multishot receives from a pool are the faster way, until the connections outnumber its buffers.
    let connections = std::env::args().nth(2).and_then(|text| text.parse().ok());
    let multishot = connections.is_some_and(|count: NonZero<u16>| count <= POOL_SIZE);
    let mut ring = ProactorBuilder::new();
    ring.capacity(4096).cqsize(32768);
    ring.single_issuer(true).defer_taskrun(true).coop_taskrun(true).taskrun_flag(true);
    ring.buffer_pool_size(POOL_SIZE);
    ring.buffer_pool_buffer_len(peers::BUFFER_SIZE);
    Runtime::builder().with_proactor(ring).build()?.block_on(async {
        let listener = TcpListener::from_std(peers::listener()?)?;
        loop {
            let (stream, _) = listener.accept().await?;
            if multishot {
                spawn(echo_multishot(stream)).detach();
            } else {
                spawn(echo_owned(stream)).detach();
            }
        }
    })
}

async fn echo_owned(mut stream: TcpStream) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(peers::BUFFER_SIZE);
    loop {
        let BufResult(received, filled) = stream.read(buffer).await;
        if received? == 0 {
            return Ok(());
        }
        let BufResult(sent, emptied) = stream.write_all(filled).await;
        sent?;
        buffer = emptied;
        buffer.clear();
    }
}

async fn echo_multishot(stream: TcpStream) -> io::Result<()> {
    let (mut reader, mut writer) = (&stream, &stream);
    let mut buffers = pin!(reader.read_multi(0));
    while let Some(received) = buffers.next().await {
        match received {
            Ok(buffer) => writer.write_all(buffer).await.0?,
            // The pool ran dry, and the next poll receives again.
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
