//! A request's body on its way from DATA frames to its reader, whose pace sets the window.

use std::task::Context;

use anser::Lease;
use anser::time::Instant;

use super::link::Link;
use crate::Body;
use crate::body::pipe::Sender;
use crate::request::Span;
use crate::wire::http2::frame::{self, WINDOW_DEFAULT};
use crate::wire::http2::{self as wire, Data, ErrorCode, StreamId, Terms};

/// The window of a body that is being read, so that a long round trip does not slow it.
const WIDE_WINDOW: u32 = 1 << 20;
/// Only so many streams get one, which bounds what a connection can make us hold.
const WIDE_COUNT_MAX: usize = 4;
/// A smaller piece is copied, so that it does not keep a whole receive buffer from the pool.
const LEASED_SIZE_MIN: usize = 8 << 10;

pub(super) struct Upload {
    pub(super) pipe: Sender,
    /// Bytes of the declared length that are still to come.
    remaining: Option<u64>,
    /// How many bytes the client may still send.
    window: u32,
    /// No byte has gone into the pipe.
    pub(super) is_untouched: bool,
    /// The client holds the body back until it hears 100 Continue.
    uninvited: bool,
    /// Since when nothing has kept the client from sending.
    pub(super) awaited_since: Instant,
}

impl Upload {
    pub(super) fn new(terms: Terms) -> (Self, Body) {
        let (pipe, body) = Body::piped(terms.length);
        let upload = Self {
            pipe,
            remaining: terms.length,
            window: WINDOW_DEFAULT,
            is_untouched: true,
            uninvited: terms.expects_continue,
            awaited_since: Instant::NEVER,
        };
        (upload, body)
    }

    /// Holds `data` against the window and the declared length.
    pub(super) fn account(&mut self, data: &Data<'_>) -> Result<(), ErrorCode> {
        let window = self.window.checked_sub(data.charge.unwrap_or(0));
        self.window = window.ok_or(ErrorCode::FlowControl)?;
        if let Some(remaining) = &mut self.remaining {
            let left = remaining.checked_sub(data.bytes.len() as u64);
            *remaining = left.ok_or(ErrorCode::Protocol)?;
        }
        if data.ends_stream { self.check_end() } else { Ok(()) }
    }

    pub(super) fn check_end(&self) -> Result<(), ErrorCode> {
        if matches!(self.remaining, None | Some(0)) { Ok(()) } else { Err(ErrorCode::Protocol) }
    }

    /// Passes on `bytes`, which lie in `input`.
    pub(super) fn push(&mut self, bytes: &[u8], input: &Lease) {
        self.is_untouched = false;
        if bytes.len() >= LEASED_SIZE_MIN && self.pipe.has_room() {
            self.pipe.push(input.slice(Span::of(bytes, input).range()).into());
        } else {
            self.pipe.push_copy(bytes);
        }
    }

    /// Sends 100 Continue, if the client waits for it and someone may still read the body.
    pub(super) fn invite(&mut self, id: StreamId, link: &mut Link) {
        if self.uninvited && !self.pipe.is_abandoned() {
            wire::write_continue(&mut link.out, &mut link.session.encoder, id);
            self.uninvited = false;
        }
    }

    /// Opens the window if the reader has caught up, or else has `cx` woken when it has.
    pub(super) fn ask_for_more(
        &mut self,
        id: StreamId,
        is_wide: &mut bool,
        link: &mut Link,
        cx: &Context<'_>,
    ) {
        if self.pipe.poll_wanted(cx).is_pending() || self.pipe.poll_room(cx).is_pending() {
            self.awaited_since = Instant::NEVER;
            return;
        }
        self.invite(id, link);
        self.awaited_since = self.awaited_since.min(link.now);
        let is_large = match self.remaining {
            Some(remaining) => remaining > self.window.into(),
            None => self.window <= WINDOW_DEFAULT / 2,
        };
        if is_large && !*is_wide && link.wide_count < WIDE_COUNT_MAX {
            (*is_wide, link.wide_count) = (true, link.wide_count + 1);
        }
        let full = if *is_wide { WIDE_WINDOW } else { WINDOW_DEFAULT };
        if self.window <= full / 2 {
            frame::write_window_update(&mut link.out, id, full - self.window);
            self.window = full;
        }
    }
}
