//! All that a connection must remember while no stream is open.

use std::time::Duration;

use anser::time::Instant;

use crate::wire::http2::frame::WINDOW_DEFAULT;
use crate::wire::http2::{Decoder, Encoder, ErrorCode, StreamId};

/// Owned and `Send`, so that it can go with its connection to another core.
pub(super) struct Session {
    pub(super) decoder: Decoder,
    pub(super) encoder: Encoder,
    /// How many bytes of DATA the client takes, on all streams together.
    pub(super) window: u32,
    /// The window that each stream starts with.
    pub(super) stream_window: u32,
    /// Bytes of DATA that have come since the connection's last WINDOW_UPDATE.
    pub(super) unrefunded: u32,
    /// Answers to control frames that were queued since the output was last seen to have left.
    pub(super) replies_queued: u32,
    pub(super) ids: Ids,
    pub(super) resets: ResetBudget,
}

impl Session {
    pub(super) fn new() -> Box<Self> {
        Box::new(Self {
            decoder: Decoder::new(),
            encoder: Encoder::new(),
            window: WINDOW_DEFAULT,
            stream_window: WINDOW_DEFAULT,
            unrefunded: 0,
            replies_queued: 0,
            ids: Ids::default(),
            resets: ResetBudget { spent: 0, refilled: anser::time::recent() },
        })
    }
}

/// What is known of the streams that are not open, in constant space.
#[derive(Default)]
pub(super) struct Ids {
    /// The highest that the client has used.
    pub(super) last: StreamId,
    /// From this one to the last, none was skipped.
    unbroken_from: StreamId,
    /// The highest that we have reset.
    last_reset: StreamId,
}

impl Ids {
    #[inline]
    pub(super) fn open(&mut self, id: StreamId) {
        if id > self.last + 2 {
            self.unbroken_from = id;
        }
        self.last = id;
    }

    /// Whether the client has yet to open this stream, or never can.
    #[inline]
    pub(super) fn is_idle(&self, id: StreamId) -> bool {
        id > self.last || id.is_multiple_of(2)
    }

    pub(super) fn note_reset(&mut self, id: StreamId) {
        self.last_reset = self.last_reset.max(id);
    }

    /// What is wrong with DATA or HEADERS on a closed stream: nothing, if they may have been
    /// sent before our reset arrived (RFC 9113, section 5.1).
    pub(super) fn fault_on_closed(&self, id: StreamId) -> Option<ErrorCode> {
        let code =
            if id < self.unbroken_from { ErrorCode::Protocol } else { ErrorCode::StreamClosed };
        (id > self.last_reset).then_some(code)
    }
}

/// Bounds the streams that a client starts and then spoils, by a reset or by a fault.
///
/// It allows a burst of 1,024. After that it allows one stream in four, and 100 a second.
pub(super) struct ResetBudget {
    spent: u32,
    refilled: Instant,
}

impl ResetBudget {
    const COST: u32 = 4;
    const SIZE: u32 = 1024 * Self::COST;
    const REFILL_TIME: Duration = Duration::from_micros(10_000 / Self::COST as u64);

    #[inline]
    pub(super) fn note_stream(&mut self) {
        self.spent = self.spent.saturating_sub(1);
    }

    pub(super) fn spend(&mut self, now: Instant) -> Result<(), ErrorCode> {
        let refill = (now - self.refilled).div_duration_f32(Self::REFILL_TIME) as u32;
        if refill > 0 {
            (self.spent, self.refilled) = (self.spent.saturating_sub(refill), now);
        }
        self.spent += Self::COST;
        if self.spent > Self::SIZE { Err(ErrorCode::EnhanceYourCalm) } else { Ok(()) }
    }
}
