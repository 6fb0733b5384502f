//! Turns a client's bytes, however they are cut, into frames.
//!
//! It checks all that can be known without the streams' states. Each fault that it finds
//! is an error of the connection.

use std::borrow::Cow;

use super::frame::{HEADER_SIZE, PAYLOAD_SIZE_MAX, WINDOW_MAX, flag, kind, setting};
use super::{ErrorCode, StreamId};

pub(super) const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// Whether `input` has as much of the preface as it takes to fail as HTTP/1.
pub(crate) fn starts_like_preface(input: &[u8]) -> bool {
    input.starts_with(b"PRI * HTTP/2")
}

#[derive(Debug, PartialEq)]
pub(crate) enum Frame<'a> {
    /// A whole field block, put together from however many frames.
    Headers {
        stream: StreamId,
        block: Cow<'a, [u8]>,
        ends_stream: bool,
    },
    Data(Data<'a>),
    Reset(StreamId),
    /// The least table size and the last initial window, where the frame names them.
    Settings {
        table_size: Option<u32>,
        initial_window: Option<u32>,
    },
    Ping([u8; 8]),
    PingAck([u8; 8]),
    WindowUpdate {
        stream: StreamId,
        increment: u32,
    },
    /// A well-formed frame that changes nothing here.
    Ignored,
}

/// As much of a DATA frame as has come. Not waiting for the rest spares the input a copy.
#[derive(Debug, PartialEq)]
pub(crate) struct Data<'a> {
    pub(crate) stream: StreamId,
    pub(crate) bytes: &'a [u8],
    /// On a frame's first piece, what the whole frame takes from the windows.
    pub(crate) charge: Option<u32>,
    pub(crate) ends_stream: bool,
}

/// What the next bytes must be.
#[derive(Default)]
pub(crate) enum Reader {
    Preface,
    FirstSettings,
    #[default]
    AnyFrame,
    Data {
        stream: StreamId,
        size: usize,
        padding: usize,
        ends_stream: bool,
    },
    Padding(usize),
    Continuation(Box<OpenBlock>),
}

pub(crate) struct OpenBlock {
    stream: StreamId,
    block: Vec<u8>,
    ends_stream: bool,
    /// Frame headers count too, so that empty frames are bounded as well.
    wire_size: usize,
}

#[derive(Clone, Copy)]
struct Header {
    size: usize,
    kind: u8,
    flags: u8,
    stream: StreamId,
}

type Read<'a> = Result<Option<Frame<'a>>, ErrorCode>;

