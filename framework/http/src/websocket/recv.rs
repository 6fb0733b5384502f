//! Receiving, which also answers pings, keeps the socket alive and completes its closing.

use std::io::{self, ErrorKind};
use std::rc::Rc;

use anser::coroutine::{Coroutine, Step};
use anser::{Armed, Event, Failure, Lease, RecvMode, Wait, time};

use super::session::{Activity, Phase, Session};
use super::{CloseCode, Message};
use crate::wire::websocket::{Frame, Incoming, Opcode};

/// The operation behind [`WebSocket::recv`](super::WebSocket::recv).
#[must_use = "an operation does nothing until it is awaited"]
pub struct Recv {
    session: Rc<Session>,
    /// Whether it waits for the connection, and not just for its turn.
    needs_input: bool,
}

type Outcome = Step<Wait, io::Result<Option<Message>>>;

impl Recv {
    #[inline]
    pub(super) fn new(session: Rc<Session>) -> Self {
        Self { session, needs_input: false }
    }

    #[inline]
    fn await_input(&mut self) -> Outcome {
        self.needs_input = true;
        Step::Yield(Wait::Recv { conn: self.session.conn(), mode: RecvMode::AtRest })
    }

    #[inline]
    fn read(&mut self, mut input: Lease) -> Outcome {
        let (session, terms) = (&*self.session, self.session.terms());
        loop {
            match session.with_reader(|reader| reader.read(std::mem::take(&mut input), terms)) {
                Ok(Some(Incoming::Message(frame))) => {
                    session.activity.set(Activity::Answering);
                    return Step::Done(Ok(Some(Message(frame))));
                }
                Ok(Some(Incoming::Ping(ping))) if session.phase() < Phase::Closing => {
                    session.conn().write(Frame::new(Opcode::Pong, ping.payload()).0);
                }
                Ok(Some(Incoming::Ping(_) | Incoming::Pong)) => {}
                Ok(Some(Incoming::Close(code))) => {
                    session.end(code, "");
                    return Step::Done(Ok(None));
                }
                Ok(None) => return self.await_input(),
                Err(fault) => {
                    session.end(Some(fault.code), fault.reason);
                    return Step::Done(Err(io::Error::new(ErrorKind::InvalidData, fault.reason)));
                }
            }
        }
    }

    /// Acts on a wait that brought no input.
    #[cold]
    fn handle_silence(&mut self, event: Event) -> Outcome {
        let session = &*self.session;
        let error = match event {
            // These say nothing about the connection.
            Event::Failed(failure @ (Failure::Cancelled | Failure::Contended)) => {
                return Step::Done(Err(failure.into()));
            }
            _ if session.phase() >= Phase::Closing => None,
            Event::Failed(Failure::TimedOut)
                if anser::draining() && session.pending_turn().is_none() =>
            {
                None
            }
            Event::Failed(Failure::TimedOut) if session.probe() => return self.await_input(),
            Event::Failed(failure) => Some(failure.into()),
            Event::Ready(_) => {
                Some(io::Error::new(ErrorKind::UnexpectedEof, "the client left without closing"))
            }
        };
        session.end(Some(CloseCode::GOING_AWAY), "");
        Step::Done(error.map_or(Ok(None), Err))
    }
}

impl Coroutine for Recv {
    type Yield = Wait;
    type Resume = Event;
    type Output = io::Result<Option<Message>>;

    #[inline]
    fn start(&mut self, (): &mut ()) -> Outcome {
        if self.session.phase() == Phase::Closed {
            return Step::Done(Ok(None));
        }
        self.session.activity.set(Activity::Receiving);
        if self.session.with_reader(|reader| reader.has_unread()) {
            // This is met at once, within the task's budget, so a burst starves no one.
            return Step::Yield(Wait::Sleep { until: time::recent() });
        }
        self.await_input()
    }

    #[inline]
    fn resume(&mut self, (): &mut (), event: Event) -> Outcome {
        match event {
            _ if self.session.phase() == Phase::Closed => Step::Done(Ok(None)),
            Event::Ready(1..) => {
                self.session.note_input();
                self.read(self.session.conn().take_input())
            }
            Event::Ready(0) if !self.needs_input => self.read(Lease::new()),
            _ => self.handle_silence(event),
        }
    }
}

impl Drop for Recv {
    #[inline]
    fn drop(&mut self) {
        if self.session.activity.get() == Activity::Receiving {
            self.session.activity.set(Activity::Other);
        }
    }
}

impl IntoFuture for Recv {
    type Output = io::Result<Option<Message>>;
    type IntoFuture = Armed<Self>;

    #[inline]
    fn into_future(self) -> Armed<Self> {
        Armed::new(self)
    }
}
