//! Gathers the small parts of responses, so that the connection's queue is touched once.

use std::mem;

use anser::Conn;
use anser::time::{self, Instant};

use crate::serve::Core;
use crate::wire::date::Date;
use crate::wire::http1::{self, Delimiter, Terms};
use crate::{Chunk, Response};

/// With this many bytes unsent, a connection produces no more until the client has read them.
pub(super) const BACKLOG_SIZE: usize = 64 << 10;

/// Borrows the core's scratch space, and queues what it holds when it is dropped.
pub(super) struct Output<'a> {
    conn: Conn,
    core: &'a Core,
    gathered: Vec<u8>,
    /// Bytes in the connection's queue.
    queued: usize,
    date: Date,
    /// When the turn began in which the requests that it answers were read.
    asked: Instant,
}

impl<'a> Output<'a> {
    #[inline]
    pub(super) fn new(conn: Conn, core: &'a Core) -> Self {
        let (gathered, asked) = (core.scratch.take(), time::recent());
        Self { conn, core, gathered, queued: conn.queued(), date: core.date(asked), asked }
    }

    /// For a request from an earlier turn.
    pub(super) fn asked_at(mut self, asked: Instant) -> Self {
        self.asked = asked;
        self
    }

    #[inline]
    pub(super) fn conn(&self) -> Conn {
        self.conn
    }

    #[inline]
    pub(super) fn is_backlogged(&self) -> bool {
        self.queued + self.gathered.len() >= BACKLOG_SIZE
    }

    /// Writes the head, and the body if it is at hand. Returns how to frame what is left.
    #[inline]
    pub(super) fn respond(&mut self, response: &mut Response, terms: &mut Terms) -> Delimiter {
        self.core.http1_answers.note(response.status, self.asked);
        let delimiter = http1::write_head(&mut self.gathered, response, terms, &self.date);
        match response.body.whole() {
            Some(chunk) if delimiter == Delimiter::Length => self.bytes(chunk),
            _ => return delimiter,
        }
        Delimiter::NoBody
    }

    /// Writes one piece of a streamed body.
    pub(super) fn piece(&mut self, mut chunk: Chunk, delimiter: Delimiter) {
        if delimiter != Delimiter::Chunks {
            return self.bytes(&mut chunk);
        }
        http1::write_chunk_size(&mut self.gathered, chunk.len());
        self.bytes(&mut chunk);
        self.gathered.extend_from_slice(b"\r\n");
    }

    pub(super) fn last_chunk(&mut self, trailers: Option<&crate::Headers>) {
        http1::write_last_chunk(&mut self.gathered, trailers);
    }

    #[inline(always)]
    fn bytes(&mut self, chunk: &mut Chunk) {
        let bytes = &**chunk;
        if bytes.len() <= Chunk::COPY_SIZE_MAX {
            return self.gathered.extend_from_slice(bytes);
        }
        self.queue_apart(mem::take(chunk));
    }

    #[inline(never)]
    fn queue_apart(&mut self, chunk: Chunk) {
        self.queued += self.gathered.len() + chunk.len();
        self.queue_gathered();
        chunk.write_to(self.conn);
    }

    #[inline]
    fn queue_gathered(&mut self) {
        if !self.gathered.is_empty() {
            self.conn.write(&self.gathered[..]);
            self.gathered.clear();
        }
    }
}

impl Drop for Output<'_> {
    #[inline]
    fn drop(&mut self) {
        self.queue_gathered();
        self.core.scratch.set(mem::take(&mut self.gathered));
    }
}
