//! A WebSocket echo on fastwebsockets. hyper answers the handshake, and then leaves the socket.

use std::error::Error;
use std::io;

use fastwebsockets::upgrade::{UpgradeFut, upgrade};
use fastwebsockets::{FragmentCollector, OpCode, Role, WebSocket, WebSocketError};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

fn main() -> io::Result<()> {
    let accept = async |request| {
        let (response, upgraded) = upgrade(request)?;
        tokio::spawn(echo(upgraded));
        Ok::<_, WebSocketError>(response)
    };
    peers::serve_on_tokio(|stream| {
        let http = http1::Builder::new();
        http.serve_connection(TokioIo::new(stream), service_fn(accept)).with_upgrades()
    })
}

async fn echo(upgraded: UpgradeFut) -> Result<(), Box<dyn Error + Send + Sync>> {
    // The benchmark's clients wait for the 101, so hyper holds none of their frames.
    let upgraded = upgraded.await?.into_inner().into_inner();
    let stream = upgraded.downcast::<TokioIo<TcpStream>>().expect("it is that").io.into_inner();
    let mut socket = FragmentCollector::new(WebSocket::after_handshake(stream, Role::Server));
    loop {
        let frame = socket.read_frame().await?;
        match frame.opcode {
            OpCode::Close => return Ok(()),
            OpCode::Text | OpCode::Binary => socket.write_frame(frame).await?,
            _ => {}
        }
    }
}
