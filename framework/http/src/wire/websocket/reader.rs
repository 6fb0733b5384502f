//! From a client's bytes, however they are cut, to its messages and control frames.

use std::mem;

use anser::{Buffer, Lease, Pooled};

use super::frame::{ClientHead, Mask};
use super::{Close, CloseCode, Fault, Frame, Head, Opcode};

/// What a client may send.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    /// Bytes in a message, after inflating.
    pub(crate) message_size: usize,
    pub(crate) compression: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Incoming {
    Message(Frame),
    Ping(Frame),
    Pong,
    Close(Option<CloseCode>),
}

/// Between messages it is one null pointer. Do not read on after a close or a fault.
#[derive(Default)]
pub(crate) struct Reader(Option<Pooled<Held>>);

#[derive(Default)]
struct Held {
    unread: Lease,
    assembly: Option<Assembly>,
    close: Option<Close>,
}

/// A message that is fragmented, compressed, or cut by the network.
struct Assembly {
    opcode: Opcode,
    is_compressed: bool,
    /// A [blank](Frame::blank) and the payload so far, unmasked.
    bytes: Buffer,
    /// Where the part of `bytes` that is known to be UTF-8 ends.
    checked: usize,
    /// Of the present frame: its mask, the bytes yet to come, and whether it ends the message.
    mask: Mask,
    missing: usize,
    is_last: bool,
}

impl Reader {
    /// Takes `input`, and returns the first thing that is whole. Call it again, with no input,
    /// while there [are bytes unread](Self::has_unread).
    #[inline]
    pub(crate) fn read(&mut self, input: Lease, terms: Terms) -> Result<Option<Incoming>, Fault> {
        if self.0.is_none()
            && let Some(head) = ClientHead::parse(&input)?
            && head.payload_size == input.len() - head.size
            && is_plain_message(head, terms)
        {
            return whole_message(input, head).map(Some);
        }
        self.read_held(input, terms)
    }

    #[inline]
    pub(crate) fn has_unread(&self) -> bool {
        self.0.as_ref().is_some_and(|held| !held.unread.is_empty())
    }

    /// What the client's close frame said, once it has been read.
    pub(crate) fn close(&self) -> Option<&Close> {
        self.0.as_ref()?.close.as_ref()
    }

    /// Only keeps `input`, for the next read.
    pub(crate) fn holding(unread: Lease) -> Self {
        Self((!unread.is_empty()).then(|| Pooled::new(Held { unread, ..Held::default() })))
    }

    fn read_held(&mut self, input: Lease, terms: Terms) -> Result<Option<Incoming>, Fault> {
        let held = self.0.get_or_insert_with(|| Pooled::new(Held::default()));
        if held.unread.is_empty() {
            held.unread = input;
        } else {
            held.unread.extend_from_slice(&input);
        }
        let outcome = held.next(terms);
        if outcome.is_err()
            || (held.unread.is_empty() && held.assembly.is_none() && held.close.is_none())
        {
            self.0 = None;
        }
        outcome
    }
}

impl Held {
    fn next(&mut self, terms: Terms) -> Result<Option<Incoming>, Fault> {
        loop {
            if let Some(assembly) = &mut self.assembly {
                let count = assembly.missing.min(self.unread.len());
                assembly.add(&take_front(&mut self.unread, count))?;
                if assembly.missing > 0 {
                    return Ok(None);
                }
            }
            if let Some(whole) = self.assembly.take_if(|assembly| assembly.is_last) {
                return whole.finish(terms).map(|frame| Some(Incoming::Message(frame)));
            }
            let Some(head) = ClientHead::parse(&self.unread)? else { return Ok(None) };
            let starts_message = matches!(head.opcode, Opcode::Text | Opcode::Binary);
            if head.is_compressed && !(starts_message && terms.compression) {
                return Err(Fault::protocol("a frame that may not be compressed is"));
            }
            let is_here = head.payload_size <= self.unread.len() - head.size;
            if head.opcode.is_control() {
                return is_here.then(|| self.control(head)).transpose();
            }
            if starts_message == self.assembly.is_some() {
                return Err(Fault::protocol("a fragment is out of place"));
            }
            if is_here && is_plain_message(head, terms) {
                let bytes = take_front(&mut self.unread, head.size + head.payload_size);
                return whole_message(bytes, head).map(Some);
            }
            self.unread.advance(head.size);
            self.assembly.get_or_insert_with(|| Assembly::new(head)).begin_frame(head, terms)?;
        }
    }

