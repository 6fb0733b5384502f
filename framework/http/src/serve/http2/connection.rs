//! A connection at work: its turns, and what it waits for between them.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::{io, mem};

use anser::time::Instant;
use anser::{Conn, Pooled};

use super::Session;
use super::link::{Leaving, Link};
use super::stream::{Step, Stream};
use crate::serve::Core;
use crate::wire::http2::{ErrorCode, Reader, StreamId};

pub(super) struct Connection {
    pub(super) link: Link,
    pub(super) reader: Reader,
    /// The open streams, by ascending id.
    pub(super) streams: VecDeque<Pooled<Stream>>,
    pub(super) input: Input,
    /// The stream that sent last. The one after it goes first when there is room again.
    last_sender: StreamId,
    /// The client has finished sending, though it may still be reading.
    is_half_closed: bool,
}

/// Where the last turn left the client's bytes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Input {
    Consumed,
    /// The rest of a frame or of a block is due by then.
    Unfinished(Instant),
    /// Not looked at, until the client has read more.
    Held,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standing {
    AtRest,
    Busy,
    Over,
}

impl Connection {
    #[inline]
    pub(super) fn new(conn: Conn, core: Rc<Core>, session: Box<Session>, reader: Reader) -> Self {
        Self {
            link: Link::new(conn, core, session),
            reader,
            streams: VecDeque::new(),
            input: Input::Consumed,
            last_sender: 0,
            is_half_closed: false,
        }
    }

    #[inline]
    pub(super) fn into_session(self) -> Box<Session> {
        if self.streams.capacity() > 0 {
            self.link.core.http2.spare.set(self.streams);
        }
        self.link.session
    }

    /// Does all that can be done without waiting, and queues the frames in one write.
    pub(super) fn turn(&mut self, cx: &mut Context<'_>) -> Standing {
        self.link.start_turn();
        if let Err(code) = self.receive() {
            return self.fail(code);
        }
        if anser::draining() {
            self.link.start_leaving();
        }
        if !self.streams.is_empty() {
            self.advance_streams(cx);
        }
        self.link.end_turn();
        match self.link.leaving {
            _ if !self.streams.is_empty() || self.input == Input::Held => Standing::Busy,
            _ if self.is_half_closed => Standing::Over,
            Leaving::After(_) => Standing::Over,
            Leaving::No if self.input == Input::Consumed => Standing::AtRest,
            Leaving::No | Leaving::Announced { .. } => Standing::Busy,
        }
    }

    /// Takes turns for as long as the connection is busy.
    pub(super) async fn run(&mut self) -> Standing {
        let conn = self.link.conn;
        let (mut recv, mut flush, mut drain) = (None, None, None);
        let mut deadline = Instant::NEVER;
        let standing = poll_fn(|cx| {
            let mut received = poll_if(recv.is_some(), &mut recv, conn.recv(), cx);
            loop {
                let has_listened = received.is_ready();
                match mem::replace(&mut received, Poll::Pending) {
                    Poll::Ready(Ok(0)) => self.note_half_close(),
                    Poll::Ready(Err(error)) if error.kind() != io::ErrorKind::TimedOut => {
                        return Poll::Ready(self.abandon());
                    }
                    _ => {}
                }
                let mut standing = self.turn(cx);
                // Only now, so that a client that was on time never pays for a late core.
                if standing == Standing::Busy && has_listened && self.deadline() <= self.link.now {
                    standing = self.expire(cx);
                }
                if standing != Standing::Busy {
                    return Poll::Ready(standing);
                }

                // After a half-close, a failed write is the only sign that the client has gone.
                let must_flush = self.link.is_backlogged()
                    || self.input == Input::Held
                    || self.is_half_closed && self.link.unsent() > 0;
                match poll_if(must_flush, &mut flush, conn.flush(), cx) {
                    Poll::Ready(Ok(_)) => {
                        self.link.session.replies_queued = 0;
                        continue;
                    }
                    Poll::Ready(Err(_)) => return Poll::Ready(self.abandon()),
                    Poll::Pending => {}
                }
                let stays = self.link.leaving == Leaving::No;
                if poll_if(stays, &mut drain, anser::until_drain(), cx).is_ready() {
                    self.link.start_leaving();
                    continue;
                }
                let due = self.deadline();
                if mem::replace(&mut deadline, due) != due {
                    conn.set_deadline(Some(due));
                }
                let listens = !self.is_half_closed && self.input != Input::Held;
                received = poll_if(listens, &mut recv, conn.recv(), cx);
                if received.is_pending() {
                    return Poll::Pending;
                }
            }
        })
        .await;
        conn.set_deadline(None);
        standing
    }