impl Reader {
    /// A short cut for most frames: takes a whole block without padding or priority, if one is
    /// next. Returns its stream and whether that ends.
    #[inline(always)]
    pub(crate) fn usual_headers<'a>(
        &self,
        input: &mut &'a [u8],
    ) -> Option<(StreamId, &'a [u8], bool)> {
        const LAYOUT: u8 = flag::END_HEADERS | flag::PADDED | flag::PRIORITY;
        let (header, rest) = Header::split(input)?;
        if !self.is_between_frames()
            || header.kind != kind::HEADERS
            || header.flags & LAYOUT != flag::END_HEADERS
            || header.size > PAYLOAD_SIZE_MAX
        {
            return None;
        }
        let block;
        (block, *input) = rest.split_at_checked(header.size)?;
        Some((header.stream, block, header.has(flag::END_STREAM)))
    }

    #[inline]
    pub(crate) fn is_between_frames(&self) -> bool {
        matches!(self, Self::AnyFrame)
    }

    pub(crate) fn is_inside_data(&self) -> bool {
        matches!(self, Self::Data { .. } | Self::Padding(_))
    }

    /// Takes the next frame from `input`, or returns `None` once more input is needed.
    pub(crate) fn next<'a>(&mut self, input: &mut &'a [u8], block_size_max: usize) -> Read<'a> {
        loop {
            match self {
                _ if input.is_empty() => return Ok(None),
                Self::Preface => {
                    require(PREFACE.iter().zip(*input).all(|(wanted, byte)| wanted == byte))?;
                    let Some(rest) = input.get(PREFACE.len()..) else { return Ok(None) };
                    (*self, *input) = (Self::FirstSettings, rest);
                }
                Self::Data { .. } => return Ok(self.piece_of_data(input, None)),
                Self::Padding(size) => {
                    *size -= take_up_to(input, *size).len();
                    if *size == 0 {
                        *self = Self::AnyFrame;
                    }
                }
                Self::FirstSettings | Self::AnyFrame | Self::Continuation(_) => {
                    let Some((header, rest)) = Header::split(input) else { return Ok(None) };
                    self.admit(header)?;
                    if header.kind == kind::DATA {
                        return self.start_data(header, input);
                    }
                    let Some(payload) = rest.get(..header.size) else { return Ok(None) };
                    *input = &rest[header.size..];
                    if !matches!(header.kind, kind::HEADERS | kind::CONTINUATION) {
                        *self = Self::AnyFrame;
                        return control(header, payload).map(Some);
                    }
                    if let Some(frame) = self.add_fragment(header, payload, block_size_max)? {
                        return Ok(Some(frame));
                    }
                }
            }
        }
    }

    fn admit(&self, header: Header) -> Result<(), ErrorCode> {
        require(match self {
            Self::FirstSettings => header.kind == kind::SETTINGS && !header.has(flag::ACK),
            Self::Continuation(open) => {
                header.kind == kind::CONTINUATION && header.stream == open.stream
            }
            _ => !matches!(header.kind, kind::CONTINUATION | kind::PUSH_PROMISE),
        })?;
        if header.size > PAYLOAD_SIZE_MAX { Err(ErrorCode::FrameSize) } else { Ok(()) }
    }

    fn start_data<'a>(&mut self, header: Header, input: &mut &'a [u8]) -> Read<'a> {
        let prefix = usize::from(header.has(flag::PADDED));
        let size = header.size.checked_sub(prefix).ok_or(ErrorCode::FrameSize)?;
        let Some(padding) = input.get(HEADER_SIZE..HEADER_SIZE + prefix) else { return Ok(None) };
        let padding = padding.first().map_or(0, |&size| size.into());
        *self = Self::Data {
            stream: header.stream,
            size: size.checked_sub(padding).ok_or(ErrorCode::Protocol)?,
            padding,
            ends_stream: header.has(flag::END_STREAM),
        };
        *input = &input[HEADER_SIZE + prefix..];
        Ok(self.piece_of_data(input, Some(header.size as u32)))
    }

    fn piece_of_data<'a>(
        &mut self,
        input: &mut &'a [u8],
        charge: Option<u32>,
    ) -> Option<Frame<'a>> {
        let Self::Data { stream, ref mut size, padding, ends_stream } = *self else { return None };
        let bytes = take_up_to(input, *size);
        *size -= bytes.len();
        let is_last = *size == 0;
        if is_last {
            *self = if padding == 0 { Self::AnyFrame } else { Self::Padding(padding) };
        }
        Some(Frame::Data(Data { stream, bytes, charge, ends_stream: ends_stream && is_last }))
    }

    fn add_fragment<'a>(&mut self, header: Header, payload: &'a [u8], size_max: usize) -> Read<'a> {
        let (stream, ends_stream) = (header.stream, header.has(flag::END_STREAM));
        let (mut open, fragment) = match std::mem::take(self) {
            Self::Continuation(open) => (open, payload),
            _ if header.has(flag::END_HEADERS) => {
                let block = first_fragment(header, payload)?.into();
                return Ok(Some(Frame::Headers { stream, block, ends_stream }));
            }
            _ => {
                let open = OpenBlock { stream, block: Vec::new(), ends_stream, wire_size: 0 };
                (Box::new(open), first_fragment(header, payload)?)
            }
        };
        open.wire_size += HEADER_SIZE + header.size;
        if open.wire_size > size_max {
            return Err(ErrorCode::EnhanceYourCalm);
        }
        open.block.extend_from_slice(fragment);
        if header.has(flag::END_HEADERS) {
            let OpenBlock { stream, block, ends_stream, .. } = *open;
            return Ok(Some(Frame::Headers { stream, block: block.into(), ends_stream }));
        }
        *self = Self::Continuation(open);
        Ok(None)
    }
}