    fn control(&mut self, head: ClientHead) -> Result<Incoming, Fault> {
        let bytes = take_front(&mut self.unread, head.size + head.payload_size);
        let frame = Frame::unmask(bytes, head);
        Ok(match head.opcode {
            Opcode::Ping => Incoming::Ping(frame),
            Opcode::Pong => Incoming::Pong,
            _ => {
                *self = Self::default();
                Incoming::Close(self.close.insert(Close::parse(frame.payload())?).code)
            }
        })
    }
}

impl Assembly {
    fn new(ClientHead { opcode, is_compressed, mask, is_last, .. }: ClientHead) -> Self {
        let bytes = Frame::blank();
        Self { opcode, is_compressed, checked: bytes.len(), bytes, mask, missing: 0, is_last }
    }

    /// Makes no room yet, so that a head alone cannot claim memory.
    fn begin_frame(&mut self, head: ClientHead, terms: Terms) -> Result<(), Fault> {
        // Deflate spends up to nine bits on a byte, and some on each block.
        let growth = if self.is_compressed { terms.message_size / 8 + 1024 } else { 0 };
        if head.payload_size > terms.message_size + growth - self.payload().len() {
            return Err(Fault::TOO_BIG);
        }
        (self.mask, self.missing, self.is_last) = (head.mask, head.payload_size, head.is_last);
        Ok(())
    }

    fn add(&mut self, masked: &[u8]) -> Result<(), Fault> {
        let start = self.bytes.len();
        // A frame of which an eighth has come earns its room, and need not move again.
        if start + masked.len() >= self.missing / 8 {
            self.bytes.reserve(self.missing);
        }
        self.bytes.extend_from_slice(masked);
        self.mask.apply(&mut self.bytes[start..]);
        self.missing -= masked.len();
        if self.opcode == Opcode::Text && !self.is_compressed {
            self.checked += match simdutf8::compat::from_utf8(&self.bytes[self.checked..]) {
                Ok(text) => text.len(),
                Err(cut) if cut.error_len().is_none() => cut.valid_up_to(),
                Err(_) => return Err(Fault::NOT_UTF8),
            };
        }
        Ok(())
    }

    fn finish(self, terms: Terms) -> Result<Frame, Fault> {
        let bytes = match self.is_compressed {
            #[cfg(feature = "deflate")]
            true => super::deflate::inflate(self.bytes, terms.message_size)?,
            _ => self.bytes,
        };
        debug_assert!(bytes.len() - Head::SIZE_MAX <= terms.message_size);
        check_text(self.opcode, &bytes[self.checked..])?;
        Ok(Frame::seal(bytes, |size| Head::new(self.opcode, size)))
    }

    fn payload(&self) -> &[u8] {
        &self.bytes[Head::SIZE_MAX..]
    }
}

/// Whether this frame is a message by itself, as nearly all are.
#[inline]
fn is_plain_message(head: ClientHead, terms: Terms) -> bool {
    matches!(head.opcode, Opcode::Text | Opcode::Binary)
        && head.is_last
        && !head.is_compressed
        && head.payload_size <= terms.message_size
}

#[inline]
fn whole_message(bytes: Lease, head: ClientHead) -> Result<Incoming, Fault> {
    let frame = Frame::unmask(bytes, head);
    check_text(head.opcode, frame.payload())?;
    Ok(Incoming::Message(frame))
}

#[inline]
fn check_text(opcode: Opcode, bytes: &[u8]) -> Result<(), Fault> {
    let is_valid = opcode != Opcode::Text || simdutf8::basic::from_utf8(bytes).is_ok();
    is_valid.then_some(()).ok_or(Fault::NOT_UTF8)
}

/// Leaves no empty lease behind, which would hold the buffer and keep it from being changed.
fn take_front(bytes: &mut Lease, count: usize) -> Lease {
    if count == bytes.len() { mem::take(bytes) } else { bytes.split_to(count) }
}
