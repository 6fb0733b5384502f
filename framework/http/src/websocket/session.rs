//! The state of one WebSocket: its terms, its keep-alive, and how far it is from closed.
//!
//! ```text
//! Open ◀── input ──▶ Pinged          `close`               the client's close, or patience ends
//!   └──────────────────┴────────────────────────▶ Closing ─────────────────────────────▶ Closed
//!                      └── the client's close, a fault, or no answer: `end` ───────────────▲
//! ```

use std::cell::Cell;
use std::task::Waker;
use std::time::Duration;

use anser::net::Stream;
use anser::{Conn, task, time};

#[cfg(feature = "deflate")]
use crate::wire::websocket::deflate::{self, Window};
use crate::wire::websocket::{Close, CloseCode, Frame, Opcode, Reader, Terms};

/// How long a client has to answer our close frame.
const CLOSE_PATIENCE: Duration = Duration::from_secs(5);

/// Without the feature, no window can be agreed on.
#[cfg(not(feature = "deflate"))]
type Window = std::convert::Infallible;

/// What the handshake settled.
#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub(super) protocol: Option<&'static &'static str>,
    pub(super) message_size: u32,
    /// 0 for no pings.
    pub(super) keep_alive_millis: u32,
    pub(super) window: Option<Window>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { protocol: None, message_size: 16 << 20, keep_alive_millis: 30_000, window: None }
    }
}

/// Every idle socket has one, so the settings lie among the other fields, without padding.
pub struct Session {
    stream: Stream,
    reader: Cell<Reader>,
    pub(super) protocol: Option<&'static &'static str>,
    message_size: u32,
    keep_alive_millis: u32,
    window: Option<Window>,
    phase: Cell<Phase>,
    pub(super) activity: Cell<Activity>,
    /// Whether its task will be woken at its turn in a drain.
    awaits_turn: Cell<bool>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Phase {
    Open,
    /// Nothing has come since our ping.
    Pinged,
    /// We have sent a close frame, and go on reading until the client's.
    Closing,
    Closed,
}

/// What the handler is doing, which tells a drain what it may interrupt.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Activity {
    Receiving,
    /// It has been given a message, and has neither sent nor received since.
    Answering,
    Other,
}

impl Session {
    pub(super) fn new(stream: Stream, settings: Settings) -> Self {
        let Settings { protocol, message_size, keep_alive_millis, window } = settings;
        let session = Self {
            reader: Cell::new(Reader::holding(stream.take_input())),
            stream,
            protocol,
            message_size,
            keep_alive_millis,
            window,
            phase: Cell::new(Phase::Open),
            activity: Cell::new(Activity::Other),
            awaits_turn: Cell::new(false),
        };
        session.note_input();
        session
    }

    #[inline]
    pub(super) fn conn(&self) -> Conn {
        *self.stream
    }

    #[inline]
    pub(super) fn phase(&self) -> Phase {
        self.phase.get()
    }

    #[inline]
    pub(super) fn terms(&self) -> Terms {
        Terms { message_size: self.message_size as usize, compression: self.window.is_some() }
    }

    #[inline]
    pub(super) fn with_reader<T>(&self, action: impl FnOnce(&mut Reader) -> T) -> T {
        let mut reader = self.reader.take();
        let outcome = action(&mut reader);
        self.reader.set(reader);
        outcome
    }

    /// Any input shows that the client is there, and puts the next ping off.
    #[inline]
    pub(super) fn note_input(&self) {
        if self.phase() < Phase::Closing && self.keep_alive_millis != 0 {
            self.await_input(Phase::Open);
        }
    }

    /// Pings a silent client. Returns false if it is time to give up instead.
    pub(super) fn probe(&self) -> bool {
        match self.phase() {
            _ if self.keep_alive_millis == 0 => return false,
            Phase::Open => self.conn().write(Frame::new(Opcode::Ping, &[]).0),
            // The ping may not have left yet. The stall timeout watches over that.
            Phase::Pinged if self.conn().queued() > 0 => {}
            _ => return false,
        }
        self.await_input(Phase::Pinged);
        true
    }

    #[inline]
    fn await_input(&self, phase: Phase) {
        self.phase.set(phase);
        let interval = Duration::from_millis(self.keep_alive_millis.into());
        self.conn().set_deadline(Some(time::recent() + interval));
    }

    /// Sends a close frame, unless one has been sent.
    pub(super) fn close(&self, code: Option<CloseCode>, reason: &str) {
        if self.phase() < Phase::Closing {
            self.phase.set(Phase::Closing);
            self.conn().write(Close::frame(code, reason).0);
            self.conn().set_deadline(Some(time::recent() + CLOSE_PATIENCE));
        }
    }

    /// Like [`close`](Self::close), and reads no more. The queued output is still delivered.
    pub(super) fn end(&self, code: Option<CloseCode>, reason: &str) {
        self.close(code, reason);
        self.phase.set(Phase::Closed);
        self.conn().close();
    }

    /// Its turn in a drain that spreads its closes, until that has come.
    pub(super) fn pending_turn(&self) -> Option<time::Instant> {
        self.conn().drain_turn().filter(|turn| *turn > time::now())
    }

    /// Closes for a drain, unless the handler owes an answer, or has `waker` woken at its turn.
    #[cold]
    pub(super) fn go_away(&self, waker: &Waker) {
        if let Some(turn) = self.pending_turn() {
            if !self.awaits_turn.replace(true) {
                let waker = waker.clone();
                task::spawn_background(async move {
                    time::sleep_until(turn).await.map(|()| waker.wake())
                });
            }
            return;
        }
        match self.activity.get() {
            Activity::Receiving => self.close(Some(CloseCode::GOING_AWAY), ""),
            Activity::Answering => {}
            Activity::Other => self.end(Some(CloseCode::GOING_AWAY), ""),
        }
    }

    /// Queues a message compressed, if that was agreed on.
    #[inline]
    pub(super) fn write_compressed(&self, opcode: Opcode, payload: &[u8]) -> bool {
        self.compress(opcode, payload).map(|frame| self.conn().write(frame.0)).is_some()
    }

    #[cfg(feature = "deflate")]
    #[inline]
    pub(super) fn window(&self) -> Option<Window> {
        self.window
    }

    #[cfg(feature = "deflate")]
    #[inline]
    pub(super) fn compress(&self, opcode: Opcode, payload: &[u8]) -> Option<Frame> {
        deflate::compress(opcode, payload, self.window?)
    }

    #[cfg(not(feature = "deflate"))]
    fn compress(&self, _: Opcode, _: &[u8]) -> Option<Frame> {
        None
    }
}

const _: () = assert!(size_of::<Session>() <= 40);
