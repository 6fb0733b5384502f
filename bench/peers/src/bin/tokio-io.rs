//! On tokio: UDP echo, or given a file, the echo that reads blocks of it before each answer.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use peers::blocks::{self, Blocks};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};

fn main() -> io::Result<()> {
    match std::env::args().nth(2) {
        Some(path) => {
            let file = &*Box::leak(Box::new(File::open(path)?));
            peers::serve_on_tokio(|stream| read_and_echo(stream, file))
        }
        None => tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(echo()),
    }
}

async fn echo() -> io::Result<()> {
    let (socket, mut buffer) = (UdpSocket::bind(peers::address()).await?, vec![0; 1 << 16]);
    loop {
        let (len, peer) = socket.recv_from(&mut buffer).await?;
        socket.send_to(&buffer[..len], peer).await?;
    }
}

/// As `tokio::fs` does, but without its seek and its copy.
async fn read_and_echo(mut stream: TcpStream, file: &'static File) -> io::Result<()> {
    let blocks = Blocks::new(file.metadata()?.len());
    let (mut message, mut block) = (Vec::with_capacity(peers::BUFFER_SIZE), vec![0; blocks::SIZE]);
    while stream.read_buf(&mut message).await? > 0 {
        for offset in blocks.next_request() {
            let read = move || file.read_exact_at(&mut block, offset).map(|()| block);
            block = tokio::task::spawn_blocking(read).await??;
        }
        stream.write_all(&message).await?;
        message.clear();
    }
    Ok(())
}
