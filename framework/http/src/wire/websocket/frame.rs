//! Single frames: the heads that clients send, those that we send, masks and close payloads.

use anser::{Buffer, Lease};
use multiversion::multiversion;

use super::Fault;

const FIN: u8 = 0x80;
/// RSV1, which permessage-deflate gives this meaning.
const COMPRESSED: u8 = 0x40;
const RESERVED: u8 = 0x30;
const MASKED: u8 = 0x80;
const CONTROL_SIZE_MAX: usize = 125;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Opcode {
    Continuation = 0,
    Text = 1,
    Binary = 2,
    Close = 8,
    Ping = 9,
    Pong = 10,
}

impl Opcode {
    #[inline]
    pub(super) fn is_control(self) -> bool {
        self as u8 >= Self::Close as u8
    }
}

/// The head of a frame from a client.
#[derive(Clone, Copy)]
pub(super) struct ClientHead {
    pub(super) opcode: Opcode,
    pub(super) is_last: bool,
    pub(super) is_compressed: bool,
    pub(super) mask: Mask,
    pub(super) size: usize,
    pub(super) payload_size: usize,
}

impl ClientHead {
    /// Reads the head at the start of `input`, if all of it is there.
    #[inline]
    pub(super) fn parse(input: &[u8]) -> Result<Option<Self>, Fault> {
        let [first, second, ref rest @ ..] = *input else { return Ok(None) };
        let opcode = match first & (RESERVED | 0x0f) {
            0 => Opcode::Continuation,
            1 => Opcode::Text,
            2 => Opcode::Binary,
            8 => Opcode::Close,
            9 => Opcode::Ping,
            10 => Opcode::Pong,
            _ => return Err(Fault::protocol("a reserved bit or opcode is in use")),
        };
        let (is_last, short_size) = (first & FIN != 0, usize::from(second & !MASKED));
        if second & MASKED == 0 {
            return Err(Fault::protocol("a frame is not masked"));
        }
        if opcode.is_control() && (!is_last || short_size > CONTROL_SIZE_MAX) {
            return Err(Fault::protocol("a control frame is fragmented or too long"));
        }
        let sized = match short_size {
            126 => rest.split_first_chunk().map(|(n, rest)| (u16::from_be_bytes(*n).into(), rest)),
            127 => rest.split_first_chunk().map(|(n, rest)| (usize::from_be_bytes(*n), rest)),
            size => Some((size, rest)),
        };
        let Some((payload_size, rest)) = sized else { return Ok(None) };
        Ok(rest.split_first_chunk().map(|(mask, rest)| Self {
            opcode,
            is_last,
            is_compressed: first & COMPRESSED != 0,
            mask: Mask(*mask),
            size: input.len() - rest.len(),
            payload_size,
        }))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Mask(pub(super) [u8; 4]);

impl Mask {
    /// Unmasks `bytes`, and moves on to those that follow them.
    #[inline]
    pub(super) fn apply(&mut self, bytes: &mut [u8]) {
        if bytes.len() < 1024 { self.apply_by_words(bytes) } else { apply_widely(self, bytes) }
    }

    #[inline(always)]
    fn apply_by_words(&mut self, bytes: &mut [u8]) {
        let word = u32::from_le_bytes(self.0);
        // The compiler turns this loop into vector instructions.
        let (words, rest) = bytes.as_chunks_mut();
        for masked in words {
            *masked = (u32::from_le_bytes(*masked) ^ word).to_le_bytes();
        }
        rest.iter_mut().zip(self.0).for_each(|(byte, mask)| *byte ^= mask);
        self.0 = word.rotate_right(8 * rest.len() as u32).to_le_bytes();
    }
}

/// With the widest vectors that the processor has, and none across two lines of its cache.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn apply_widely(mask: &mut Mask, bytes: &mut [u8]) {
    let (front, lines) = bytes.split_at_mut(bytes.as_ptr().align_offset(64).min(bytes.len()));
    mask.apply_by_words(front);
    mask.apply_by_words(lines);
}

/// The head of a frame from us, which is never masked and never a fragment.
pub(crate) struct Head {
    bytes: [u8; Self::SIZE_MAX],
    size: usize,
}

impl Head {
    pub(super) const SIZE_MAX: usize = 10;

    #[inline]
    pub(crate) fn new(opcode: Opcode, payload_size: usize) -> Self {
        let mut bytes = [0; _];
        bytes[0] = FIN | opcode as u8;
        let size;
        (bytes[1], size) = match u16::try_from(payload_size) {
            Ok(short @ ..126) => (short as u8, 2),
            Ok(medium) => {
                bytes[2..4].copy_from_slice(&medium.to_be_bytes());
                (126, 4)
            }
            Err(_) => {
                bytes[2..].copy_from_slice(&payload_size.to_be_bytes());
                (127, 10)
            }
        };
        Self { bytes, size }
    }

    #[cfg(feature = "deflate")]
    pub(super) fn compressed(mut self) -> Self {
        self.bytes[0] |= COMPRESSED;
        self
    }

