//! The one adapter between rustls and the loop.

use std::io::{self, BufRead, ErrorKind, IoSlice, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use anser_pool::{ByteQueue, Lease};
use anser_reactor::transform::{Broken, Transform};
use rustls::{Connection, HandshakeKind};

use crate::net::TlsInfo;

/// Whole records, and few, so that each is still in the cache when it is copied to the wire.
const ENCRYPTED_AT_ONCE_MAX: usize = 32 << 10;

pub(super) struct Session(Connection);

impl Session {
    pub(super) fn new(connection: Connection) -> Box<Self> {
        Box::new(Self(connection))
    }

    pub(super) fn is_handshaking(&self) -> bool {
        self.0.is_handshaking()
    }

    /// Processes some of `received`, and removes that from its front.
    pub(super) fn feed(&mut self, received: &mut &[u8]) -> io::Result<()> {
        self.0.read_tls(received)?;
        let processed = self.0.process_new_packets();
        processed.map(drop).map_err(|error| io::Error::new(ErrorKind::InvalidData, error))
    }

    /// Hands over the records that are ready to be sent.
    pub(super) fn drain(&mut self, mut send: impl FnMut(&[u8])) {
        while self.0.wants_write() && self.0.write_tls(&mut Sink(&mut send)).is_ok() {}
    }

    fn decrypt(&mut self, mut received: &[u8], input: &mut Lease) -> io::Result<bool> {
        loop {
            let fed = if received.is_empty() { Ok(()) } else { self.feed(&mut received) };
            // What came before a fault is authentic, and is delivered.
            let finished = self.take_plaintext(input);
            fed?;
            if finished || received.is_empty() {
                // rustls shrinks its buffer only before a read, which an idle peer never causes.
                let _ = self.0.read_tls(&mut Silence);
                return Ok(finished);
            }
        }
    }

    /// Returns whether the peer's close_notify comes next.
    fn take_plaintext(&mut self, input: &mut Lease) -> bool {
        let mut reader = self.0.reader();
        while let Ok(plaintext) = reader.fill_buf() {
            let size = plaintext.len();
            if size == 0 {
                return true;
            }
            input.extend_from_slice(plaintext);
            reader.consume(size);
        }
        false
    }

    fn encrypt(&mut self, mut output: &mut [IoSlice<'_>], wire: &mut ByteQueue) -> io::Result<()> {
        self.0.set_buffer_limit(Some(ENCRYPTED_AT_ONCE_MAX));
        loop {
            match self.0.writer().write_vectored(output)? {
                0 => return Err(ErrorKind::WriteZero.into()),
                count => IoSlice::advance_slices(&mut output, count),
            }
            if output.is_empty() {
                return Ok(());
            }
            self.drain(|record| wire.push_copy(record));
        }
    }

    /// Runs `step`, and sends the records or the alert that it leaves. A user's ticket store or
    /// cipher may panic, which must harm no other connection.
    fn attempt<T>(
        &mut self,
        wire: &mut ByteQueue,
        step: impl FnOnce(&mut Self, &mut ByteQueue) -> io::Result<T>,
    ) -> Result<T, Broken> {
        let attempt = AssertUnwindSafe(|| {
            let outcome = step(self, wire);
            self.drain(|record| wire.push_copy(record));
            outcome
                .inspect_err(
                    |error| crate::monitor::log_limited!(debug, %error, "a TLS session failed"),
                )
                .ok()
        });
        catch_unwind(attempt).ok().flatten().ok_or(Broken)
    }
}

impl Transform for Session {
    fn decode(
        &mut self,
        received: &[u8],
        input: &mut Lease,
        wire: &mut ByteQueue,
    ) -> Result<bool, Broken> {
        self.attempt(wire, |session, _| session.decrypt(received, input))
    }

    fn encode(&mut self, output: &mut [IoSlice<'_>], wire: &mut ByteQueue) -> Result<(), Broken> {
        self.attempt(wire, |session, wire| session.encrypt(output, wire))
    }

    fn finish(&mut self, wire: &mut ByteQueue) {
        // Without its close_notify, the peer sees a stream that was cut.
        let _ = self.attempt(wire, |session, _| {
            session.0.send_close_notify();
            Ok(())
        });
    }

    fn info(&self) -> TlsInfo {
        let mut info = TlsInfo::default();
        info.protocol = self.0.alpn_protocol().map(Vec::from);
        if let Connection::Server(server) = &self.0 {
            info.server_name = server.server_name().map(String::from);
        }
        let certificates = self.0.peer_certificates().unwrap_or_default();
        info.peer_certificates = certificates.iter().map(|der| der.to_vec()).collect();
        info.resumed = self.0.handshake_kind() == Some(HandshakeKind::Resumed);
        info
    }
}

/// A writer that takes everything.
struct Sink<F>(F);

impl<F: FnMut(&[u8])> Write for Sink<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (self.0)(bytes);
        Ok(bytes.len())
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        slices.iter().map(|slice| self.write(slice)).sum()
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A reader that has nothing yet.
struct Silence;

impl Read for Silence {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(ErrorKind::WouldBlock.into())
    }
}