impl Header {
    #[inline]
    fn split(input: &[u8]) -> Option<(Self, &[u8])> {
        let (&[a, b, c, kind, flags, ref stream @ ..], rest) =
            input.split_first_chunk::<HEADER_SIZE>()?;
        let size = (u32::from_be_bytes([a, b, c, kind]) >> 8) as usize;
        Some((Self { size, kind, flags, stream: u31(*stream) }, rest))
    }

    #[inline]
    fn has(self, flag: u8) -> bool {
        self.flags & flag != 0
    }
}

/// The payload of a HEADERS frame, without its padding and priority.
fn first_fragment(header: Header, mut payload: &[u8]) -> Result<&[u8], ErrorCode> {
    let mut padding = 0;
    if header.has(flag::PADDED) {
        padding = usize::from(*payload.split_off_first().ok_or(ErrorCode::FrameSize)?);
    }
    if header.has(flag::PRIORITY) {
        check_priority(header, payload.split_off(..5).ok_or(ErrorCode::FrameSize)?)?;
    }
    Ok(&payload[..payload.len().checked_sub(padding).ok_or(ErrorCode::Protocol)?])
}

fn check_priority(header: Header, priority: &[u8]) -> Result<(), ErrorCode> {
    let [parent @ .., _weight] = exactly::<5>(priority)?;
    require(header.stream != 0 && u31(parent) != header.stream)
}

fn control(header: Header, payload: &[u8]) -> Result<Frame<'static>, ErrorCode> {
    if matches!(header.kind, kind::SETTINGS | kind::PING | kind::GOAWAY) {
        require(header.stream == 0)?;
    }
    match header.kind {
        kind::PRIORITY => check_priority(header, payload).map(|()| Frame::Ignored),
        kind::RST_STREAM => exactly::<4>(payload).map(|_| Frame::Reset(header.stream)),
        kind::SETTINGS if header.has(flag::ACK) => exactly::<0>(payload).map(|_| Frame::Ignored),
        kind::SETTINGS => settings(payload),
        kind::PING if header.has(flag::ACK) => exactly(payload).map(Frame::PingAck),
        kind::PING => exactly(payload).map(Frame::Ping),
        kind::GOAWAY if payload.len() < 8 => Err(ErrorCode::FrameSize),
        kind::WINDOW_UPDATE => {
            Ok(Frame::WindowUpdate { stream: header.stream, increment: u31(exactly(payload)?) })
        }
        // A client's GOAWAY concerns only pushed streams, of which there are none.
        _ => Ok(Frame::Ignored),
    }
}

fn settings(payload: &[u8]) -> Result<Frame<'static>, ErrorCode> {
    let (settings, []) = payload.as_chunks::<6>() else { return Err(ErrorCode::FrameSize) };
    let (mut table_size, mut initial_window) = (None, None);
    for &[a, b, ref value @ ..] in settings {
        let value = u32::from_be_bytes(*value);
        match u16::from_be_bytes([a, b]) {
            setting::HEADER_TABLE_SIZE => table_size = Some(value.min(table_size.unwrap_or(value))),
            setting::ENABLE_PUSH => require(value <= 1)?,
            setting::INITIAL_WINDOW_SIZE if value > WINDOW_MAX => {
                return Err(ErrorCode::FlowControl);
            }
            setting::INITIAL_WINDOW_SIZE => initial_window = Some(value),
            setting::MAX_FRAME_SIZE => require((1 << 14..1 << 24).contains(&value))?,
            _ => {}
        }
    }
    Ok(Frame::Settings { table_size, initial_window })
}

fn require(holds: bool) -> Result<(), ErrorCode> {
    if holds { Ok(()) } else { Err(ErrorCode::Protocol) }
}

fn exactly<const N: usize>(payload: &[u8]) -> Result<[u8; N], ErrorCode> {
    payload.try_into().map_err(|_| ErrorCode::FrameSize)
}

fn take_up_to<'a>(input: &mut &'a [u8], size: usize) -> &'a [u8] {
    input.split_off(..size.min(input.len())).unwrap_or_default()
}

/// A number whose top bit is reserved.
#[inline]
fn u31(bytes: [u8; 4]) -> u32 {
    u32::from_be_bytes(bytes) & (u32::MAX >> 1)
}
