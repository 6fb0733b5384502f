//! Connections, UDP, and other descriptors.

mod connect;
mod forward;
mod pool;
mod readiness;
pub(crate) mod target;
mod udp;

use std::io;

pub use anser_reactor::transform::TlsInfo;
pub use anser_reactor::{Address, Datagram, Flush, Payload, Recv, SocketOption, Stream};

pub use self::connect::{connect, connect_timeout};
pub use self::forward::{forward, relay};
pub use self::pool::Pool;
pub use self::readiness::Readiness;
pub use self::target::{Target, resolve};
pub use self::udp::UdpSocket;
use crate::{Polled, PooledFuture};

/// An operation of several steps, in this core's pool. Frames and futures alike can await it.
pub type Operation<'a, T> = Polled<PooledFuture<'a, io::Result<T>>>;

fn operation<'a, T>(work: impl Future<Output = io::Result<T>> + 'a) -> Operation<'a, T> {
    Polled(PooledFuture::new(work))
}
