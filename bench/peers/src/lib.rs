//! What the peers share. Each serves from one thread, on the address in its first argument.

pub mod app;
pub mod blocks;

use std::io;
use std::net::{SocketAddr, TcpListener};

use may_minihttp::{HttpServer, HttpService};
use socket2::{Domain, Socket, Type};
use tokio::runtime::Builder;

/// The size of an echo server's receive buffers.
pub const BUFFER_SIZE: usize = 4096;
/// The listen backlog, which is Linux's default limit.
pub const BACKLOG: i32 = 4096;
/// The body of every HTTP response.
pub const BODY: &str = "Hello, World!";

/// The address to listen on.
pub fn address() -> SocketAddr {
    let argument = std::env::args().nth(1).and_then(|text| text.parse().ok());
    argument.expect("the first argument is the address to listen on")
}

/// A listener whose connections inherit `TCP_NODELAY`, which saves a system call for each.
pub fn listener() -> io::Result<TcpListener> {
    let address = address();
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_tcp_nodelay(true)?;
    socket.set_reuse_address(true)?;
    socket.set_reuse_port(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

/// Runs `serve` for each connection on a single-threaded tokio runtime: one core's share of a
/// runtime per core.
pub fn serve_on_tokio<F>(serve: impl Fn(tokio::net::TcpStream) -> F) -> io::Result<()>
where
    F: Future<Output: Send> + Send + 'static,
{
    serve_on(&mut Builder::new_current_thread(), serve)
}

/// Runs `serve` for each connection on any tokio runtime.
pub fn serve_on<F>(
    runtime: &mut Builder,
    serve: impl Fn(tokio::net::TcpStream) -> F,
) -> io::Result<()>
where
    F: Future<Output: Send> + Send + 'static,
{
    let listener = listener()?;
    listener.set_nonblocking(true)?;
    runtime.enable_io().build()?.block_on(async {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        loop {
            tokio::spawn(serve(listener.accept().await?.0));
        }
    })
}

/// Serves HTTP on one worker of may_minihttp.
pub fn serve_on_may(service: impl HttpService + Clone + Send + Sync + 'static) -> io::Result<()> {
    may::config().set_workers(1).set_pool_capacity(1000).set_stack_size(0x1000);
    let server = HttpServer(service).start(address())?;
    server.join().expect("the acceptor does not panic");
    Ok(())
}
