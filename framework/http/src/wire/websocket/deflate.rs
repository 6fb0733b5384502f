//! permessage-deflate, always without context takeover. No message depends on an earlier one, so
//! a thread's connections share its compressors, and one compressed frame suits every client.

use std::cell::RefCell;

use anser::Buffer;
use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress, Status};

use super::{CloseCode, Fault, Frame, Head, Opcode};
use crate::syntax;

/// The fastest level that fits its codes to the message.
const LEVEL: Compression = Compression::new(2);
/// The end of a flush, which the sender leaves out.
const FLUSH_END: [u8; 4] = [0, 0, 0xff, 0xff];
/// An empty final block. A stream that does not end with it was cut short.
const STREAM_END: [u8; 5] = [1, 0, 0, 0xff, 0xff];
/// How much output is made at a time.
const STEP_SIZE: usize = 1024;

thread_local! {
    /// One for each size of window, made when it is first needed.
    static COMPRESSORS: RefCell<[Option<Compress>; 7]> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompress> = RefCell::new(Decompress::new(false));
}

/// The logarithm of how far back a client lets our messages refer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Window(std::num::NonZero<u8>);

impl Window {
    pub(crate) const LARGEST: Self = Self(std::num::NonZero::new(15).unwrap());

    fn parse(value: &[u8]) -> Option<Self> {
        let unquoted = value.strip_prefix(b"\"").and_then(|value| value.strip_suffix(b"\""));
        let digits = unquoted.unwrap_or(value);
        let bits = syntax::decimal(digits).filter(|bits| (8..=15).contains(bits))?;
        (digits[0] != b'0').then_some(Self((bits as u8).try_into().ok()?))
    }
}

/// Accepts one member of `Sec-WebSocket-Extensions` with the answer to it, or declines it.
pub(crate) fn negotiate(offer: &[u8]) -> Option<(Window, String)> {
    let mut parts = offer.split(|&byte| byte == b';').map(<[u8]>::trim_ascii);
    parts.next().filter(|name| *name == b"permessage-deflate")?;
    let (mut window, mut seen) = (None, Vec::new());
    for parameter in parts {
        let mut halves = parameter.splitn(2, |&byte| byte == b'=').map(<[u8]>::trim_ascii);
        let name = halves.next().filter(|name| !seen.contains(name))?;
        seen.push(name);
        match (name, halves.next()) {
            (b"server_no_context_takeover" | b"client_no_context_takeover", None) => {}
            (b"client_max_window_bits", None) => {}
            (b"client_max_window_bits", Some(bits)) => _ = Window::parse(bits)?,
            (b"server_max_window_bits", Some(bits)) => window = Some(Window::parse(bits)?),
            _ => return None,
        }
    }
    let bits = window.map(|window| format!("; server_max_window_bits={}", window.0));
    let answer = "permessage-deflate; server_no_context_takeover; client_no_context_takeover";
    Some((window.unwrap_or(Window::LARGEST), answer.to_owned() + &bits.unwrap_or_default()))
}

/// The compressed frame for a message. Even one that grows is compressed, since the Autobahn
/// client fails on a plain message once compression is agreed on.
pub(crate) fn compress(opcode: Opcode, payload: &[u8], window: Window) -> Option<Frame> {
    // zlib has no window of 8 bits, so a client that asks for one gets plain messages.
    let index = window.0.get().checked_sub(9)?;
    COMPRESSORS.with_borrow_mut(|compressors| {
        let compressor = compressors[usize::from(index)]
            .get_or_insert_with(|| Compress::new_with_window_bits(LEVEL, false, window.0.get()));
        compressor.reset();
        // Deflate needs less than this room. Output that filled it might be incomplete.
        let (mut output, room) = (Frame::blank(), payload.len() + payload.len() / 4 + 64);
        output.resize(Head::SIZE_MAX + room, 0);
        compressor.compress(payload, &mut output[Head::SIZE_MAX..], FlushCompress::Sync).ok()?;
        let size = Some(compressor.total_out() as usize).filter(|&size| size < room)?;
        output.truncate(Head::SIZE_MAX + size - FLUSH_END.len());
        // A copy of the right size, since the frame may be queued for long.
        Some(Frame::seal(Buffer::from(&output[..]), |size| Head::new(opcode, size).compressed()))
    })
}

