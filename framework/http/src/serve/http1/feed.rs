//! Carries a request's body from the connection to whoever reads it.

use std::future::poll_fn;
use std::io;
use std::time::Duration;

use anser::time::{self, Instant};
use anser::{Conn, Lease};
use http::StatusCode;

use crate::body::cut_short;
use crate::body::pipe::Sender;
use crate::wire::http1::{BodyDecoder, CONTINUE, Framing, Terms};
use crate::{Body, Error, Limits, Result};

/// An unread body up to this size is skipped; a larger one costs its client the connection.
const SKIP_SIZE_MAX: u64 = 256 << 10;

pub(super) struct Feed {
    decoder: BodyDecoder,
    pipe: Sender,
    /// The declared length, or else the bytes that were skipped so far.
    skip_size: u64,
    counts_skipped: bool,
    /// The client holds the body back until it hears 100 Continue.
    uninvited: bool,
    timeout: Duration,
    /// When the wait for the client's next bytes runs out.
    deadline: Option<Instant>,
}

/// How a feed ended.
pub(super) enum Fed {
    /// The next request follows.
    Whole,
    /// Nobody wants the rest, and it is not worth skipping.
    Abandoned,
    Failed(Error),
}

impl Feed {
    pub(super) fn new(terms: Terms, limits: &Limits) -> (Self, Body) {
        let length = match terms.framing {
            Framing::Length(length) => Some(length),
            Framing::Chunked => None,
        };
        let (pipe, body) = Body::piped(length);
        let feed = Self {
            decoder: BodyDecoder::new(terms.framing, limits),
            pipe,
            skip_size: length.unwrap_or(0),
            counts_skipped: length.is_none(),
            uninvited: terms.expects_continue,
            timeout: limits.body_timeout,
            deadline: None,
        };
        (feed, body)
    }

    /// Passes on what came with the head, and says whether that was all.
    pub(super) fn start(&mut self, input: &mut Lease) -> Result<bool> {
        // Leaving an early body alone makes the answer the same however the bytes were cut.
        Ok(!self.uninvited && self.pass_on(input)?)
    }

    /// Feeds the rest. Cancelling this loses nothing, and it can be called again.
    pub(super) async fn run(&mut self, conn: Conn) -> Fed {
        if self.uninvited {
            poll_fn(|cx| self.pipe.poll_wanted(cx)).await;
            self.invite(conn);
        }
        let fed = self.receive(conn).await.unwrap_or_else(|error| {
            self.pipe.finish(Err(error.outline()));
            Fed::Failed(error)
        });
        conn.set_deadline(None);
        fed
    }

    /// Sends 100 Continue, if the client waits for it and someone may still read the body.
    pub(super) fn invite(&mut self, conn: Conn) {
        if self.uninvited && self.has_reader() {
            self.uninvited = false;
            conn.write(CONTINUE);
        }
    }

    pub(super) fn has_reader(&self) -> bool {
        !self.pipe.is_abandoned()
    }

    /// Whether the end of the body will never be reached.
    pub(super) fn is_abandoned(&self) -> bool {
        !self.has_reader() && (self.uninvited || self.skip_size > SKIP_SIZE_MAX)
    }

    async fn receive(&mut self, conn: Conn) -> Result<Fed> {
        loop {
            poll_fn(|cx| self.pipe.poll_room(cx)).await;
            if self.is_abandoned() {
                return Ok(Fed::Abandoned);
            }
            if self.pass_on_input(conn)? {
                return Ok(Fed::Whole);
            }
            self.deadline = self.deadline.or_else(|| Some(time::now() + self.timeout));
            conn.set_deadline(self.deadline);
            match conn.recv().await {
                Ok(1..) => self.deadline = None,
                Err(error) if error.kind() == io::ErrorKind::TimedOut => {
                    return Err(Error::from_status(StatusCode::REQUEST_TIMEOUT));
                }
                Ok(0) | Err(_) => return Err(cut_short()),
            }
        }
    }

    fn pass_on_input(&mut self, conn: Conn) -> Result<bool> {
        let mut input = conn.input();
        let size = input.len();
        let done = self.pass_on(&mut input);
        conn.consume(size - input.len());
        if self.counts_skipped && !self.has_reader() {
            self.skip_size += (size - input.len()) as u64;
        }
        done
    }

    fn pass_on(&mut self, input: &mut Lease) -> Result<bool> {
        while let Some(data) = self.decoder.decode(input)? {
            self.pipe.push(data.into());
        }
        if !self.decoder.is_done() {
            return Ok(false);
        }
        if let Some(trailers) = self.decoder.take_trailers() {
            self.pipe.set_trailers(trailers);
        }
        self.pipe.finish(Ok(()));
        Ok(true)
    }
}
