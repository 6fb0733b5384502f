//! A connection behind the standard library's blocking traits.

use std::io::{self, BufRead, ErrorKind, Read, Write};

use super::Fiber;
use crate::{Conn, Lease};

/// The most that one write copies, so that a huge slice is not queued whole.
const WRITE_MAX: usize = 64 << 10;

/// A connection as [`Read`], [`BufRead`] and [`Write`], from [`Fiber::stream`].
///
/// It needs no `BufReader` or `BufWriter`. What it has not read stays in the connection's input,
/// and what it has written leaves without a flush.
pub struct FiberStream<'a> {
    fiber: &'a Fiber<'a>,
    conn: Conn,
    /// What `fill_buf` last lent out.
    lent: Lease,
}

impl<'a> FiberStream<'a> {
    pub(super) fn new(fiber: &'a Fiber<'a>, conn: Conn) -> Self {
        Self { fiber, conn, lent: Lease::new() }
    }
}

impl BufRead for FiberStream<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.lent = self.conn.input();
        // A receive may report bytes that were read while none was waiting.
        while self.lent.is_empty() && self.fiber.perform(self.conn.recv())? > 0 {
            self.lent = self.conn.input();
        }
        Ok(&self.lent)
    }

    fn consume(&mut self, count: usize) {
        self.lent = Lease::new();
        self.conn.consume(count);
    }
}

impl Read for FiberStream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

impl Write for FiberStream<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(WRITE_MAX)];
        loop {
            match self.conn.try_write(bytes) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.flush()?,
                outcome => return outcome.map(|()| bytes.len()),
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.fiber.perform(self.conn.flush()).map(drop)
    }
}
