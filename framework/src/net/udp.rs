//! UDP.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::rc::Rc;

use anser_reactor::Descriptor;
use socket2::{Protocol, Socket};

use super::{Datagram, Operation, SocketOption, operation};
use crate::task::checkpoint;

/// A UDP socket on this core. Clones share it, and the last one closes it.
///
/// ```no_run
/// # anser::block_on(async {
/// let socket = anser::net::UdpSocket::bind("127.0.0.1:7000".parse().unwrap())?;
/// let datagram = socket.recv().await?;
/// socket.send_to(datagram.bytes, datagram.peer).await
/// # }).unwrap().unwrap();
/// ```
#[derive(Clone, Debug)]
pub struct UdpSocket(Rc<Shared>);

#[derive(Debug)]
struct Shared {
    descriptor: Descriptor,
    /// The rest of the last batch.
    received: RefCell<VecDeque<Datagram>>,
    /// Whether the kernel is worth asking without a wait.
    promising: Cell<bool>,
}

impl UdpSocket {
    /// Opens a socket on `address`. With port 0 the kernel picks one.
    ///
    /// To serve one address from all workers, see [`Server::serve_udp`](crate::Server::serve_udp).
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        Descriptor::bind_udp(address).map(Self::new)
    }

    /// Puts an existing UDP socket on this core's loop.
    pub fn adopt(socket: impl Into<OwnedFd>) -> io::Result<Self> {
        let socket = Socket::from(socket.into());
        if socket.protocol()? != Some(Protocol::UDP) || socket.r#type()? != socket2::Type::DGRAM {
            return Err(io::Error::new(ErrorKind::InvalidInput, "this is not a UDP socket"));
        }
        Descriptor::adopt(socket.into()).map(Self::new)
    }

    pub(crate) fn new(descriptor: Descriptor) -> Self {
        Self(Rc::new(Shared { descriptor, received: RefCell::default(), promising: false.into() }))
    }

    /// Waits for the next datagram. None is cut short, and none is lost if this is given up.
    ///
    /// Up to 32 are taken from the kernel at once. Several tasks may wait, and each datagram
    /// goes to one of them.
    pub fn recv(&self) -> Operation<'static, Datagram> {
        let socket = self.clone();
        operation(async move {
            checkpoint().await?;
            loop {
                match socket.try_recv() {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    received => return received,
                }
                socket.0.descriptor.readable().await?;
                socket.0.promising.set(true);
            }
        })
    }

    /// Sends `bytes` to `peer` as one datagram, and waits only if the kernel has no room.
    pub fn send_to<'a>(&self, bytes: impl AsRef<[u8]> + 'a, peer: SocketAddr) -> Operation<'a, ()> {
        operation(self.clone().transmit(bytes, Some(peer)))
    }

    /// Like [`send_to`](Self::send_to), to the peer that it is [connected](Self::connect) to.
    pub fn send<'a>(&self, bytes: impl AsRef<[u8]> + 'a) -> Operation<'a, ()> {
        operation(self.clone().transmit(bytes, None))
    }

    /// Receives only from `peer` from now on. If nothing listens there, a later send or receive
    /// fails with `ConnectionRefused`.
    pub fn connect(&self, peer: SocketAddr) -> io::Result<()> {
        self.0.descriptor.connect_udp(peer)
    }

    /// The address that it is bound to.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.descriptor.id().local_addr()
    }

    /// Changes one of the socket's settings.
    pub fn set_option(&self, option: SocketOption) -> io::Result<()> {
        self.0.descriptor.id().set_option(option)
    }

    /// The datagrams that have left the kernel, and that no receive has been given.
    pub(crate) fn take_rest_of_batch(&self) -> VecDeque<Datagram> {
        self.0.received.take()
    }

    fn try_recv(&self) -> io::Result<Datagram> {
        let Shared { descriptor, received, promising } = &*self.0;
        let mut received = received.borrow_mut();
        if received.is_empty() && promising.take() {
            promising.set(descriptor.recv_datagrams(&mut received)?);
        }
        received.pop_front().ok_or(ErrorKind::WouldBlock.into())
    }

    async fn transmit(self, bytes: impl AsRef<[u8]>, peer: Option<SocketAddr>) -> io::Result<()> {
        checkpoint().await?;
        loop {
            match self.0.descriptor.send_datagram(bytes.as_ref(), peer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                sent => return sent,
            }
            self.0.descriptor.writable().await?;
        }
    }
}
