//! The one adapter between rustls and the loop.
//!
//! It lends rustls the bytes for the length of a call. The buffered API would keep 4 KiB for each
//! connection however idle it is, and copy the input through them.

use std::io::{self, ErrorKind, IoSlice};
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use anser_pool::{Buffer, ByteQueue, Lease};
use anser_reactor::transform::{Broken, Transform};
use rustls::client::UnbufferedClientConnection;
use rustls::pki_types::ServerName;
use rustls::server::UnbufferedServerConnection;
use rustls::{ClientConfig, CommonState, HandshakeKind, ServerConfig};

use super::errand::{Errand, Outgoing, Step};
use super::server_name::AskedName;
use crate::monitor::log_limited;
use crate::net::TlsInfo;

/// rustls holds on to all records of a handshake message until the last has come.
const HELD_SIZE_MAX: usize = 64 << 10;

pub(super) struct Session {
    side: Side,
    /// What has been received and is not yet whole.
    held: Vec<u8>,
    /// The peer has sent close_notify.
    is_finished: bool,
}

enum Side {
    Client(UnbufferedClientConnection),
    Server(UnbufferedServerConnection, AskedName),
}

impl Session {
    pub(super) fn client(
        config: Arc<ClientConfig>,
        name: ServerName<'static>,
    ) -> io::Result<Box<Self>> {
        let connection = UnbufferedClientConnection::new(config, name).map_err(io::Error::other)?;
        Ok(Self::new(Side::Client(connection)))
    }

    pub(super) fn server(config: Arc<ServerConfig>) -> io::Result<Box<Self>> {
        let connection = UnbufferedServerConnection::new(config).map_err(io::Error::other)?;
        Ok(Self::new(Side::Server(connection, AskedName::Unread(None))))
    }

    fn new(side: Side) -> Box<Self> {
        Box::new(Self { side, held: Vec::new(), is_finished: false })
    }

    pub(super) fn is_client(&self) -> bool {
        matches!(self.side, Side::Client(_))
    }

    pub(super) fn is_handshaking(&self) -> bool {
        self.side.state().is_handshaking()
    }

    /// Takes all of `received`, and appends the answer or the alert to `wire`. Any plaintext
    /// behind the handshake is kept for the first [`decode`](Transform::decode).
    pub(super) fn shake_hands(&mut self, received: &[u8], wire: &mut Buffer) -> io::Result<()> {
        if let Side::Server(_, name) = &mut self.side {
            name.overhear(received);
        }
        self.run(received, &mut Errand { input: None, outgoing: Outgoing::Nothing, wire })
    }

    /// Lets rustls go on until it needs more than it has received.
    fn run(&mut self, received: &[u8], errand: &mut Errand<'_>) -> io::Result<()> {
        let (mut held, mut joined) = (mem::take(&mut self.held), Buffer::new());
        let held_size = held.len();
        let mut records = if received.is_empty() {
            &mut held[..]
        } else {
            joined.reserve(held_size + received.len());
            joined.extend_from_slice(&held);
            joined.extend_from_slice(received);
            &mut joined[..]
        };
        loop {
            let (used, step) = self.side.step(records, errand);
            records = &mut records[used..];
            match step {
                Ok(Step::Again) => {}
                Ok(Step::PeerFinished) => (self.is_finished, records) = (true, &mut []),
                Ok(Step::Starved) if records.len() > HELD_SIZE_MAX => {
                    let message = "a TLS handshake message takes more than 64 KiB";
                    return Err(io::Error::new(ErrorKind::InvalidData, message));
                }
                Ok(Step::Starved | Step::Paused) => break,
                Err(error) => {
                    // rustls gives what it has to send before it looks at any record.
                    while self.side.state().wants_write()
                        && matches!(self.side.step(&mut [], errand).1, Ok(Step::Again))
                    {
                    }
                    return Err(error);
                }
            }
        }
        let is_untouched = received.is_empty() && records.len() == held_size;
        self.held = if is_untouched { held } else { records.to_vec() };
        Ok(())
    }

    /// Runs an errand, and queues the records or the alert that it leaves. A user's ticket store
    /// or cipher may panic, which must harm no other connection.
    fn attempt(
        &mut self,
        received: &[u8],
        input: Option<&mut Lease>,
        outgoing: Outgoing<'_>,
        wire: &mut ByteQueue,
    ) -> Result<(), Broken> {
        let mut records = Buffer::new();
        let mut errand = Errand { input, outgoing, wire: &mut records };
        let run = AssertUnwindSafe(|| {
            let outcome = self.run(received, &mut errand);
            outcome.inspect_err(|error| log_limited!(debug, %error, "a TLS session failed")).is_ok()
        });
        // After a panic nothing is sent, as the last record may be unwritten.
        let is_done =
            catch_unwind(run).map_err(|_| Broken)? && !matches!(errand.outgoing, Outgoing::Data(_));
        wire.push_lease(records.freeze());
        is_done.then_some(()).ok_or(Broken)
    }
}

impl Side {
    fn state(&self) -> &CommonState {
        match self {
            Self::Client(client) => client,
            Self::Server(server, _) => server,
        }
    }

    /// Also returns how many bytes of `records` rustls is done with.
    fn step(&mut self, records: &mut [u8], errand: &mut Errand<'_>) -> (usize, io::Result<Step>) {
        match self {
            Self::Client(client) => errand.follow(client.process_tls_records(records)),
            Self::Server(server, _) => errand.follow(server.process_tls_records(records)),
        }
    }
}

impl Transform for Session {
    fn decode(
        &mut self,
        received: &[u8],
        input: &mut Lease,
        wire: &mut ByteQueue,
    ) -> Result<bool, Broken> {
        self.attempt(received, Some(input), Outgoing::Nothing, wire).map(|()| self.is_finished)
    }

    fn encode(&mut self, output: &[IoSlice<'_>], wire: &mut ByteQueue) -> Result<(), Broken> {
        self.attempt(&[], None, Outgoing::Data(output), wire)
    }

    fn finish(&mut self, wire: &mut ByteQueue) {
        // Without its close_notify, the peer sees a stream that was cut.
        let _ = self.attempt(&[], None, Outgoing::CloseNotify, wire);
    }

    fn info(&self) -> TlsInfo {
        let (state, mut info) = (self.side.state(), TlsInfo::default());
        info.protocol = state.alpn_protocol().map(Vec::from);
        if let Side::Server(_, AskedName::Read(name)) = &self.side {
            info.server_name.clone_from(name);
        }
        let certificates = state.peer_certificates().unwrap_or_default();
        info.peer_certificates = certificates.iter().map(|der| der.to_vec()).collect();
        info.resumed = state.handshake_kind() == Some(HandshakeKind::Resumed);
        info
    }
}