/// Turns a [blank](Frame::blank) with a compressed payload into one with the message.
pub(super) fn inflate(mut compressed: Buffer, size_max: usize) -> Result<Buffer, Fault> {
    const CORRUPT: Fault =
        Fault { code: CloseCode::INVALID_DATA, reason: "the compressed data is corrupt" };
    let is_empty = compressed.len() == Head::SIZE_MAX;
    compressed.extend_from_slice(&FLUSH_END);
    compressed.extend_from_slice(&STREAM_END);
    let (mut input, mut output) = (&compressed[Head::SIZE_MAX..], Frame::blank());
    if is_empty {
        return Ok(output);
    }
    DECOMPRESSOR.with_borrow_mut(|decompressor| {
        decompressor.reset(false);
        let (mut end, end_max) = (Head::SIZE_MAX, Head::SIZE_MAX + size_max);
        loop {
            if end == output.len() {
                output.resize((end * 2).max(STEP_SIZE).min(end_max + 1), 0);
            }
            let before = (decompressor.total_in(), decompressor.total_out());
            let status = decompressor.decompress(input, &mut output[end..], FlushDecompress::None);
            input = &input[(decompressor.total_in() - before.0) as usize..];
            end += (decompressor.total_out() - before.1) as usize;
            match status.map_err(|_| CORRUPT)? {
                _ if end > end_max => return Err(Fault::TOO_BIG),
                Status::StreamEnd if input.len() <= FLUSH_END.len() + STREAM_END.len() => break,
                // A client may flush by ending its stream and beginning another.
                Status::StreamEnd => decompressor.reset(false),
                _ if end < output.len() => return Err(CORRUPT),
                _ => {}
            }
        }
        output.truncate(end);
        Ok(output)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inflated(payload: &[u8], size_max: usize) -> Result<Vec<u8>, u16> {
        let mut blank = Frame::blank();
        blank.extend_from_slice(payload);
        let output = inflate(blank, size_max).map_err(|fault| fault.code.as_u16())?;
        Ok(output[Head::SIZE_MAX..].to_vec())
    }

    #[test]
    fn every_kind_of_block_and_flush_inflates() {
        let fixed = b"\xf2\x48\xcd\xc9\xc9\x07\x00";
        let stored = b"\x00\x05\x00\xfa\xffHello\x00";
        let final_block = b"\xf3\x48\xcd\xc9\xc9\x07\x00\x00";
        let two_blocks = b"\xf2\x48\x05\x00\x00\x00\xff\xff\xca\xc9\xc9\x07\x00";
        for payload in [&fixed[..], stored, final_block, &final_block[..7], two_blocks] {
            assert_eq!(inflated(payload, 5).unwrap(), b"Hello", "{payload:x?}");
            assert_eq!(inflated(payload, 4), Err(1009), "{payload:x?}");
        }
        assert_eq!(inflated(&[&final_block[..7], fixed].concat(), 10).unwrap(), b"HelloHello");
        assert_eq!((inflated(b"", 0), inflated(b"\0", 0)), (Ok(vec![]), Ok(vec![])));
        assert_eq!(inflated(b"\x00\x50\x00\xaf\xffcut short", 100), Err(1007));
    }

    #[test]
    fn compressed_message_inflates_to_itself_whether_it_shrinks_or_grows() {
        let mut rng = fastrand::Rng::with_seed(0);
        for size in [256, 1000, 70_000] {
            let digits: Vec<u8> = (0..size).map(|_| rng.digit(10) as u8).collect();
            for bits in 9..=15 {
                let window = Window(bits.try_into().unwrap());
                let frame = compress(Opcode::Text, &digits, window).unwrap();
                assert!(frame.0[0] == 0xc1 && frame.0.len() < size * 3 / 4);
                assert!(inflated(frame.payload(), size).unwrap() == digits);
            }
            let noise: Vec<u8> = (0..size).map(|_| rng.u8(..)).collect();
            for message in [&noise[..], &noise[..1], &[]] {
                let frame = compress(Opcode::Binary, message, Window::LARGEST).unwrap();
                assert!(inflated(frame.payload(), size).unwrap() == message);
            }
        }
    }

    #[test]
    fn offer_with_an_unknown_repeated_or_invalid_parameter_is_declined() {
        let bits = |parameters: &str| {
            let offer = format!("permessage-deflate{parameters}");
            negotiate(offer.as_bytes()).map(|(window, _)| window.0.get())
        };
        assert_eq!((bits(""), bits("; client_max_window_bits")), (Some(15), Some(15)));
        assert_eq!(bits(";client_max_window_bits=9; server_max_window_bits = \"8\""), Some(8));
        for parameters in [
            "2",
            "; level=1",
            "; server_max_window_bits",
            "; server_max_window_bits=16",
            "; server_max_window_bits=09",
            "; server_no_context_takeover=1",
            "; client_max_window_bits; client_max_window_bits",
        ] {
            assert_eq!(bits(parameters), None, "{parameters}");
        }
    }
}
