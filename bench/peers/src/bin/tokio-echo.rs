//! Echo on tokio. The second argument may give the size of each connection's buffer.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

fn main() -> io::Result<()> {
    let size = std::env::args().nth(2).and_then(|size| size.parse().ok());
    peers::serve_on_tokio(|stream| echo(stream, size.unwrap_or(peers::BUFFER_SIZE)))
}

async fn echo(mut stream: TcpStream, buffer_size: usize) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(buffer_size);
    while stream.read_buf(&mut buffer).await? > 0 {
        stream.write_all(&buffer).await?;
        buffer.clear();
    }
    Ok(())
}
