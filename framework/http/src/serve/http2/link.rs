//! The connection as its streams see it: the way out, and the state that they share.

use std::mem;
use std::rc::Rc;
use std::time::Duration;

use anser::net::SocketOption;
use anser::time::{self, Instant};
use anser::{Buffer, Conn};

use super::Session;
use crate::serve::Core;
use crate::wire::http2::frame::{self, PAYLOAD_SIZE_MAX, STREAM_ID_MAX, WINDOW_DEFAULT};
use crate::wire::http2::{self as wire, ErrorCode, StreamId};
use crate::{Chunk, Limits, Response};

/// With this many bytes unsent, bodies that take turns wait for the client to read.
const BACKLOG_SIZE: usize = 256 << 10;
/// With this many, input waits as well. The gap lets short answers overtake long ones.
const CONGESTION_SIZE: usize = 2 * BACKLOG_SIZE;
/// The streams' own windows bound what is held, so this one only has to stay out of the way.
const RECEIVE_WINDOW: u32 = 16 << 20;
/// How many answers to control frames may be queued for a client that is not reading them.
const REPLY_COUNT_MAX: u32 = 1024;
/// How long the last GOAWAY waits for the answer to the PING behind the first.
const ROUND_TRIP_MAX: Duration = Duration::from_secs(1);
const FAREWELL_PING: [u8; 8] = *b"farewell";

pub(super) struct Link {
    pub(super) conn: Conn,
    pub(super) core: Rc<Core>,
    pub(super) session: Box<Session>,
    /// This turn's frames, so that the connection's queue is touched once.
    pub(super) out: Buffer,
    /// Bytes in the connection's queue.
    queued: usize,
    pub(super) leaving: Leaving,
    /// When this turn began.
    pub(super) now: Instant,
    /// When some stream's body last moved, each way.
    pub(super) data_received: Instant,
    pub(super) data_sent: Instant,
    /// How many streams hold a wide window for their request's body.
    pub(super) wide_count: usize,
}

/// The steps of a graceful close (RFC 9113, section 6.8).
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Leaving {
    No,
    /// Streams that the client opens before it hears of this are still served.
    Announced {
        until: Instant,
    },
    /// No later stream is served.
    After(StreamId),
}

impl Link {
    #[inline]
    pub(super) fn new(conn: Conn, core: Rc<Core>, session: Box<Session>) -> Self {
        let now = time::recent();
        Self {
            conn,
            core,
            session,
            out: Buffer::new(),
            queued: 0,
            leaving: Leaving::No,
            now,
            data_received: now,
            data_sent: now,
            wide_count: 0,
        }
    }

    #[inline]
    pub(super) fn limits(&self) -> &Limits {
        self.core.app.limits()
    }

    /// Writes the server's preface, and keeps the kernel from queueing megabytes, which no later
    /// stream could overtake.
    pub(super) fn greet(&mut self) {
        // A Unix socket has no such setting, and small buffers anyway.
        let _ = self.conn.set_option(SocketOption::UnsentMax(BACKLOG_SIZE as u32));
        let Limits { streams_max, head_max, .. } = *self.limits();
        frame::write_settings(&mut self.out, streams_max, head_max);
        frame::write_window_update(&mut self.out, 0, RECEIVE_WINDOW - WINDOW_DEFAULT);
    }

    #[inline]
    pub(super) fn start_turn(&mut self) {
        (self.now, self.queued) = (time::recent(), self.conn.queued());
        self.session.encoder.set_date(self.core.date(self.now));
        if self.queued == 0 {
            self.session.replies_queued = 0;
        }
        if self.out.capacity() == 0 {
            self.out = Buffer::with_capacity(2048);
        }
    }

    #[inline]
    pub(super) fn end_turn(&mut self) {
        let out = mem::take(&mut self.out);
        if !out.is_empty() {
            self.queued += out.len();
            self.conn.write(out);
        }
    }