    #[inline]
    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.size]
    }
}

/// A whole frame as we would send it. What a client sends is kept in this form, so that passing
/// it on copies nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Frame<B = Lease>(pub(crate) B);

impl Frame {
    pub(crate) fn new(opcode: Opcode, payload: &[u8]) -> Self {
        let mut bytes = Buffer::with_capacity(Head::SIZE_MAX + payload.len());
        bytes.extend_from_slice(Head::new(opcode, payload.len()).as_bytes());
        bytes.extend_from_slice(payload);
        Self(bytes.freeze())
    }

    /// Unmasks a whole frame from a client, whose head has room for ours.
    #[inline]
    pub(super) fn unmask(mut bytes: Lease, mut head: ClientHead) -> Self {
        head.mask.apply(&mut bytes.make_mut()[head.size..]);
        let ours = Head::new(head.opcode, head.payload_size);
        Self::behind(bytes, head.size, &ours)
    }

    /// A buffer to which a payload can be added, for [`seal`](Self::seal).
    pub(super) fn blank() -> Buffer {
        Buffer::from(&[0; Head::SIZE_MAX][..])
    }

    pub(super) fn seal(blank: Buffer, head: impl FnOnce(usize) -> Head) -> Self {
        let head = head(blank.len() - Head::SIZE_MAX);
        Self::behind(blank.freeze(), Head::SIZE_MAX, &head)
    }

    /// Puts `head` directly before the payload that begins at `start`.
    #[inline]
    fn behind(mut bytes: Lease, start: usize, head: &Head) -> Self {
        bytes.advance(start - head.size);
        bytes.make_mut()[..head.size].copy_from_slice(head.as_bytes());
        Self(bytes)
    }
}

impl<B: AsRef<[u8]>> Frame<B> {
    /// Only for the frame of a message.
    #[inline]
    pub(crate) fn opcode(&self) -> Opcode {
        if self.0.as_ref()[0] & 0x0f == Opcode::Text as u8 { Opcode::Text } else { Opcode::Binary }
    }

    #[inline]
    pub(crate) fn payload(&self) -> &[u8] {
        match self.0.as_ref() {
            [_, 127, rest @ ..] => &rest[8..],
            [_, 126, rest @ ..] => &rest[2..],
            short => &short[2..],
        }
    }
}

/// Why a WebSocket closes, as a number that may be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CloseCode(u16);

impl CloseCode {
    /// 1000: it has served its purpose.
    pub const NORMAL: Self = Self(1000);
    /// 1001: the server is stopping, or the page is being left.
    pub const GOING_AWAY: Self = Self(1001);
    /// 1002: a frame broke the protocol's rules.
    pub const PROTOCOL_ERROR: Self = Self(1002);
    /// 1003: text came where only binary is understood, or the reverse.
    pub const UNSUPPORTED_DATA: Self = Self(1003);
    /// 1007: a message does not hold what its kind promises.
    pub const INVALID_DATA: Self = Self(1007);
    /// 1008: a message broke the application's rules.
    pub const POLICY_VIOLATION: Self = Self(1008);
    /// 1009: a message is over the limit.
    pub const TOO_BIG: Self = Self(1009);
    /// 1011: the server failed.
    pub const INTERNAL_ERROR: Self = Self(1011);
    /// 1013: the server is overloaded.
    pub const TRY_AGAIN_LATER: Self = Self(1013);

    /// The code with that number, unless it is reserved. Applications own 4000 to 4999.
    pub const fn new(number: u16) -> Option<Self> {
        match number {
            1000..=1003 | 1007..=1014 | 3000..=4999 => Some(Self(number)),
            _ => None,
        }
    }

    /// The code's number.
    pub const fn as_u16(self) -> u16 {
        self.0
    }
}

/// What a close frame says.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Close {
    /// The code, if it has one.
    pub code: Option<CloseCode>,
    /// The reason, which may be empty.
    pub reason: String,
}

impl Close {
    pub(super) fn parse(payload: &[u8]) -> Result<Self, Fault> {
        if payload.is_empty() {
            return Ok(Self::default());
        }
        let invalid = Fault::protocol("the close code is not valid");
        let (number, reason) = payload.split_first_chunk().ok_or(invalid)?;
        let code = CloseCode::new(u16::from_be_bytes(*number)).ok_or(invalid)?;
        let reason = str::from_utf8(reason).map_err(|_| Fault::NOT_UTF8)?;
        Ok(Self { code: Some(code), reason: reason.to_owned() })
    }

    /// A close frame, with as many characters of `reason` as fit.
    pub(crate) fn frame(code: Option<CloseCode>, reason: &str) -> Frame {
        let reason = &reason[..reason.floor_char_boundary(CONTROL_SIZE_MAX - 2)];
        let payload = code.map(|code| [&code.0.to_be_bytes(), reason.as_bytes()].concat());
        Frame::new(Opcode::Close, &payload.unwrap_or_default())
    }
}