    /// Gives each stream a frame in turn, until none has more or the client must read first.
    fn advance_streams(&mut self, cx: &mut Context<'_>) {
        let mut index = self.streams.partition_point(|stream| stream.id <= self.last_sender);
        let mut waiting_in_a_row = 0;
        while waiting_in_a_row < self.streams.len() {
            index = if index < self.streams.len() { index } else { 0 };
            let stream = &mut self.streams[index];
            match stream.step(&mut self.link, cx) {
                Step::Sent => (self.last_sender, waiting_in_a_row) = (stream.id, 0),
                Step::Blocked if self.is_half_closed => {
                    self.reset(index, ErrorCode::Cancel);
                    continue;
                }
                Step::Waiting | Step::Blocked => waiting_in_a_row += 1,
                Step::Finished => {
                    self.remove(index);
                    continue;
                }
                Step::Failed => {
                    self.reset(index, ErrorCode::Internal);
                    continue;
                }
            }
            index += 1;
        }
        for stream in &mut self.streams {
            stream.ask_for_body(&mut self.link, cx);
        }
    }

    pub(super) fn remove(&mut self, index: usize) -> Pooled<Stream> {
        let stream = self.streams.remove(index).expect("the stream is open");
        self.link.wide_count -= usize::from(stream.is_wide);
        stream
    }

    pub(super) fn reset(&mut self, index: usize, code: ErrorCode) {
        let mut stream = self.remove(index);
        self.link.write_reset(stream.id, code);
        stream.cancel();
    }

    fn note_half_close(&mut self) {
        self.is_half_closed = true;
        self.streams.iter_mut().for_each(|stream| stream.note_half_close());
    }

    /// The earliest moment by which the client must have done something.
    fn deadline(&self) -> Instant {
        let streams = self.streams.iter();
        let mut due = streams.fold(Instant::NEVER, |due, stream| due.min(stream.due(&self.link)));
        if let Input::Unfinished(until) = self.input {
            due = due.min(until);
        }
        if let Leaving::Announced { until } = self.link.leaving {
            due = due.min(until);
        }
        due
    }

    #[cold]
    fn expire(&mut self, cx: &mut Context<'_>) -> Standing {
        let now = self.link.now;
        if matches!(self.input, Input::Unfinished(until) if until <= now) {
            return self.fail(ErrorCode::EnhanceYourCalm);
        }
        if matches!(self.link.leaving, Leaving::Announced { until } if until <= now) {
            self.link.leave(ErrorCode::NoError);
        }
        for index in (0..self.streams.len()).rev() {
            if !self.streams[index].survives_timeouts(&self.link) {
                self.reset(index, ErrorCode::Cancel);
            }
        }
        self.turn(cx)
    }

    #[cold]
    fn fail(&mut self, code: ErrorCode) -> Standing {
        anser::monitor::log_limited!(
            debug,
            ?code,
            "an HTTP/2 client broke the protocol or a limit"
        );
        self.link.leave(code);
        self.link.end_turn();
        self.abandon()
    }

    fn abandon(&mut self) -> Standing {
        self.streams.drain(..).for_each(|mut stream| stream.cancel());
        Standing::Over
    }
}

/// Polls an operation that stays armed from one turn to the next, for as long as it is wanted.
fn poll_if<W: IntoFuture<IntoFuture: Unpin>>(
    is_wanted: bool,
    armed: &mut Option<W::IntoFuture>,
    operation: W,
    cx: &mut Context<'_>,
) -> Poll<W::Output> {
    let mut outcome = Poll::Pending;
    if is_wanted {
        outcome = Pin::new(armed.get_or_insert_with(|| operation.into_future())).poll(cx);
    }
    if !is_wanted || outcome.is_ready() {
        *armed = None;
    }
    outcome
}
