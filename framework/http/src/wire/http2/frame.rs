//! The numbers of the protocol, and how frames are written (RFC 9113, sections 4, 6 and 7).

use anser::Buffer;

/// Odd for a request's stream, and 0 for the connection as a whole.
pub(crate) type StreamId = u32;

pub(crate) const HEADER_SIZE: usize = 9;
/// The size that every endpoint accepts. We neither send nor ask for more.
pub(crate) const PAYLOAD_SIZE_MAX: usize = 16 << 10;
pub(crate) const STREAM_ID_MAX: StreamId = (1 << 31) - 1;
/// Each window until a setting or an update changes it.
pub(crate) const WINDOW_DEFAULT: u32 = 65_535;
pub(crate) const WINDOW_MAX: u32 = (1 << 31) - 1;

pub(super) mod kind {
    pub(crate) const DATA: u8 = 0;
    pub(crate) const HEADERS: u8 = 1;
    pub(crate) const PRIORITY: u8 = 2;
    pub(crate) const RST_STREAM: u8 = 3;
    pub(crate) const SETTINGS: u8 = 4;
    pub(crate) const PUSH_PROMISE: u8 = 5;
    pub(crate) const PING: u8 = 6;
    pub(crate) const GOAWAY: u8 = 7;
    pub(crate) const WINDOW_UPDATE: u8 = 8;
    pub(crate) const CONTINUATION: u8 = 9;
}

pub(super) mod flag {
    pub(crate) const END_STREAM: u8 = 0x01;
    pub(crate) const ACK: u8 = 0x01;
    pub(crate) const END_HEADERS: u8 = 0x04;
    pub(crate) const PADDED: u8 = 0x08;
    pub(crate) const PRIORITY: u8 = 0x20;
}

pub(super) mod setting {
    pub(crate) const HEADER_TABLE_SIZE: u16 = 1;
    pub(crate) const ENABLE_PUSH: u16 = 2;
    pub(crate) const MAX_CONCURRENT_STREAMS: u16 = 3;
    pub(crate) const INITIAL_WINDOW_SIZE: u16 = 4;
    pub(crate) const MAX_FRAME_SIZE: u16 = 5;
    pub(crate) const MAX_HEADER_LIST_SIZE: u16 = 6;
}

/// Why a stream or a connection ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ErrorCode {
    NoError = 0,
    Protocol = 1,
    Internal = 2,
    FlowControl = 3,
    StreamClosed = 5,
    FrameSize = 6,
    RefusedStream = 7,
    Cancel = 8,
    Compression = 9,
    EnhanceYourCalm = 11,
}

#[inline]
pub(super) fn header(size: usize, kind: u8, flags: u8, stream: StreamId) -> [u8; HEADER_SIZE] {
    let mut header = [0; HEADER_SIZE];
    header[..4].copy_from_slice(&((size as u32) << 8 | u32::from(kind)).to_be_bytes());
    header[4] = flags;
    header[5..].copy_from_slice(&stream.to_be_bytes());
    header
}

/// Starts a DATA frame; `size` bytes must follow.
#[inline(always)]
pub(crate) fn start_data(out: &mut Buffer, stream: StreamId, size: usize, ends_stream: bool) {
    let flags = if ends_stream { flag::END_STREAM } else { 0 };
    out.extend_from_slice(&header(size, kind::DATA, flags, stream));
}

/// Frames the block that `encode` appends, with as many CONTINUATION frames as it takes.
#[inline(always)]
pub(super) fn write_block(
    out: &mut Buffer,
    stream: StreamId,
    ends_stream: bool,
    encode: impl FnOnce(&mut Buffer),
) {
    let (start, flags) = (out.len(), if ends_stream { flag::END_STREAM } else { 0 });
    out.extend_from_slice(&[0; HEADER_SIZE]);
    encode(out);
    let size = out.len() - start - HEADER_SIZE;
    if size > PAYLOAD_SIZE_MAX {
        return split_block(out, start, stream, flags);
    }
    let header = header(size, kind::HEADERS, flags | flag::END_HEADERS, stream);
    out[start..start + HEADER_SIZE].copy_from_slice(&header);
}

#[cold]
fn split_block(out: &mut Buffer, start: usize, stream: StreamId, first_flags: u8) {
    let block = Buffer::from(&out[start + HEADER_SIZE..]);
    out.truncate(start);
    let (mut kind, mut flags) = (kind::HEADERS, first_flags);
    let mut fragments = block.chunks(PAYLOAD_SIZE_MAX).peekable();
    while let Some(fragment) = fragments.next() {
        flags |= if fragments.peek().is_none() { flag::END_HEADERS } else { 0 };
        write(out, kind, flags, stream, fragment);
        (kind, flags) = (kind::CONTINUATION, 0);
    }
}

pub(crate) fn write_settings(out: &mut Buffer, streams_max: usize, head_max: usize) {
    let settings =
        [(setting::MAX_CONCURRENT_STREAMS, streams_max), (setting::MAX_HEADER_LIST_SIZE, head_max)];
    out.extend_from_slice(&header(settings.len() * 6, kind::SETTINGS, 0, 0));
    for (name, value) in settings {
        out.extend_from_slice(&name.to_be_bytes());
        out.extend_from_slice(&(value.min(i32::MAX as usize) as u32).to_be_bytes());
    }
}

pub(crate) fn write_settings_ack(out: &mut Buffer) {
    write(out, kind::SETTINGS, flag::ACK, 0, &[]);
}

pub(crate) fn write_ping(out: &mut Buffer, payload: [u8; 8]) {
    write(out, kind::PING, 0, 0, &payload);
}

pub(crate) fn write_ping_ack(out: &mut Buffer, payload: [u8; 8]) {
    write(out, kind::PING, flag::ACK, 0, &payload);
}

pub(crate) fn write_reset(out: &mut Buffer, stream: StreamId, code: ErrorCode) {
    write(out, kind::RST_STREAM, 0, stream, &(code as u32).to_be_bytes());
}

pub(crate) fn write_window_update(out: &mut Buffer, stream: StreamId, increment: u32) {
    write(out, kind::WINDOW_UPDATE, 0, stream, &increment.to_be_bytes());
}

pub(crate) fn write_goaway(out: &mut Buffer, last: StreamId, code: ErrorCode) {
    write(out, kind::GOAWAY, 0, 0, [last, code as u32].map(u32::to_be_bytes).as_flattened());
}

fn write(out: &mut Buffer, kind: u8, flags: u8, stream: StreamId, payload: &[u8]) {
    out.extend_from_slice(&header(payload.len(), kind, flags, stream));
    out.extend_from_slice(payload);
}