    #[inline]
    pub(super) fn unsent(&self) -> usize {
        self.queued + self.out.len()
    }

    #[inline]
    pub(super) fn is_backlogged(&self) -> bool {
        self.unsent() >= BACKLOG_SIZE
    }

    #[inline]
    pub(super) fn is_congested(&self) -> bool {
        self.unsent() >= CONGESTION_SIZE
    }

    /// Writes a response's head, and returns whether a body must follow.
    #[inline(always)]
    pub(super) fn write_head(
        &mut self,
        id: StreamId,
        response: &Response,
        head_only: bool,
        asked: Instant,
    ) -> bool {
        self.core.http2_answers.note(response.status, asked);
        let is_empty = response.body.length() == Some(0) && !response.body.is_streamed();
        let ends = head_only || is_empty || !response.may_have_content();
        wire::write_head(&mut self.out, &mut self.session.encoder, id, response, ends);
        if response.headers.notes().close {
            self.start_leaving();
        }
        !ends
    }

    /// How large the next DATA frame may be, on a stream with that `window`.
    #[inline]
    pub(super) fn room(&self, window: i64) -> usize {
        (window.clamp(0, self.session.window.into()) as usize).min(PAYLOAD_SIZE_MAX)
    }

    /// Sends all of `data`, for which there must be [room](Self::room), as one frame.
    #[inline(always)]
    pub(super) fn write_data(&mut self, id: StreamId, data: &mut Chunk, ends_stream: bool) {
        let bytes = &**data;
        self.session.window -= bytes.len() as u32;
        frame::start_data(&mut self.out, id, bytes.len(), ends_stream);
        if bytes.len() <= Chunk::COPY_SIZE_MAX {
            return self.out.extend_from_slice(bytes);
        }
        self.queue_apart(mem::take(data));
    }

    #[inline(never)]
    fn queue_apart(&mut self, data: Chunk) {
        self.queued += self.out.len() + data.len();
        self.conn.write(&self.out[..]);
        self.out.clear();
        data.write_to(self.conn);
    }

    /// Gives the connection's window back as DATA arrives, so that no stream can hold up another.
    pub(super) fn refund(&mut self, size: u32) {
        self.session.unrefunded += size;
        if self.session.unrefunded >= RECEIVE_WINDOW / 8 {
            frame::write_window_update(&mut self.out, 0, mem::take(&mut self.session.unrefunded));
        }
    }

    pub(super) fn write_reset(&mut self, id: StreamId, code: ErrorCode) {
        self.session.ids.note_reset(id);
        frame::write_reset(&mut self.out, id, code);
    }

    /// Where to write the answer to a control frame, unless too many lie unread.
    pub(super) fn reply(&mut self) -> Result<&mut Buffer, ErrorCode> {
        self.session.replies_queued += 1;
        let is_flood = self.session.replies_queued > REPLY_COUNT_MAX;
        if is_flood { Err(ErrorCode::EnhanceYourCalm) } else { Ok(&mut self.out) }
    }

    #[cold]
    pub(super) fn start_leaving(&mut self) {
        if self.leaving == Leaving::No {
            frame::write_goaway(&mut self.out, STREAM_ID_MAX, ErrorCode::NoError);
            frame::write_ping(&mut self.out, FAREWELL_PING);
            self.leaving = Leaving::Announced { until: self.now + ROUND_TRIP_MAX };
        }
    }

    pub(super) fn on_ping_ack(&mut self, payload: [u8; 8]) {
        if payload == FAREWELL_PING && matches!(self.leaving, Leaving::Announced { .. }) {
            self.leave(ErrorCode::NoError);
        }
    }

    /// Tells the client which stream is the last to be served.
    #[cold]
    pub(super) fn leave(&mut self, code: ErrorCode) {
        let last = match self.leaving {
            Leaving::After(last) => last,
            _ => self.session.ids.last,
        };
        self.leaving = Leaving::After(last);
        frame::write_goaway(&mut self.out, last, code);
    }
}
