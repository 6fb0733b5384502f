//! On compio: UDP echo, or given a file, the echo that reads blocks of it before each answer.

use std::io;

use compio::BufResult;
use compio::driver::ProactorBuilder;
use compio::fs::File;
use compio::io::{AsyncRead, AsyncReadAt, AsyncWriteExt};
use compio::net::{TcpListener, TcpStream, UdpSocket};
use compio::runtime::{Runtime, spawn};
use peers::blocks::{self, Blocks};

/// With one task, each datagram would cost two trips through the ring.
const UDP_TASKS: usize = 16;

fn main() -> io::Result<()> {
    let mut ring = ProactorBuilder::new();
    ring.single_issuer(true).defer_taskrun(true).coop_taskrun(true).taskrun_flag(true);
    Runtime::builder().with_proactor(ring).build()?.block_on(async {
        let Some(path) = std::env::args().nth(2) else {
            let socket = UdpSocket::bind(peers::address()).await?;
            (1..UDP_TASKS).for_each(|_| spawn(echo(socket.clone())).detach());
            return echo(socket).await;
        };
        let (file, listener) =
            (File::open(path).await?, TcpListener::from_std(peers::listener()?)?);
        let len = file.metadata().await?.len();
        loop {
            spawn(read_and_echo(listener.accept().await?.0, file.clone(), len)).detach();
        }
    })
}

async fn echo(socket: UdpSocket) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(1 << 16);
    loop {
        let BufResult(received, filled) = socket.recv_from(buffer).await;
        let BufResult(sent, emptied) = socket.send_to(filled, received?.1).await;
        sent?;
        buffer = emptied;
        buffer.clear();
    }
}

async fn read_and_echo(mut stream: TcpStream, file: File, len: u64) -> io::Result<()> {
    let blocks = Blocks::new(len);
    let mut message = Vec::with_capacity(peers::BUFFER_SIZE);
    let mut block = Vec::with_capacity(blocks::SIZE);
    loop {
        let BufResult(received, filled) = stream.read(message).await;
        if received? == 0 {
            return Ok(());
        }
        for offset in blocks.next_request() {
            let BufResult(read, full) = file.read_at(block, offset).await;
            assert_eq!(read?, blocks::SIZE);
            block = full;
            block.clear();
        }
        let BufResult(sent, emptied) = stream.write_all(filled).await;
        sent?;
        message = emptied;
        message.clear();
    }
}
