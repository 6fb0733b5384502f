//! What must hold of frames and HPACK for any input. Seeded tests and the fuzz targets share it.

use super::{Decoder, ErrorCode, Frame, Reader, read_head};
use crate::Limits;
use crate::request::Head;

type Fields = Vec<(Vec<u8>, Vec<u8>)>;

/// Panics unless frames read the same whole and in pieces of `sizes`, repeated.
pub fn http2_reads_the_same_however_cut(bytes: &[u8], sizes: &[u8]) {
    let sizes = sizes.iter().map(|&size| usize::from(size).max(1)).cycle();
    assert_eq!(read(bytes, [].into_iter()), read(bytes, sizes), "{}", bytes.escape_ascii());
}

/// Panics if a block that we take means something else to loona-hpack, or makes a head that
/// breaks its promises. Returns how many we took, since the first refusal ends a connection.
pub fn blocks_decode_as_elsewhere<'a>(blocks: impl IntoIterator<Item = &'a [u8]>) -> usize {
    let (mut ours, mut for_heads) = (Decoder::new(), Decoder::new());
    let mut theirs = loona_hpack::Decoder::new();
    let agrees = |block: &&[u8]| {
        let Ok(fields) = decode(&mut ours, block) else { return false };
        // loona-hpack refuses two things that RFC 7541 allows.
        match theirs.decode(block) {
            Ok(expected) => assert_eq!(fields, expected, "{}", block.escape_ascii()),
            Err(loona_hpack::decoder::DecoderError::SizeUpdateAtEnd) => assert_eq!(fields, []),
            Err(loona_hpack::decoder::DecoderError::IntegerDecodingError(
                loona_hpack::decoder::IntegerDecodingError::TooManyOctets,
            )) => return false,
            Err(error) => panic!("{error:?} in {}", block.escape_ascii()),
        }
        let mut head = Head::default();
        let read = read_head(&mut for_heads, block, &Limits::default(), &mut head);
        if let Ok(Ok(_)) = read {
            assert!(head.path().starts_with(['/', '*']) && head.text(head.authority).is_ascii());
            for field in &head.fields {
                assert!(head.text(field.name).is_ascii());
                assert!(!head.get(field.value).iter().any(|byte| b"\0\r\n".contains(byte)));
            }
        }
        read.is_ok()
    };
    blocks.into_iter().take_while(agrees).count()
}

fn decode(decoder: &mut Decoder, block: &[u8]) -> Result<Fields, ErrorCode> {
    let mut fields = Vec::new();
    decoder
        .decode(block, 1 << 20, |field| fields.push((field.name().into(), field.value().into())))?;
    Ok(fields)
}

/// Each frame, with the pieces of DATA put together, and then the error, if any.
fn read(mut bytes: &[u8], mut sizes: impl Iterator<Item = usize>) -> Vec<String> {
    let (mut reader, mut input, mut transcript) = (Reader::AnyFrame, Vec::new(), Vec::new());
    while !bytes.is_empty() {
        let piece;
        (piece, bytes) = bytes.split_at(sizes.next().unwrap_or(usize::MAX).min(bytes.len()));
        input.extend_from_slice(piece);
        let mut rest = &input[..];
        loop {
            let usual = reader.usual_headers(&mut { rest });
            let Some(next) = reader.next(&mut rest, 200).transpose() else { break };
            if let Some((stream, block, ends_stream)) = usual {
                assert_eq!(next, Ok(Frame::Headers { stream, block: block.into(), ends_stream }));
            }
            match next {
                Ok(Frame::Data(data)) => {
                    transcript.extend(data.charge.map(|size| format!("{} {size} ", data.stream)));
                    let end = if data.ends_stream { " end" } else { "" };
                    *transcript.last_mut().expect("a first piece has a charge") +=
                        &format!("{}{end}", data.bytes.escape_ascii());
                }
                Ok(frame) => transcript.push(format!("{frame:?}")),
                Err(code) => return [transcript, vec![format!("{code:?}")]].concat(),
            }
        }
        input = rest.to_vec();
    }
    transcript
}

#[cfg(test)]
mod tests {
    use anser::Buffer;
    use fastrand::Rng;
    use http::StatusCode;

    use super::super::hpack::huffman;
    use super::super::{Encoder, frame, write_head};
    use super::*;
    use crate::{Body, Response};

    fn any_bytes(rng: &mut Rng, len_max: usize) -> Vec<u8> {
        let (len, is_text) = (rng.usize(..=len_max), rng.u8(..4) > 0);
        (0..len).map(|_| if is_text { rng.u8(b'!'..=b'~') } else { rng.u8(..) }).collect()
    }

    #[test]
    fn frames_sound_or_not_read_the_same_however_they_are_cut() {
        for seed in 0..3000 {
            let (mut rng, mut bytes) = (Rng::with_seed(seed), Vec::new());
            let mut is_block_open = false;
            for _ in 0..8 {
                let shapes = [(0, 30, 1), (1, 30, 1), (2, 5, 1), (4, 12, 0), (6, 8, 0), (8, 4, 1)];
                let (kind, size, stream) = match is_block_open {
                    true => (9, rng.usize(..50), 1),
                    false => shapes[rng.usize(..shapes.len())],
                };
                let flags = rng.u8(..) & if kind == 4 { 0xfe } else { 0xff };
                is_block_open = matches!(kind, 1 | 9) && flags & 4 == 0;
                bytes.extend(frame::header(size, kind, flags, stream));
                bytes.extend((0..size).map(|_| rng.u8(7..20)));
            }
            if rng.bool() {
                let at = rng.usize(..bytes.len());
                bytes[at] = rng.u8(..12);
            }
            http2_reads_the_same_however_cut(&bytes, &[rng.u8(..3), rng.u8(..20), rng.u8(..)]);
        }
    }

    fn push_integer(block: &mut Vec<u8>, high: u8, bits: u8, value: usize) {
        let start = block.len();
        block.extend(loona_hpack::encoder::encode_integer(value, bits));
        block[start] |= high;
    }

    fn push_string(rng: &mut Rng, block: &mut Vec<u8>) {
        let len_max = if rng.u8(..100) == 0 { 5000 } else { 40 };
        let text = any_bytes(rng, len_max);
        let (high, bytes) = if rng.bool() { (0x80, huffman::encode(&text)) } else { (0, text) };
        push_integer(block, high, 7, bytes.len());
        block.extend(bytes);
    }

    /// Sound blocks in every representation. Each index is tried on a model of the table first.
    fn any_blocks(rng: &mut Rng) -> Vec<Vec<u8>> {
        let mut model = loona_hpack::Decoder::new();
        let mut any_block = || {
            let mut block = Vec::new();
            if rng.u8(..10) == 0 {
                push_integer(&mut block, 0x20, 5, rng.usize(..=4096));
                model.decode(&[&block[..], &[0x82]].concat()).unwrap();
            }
            for _ in 0..rng.usize(1..12) {
                let (high, bits) =
                    [(0x80, 7), (0x40, 6), (0x40, 6), (0x10, 4), (0, 4)][rng.usize(..5)];
                let (index, mut field) = (rng.usize(..130).saturating_sub(15), Vec::new());
                push_integer(&mut field, high, bits, index);
                if high != 0x80 {
                    (0..=usize::from(index == 0)).for_each(|_| push_string(rng, &mut field));
                }
                if model.decode(&field).is_ok() {
                    block.extend(field);
                }
            }
            block
        };
        (0..40).map(|_| any_block()).collect()
    }

    #[test]
    fn sound_blocks_are_all_taken_and_damaged_ones_never_misread() {
        for seed in 0..6 {
            let mut rng = Rng::with_seed(seed);
            let mut blocks = any_blocks(&mut rng);
            assert_eq!(blocks_decode_as_elsewhere(blocks.iter().map(|block| &block[..])), 40);
            blocks.truncate(3);
            for _ in 0..30 {
                let mut damaged = blocks.clone();
                let block = &mut damaged[rng.usize(..3)];
                let at = rng.usize(..=block.len());
                block.splice(at..block.len().min(at + 1), [rng.u8(..)]);
                blocks_decode_as_elsewhere(damaged.iter().map(|block| &block[..]));
            }
        }
    }

    #[test]
    fn huffman_code_is_taken_and_refused_exactly_as_elsewhere() {
        let mut theirs = loona_hpack::huffman::HuffmanDecoder::new();
        for seed in 0..5000 {
            let mut rng = Rng::with_seed(seed);
            let mut code = huffman::encode(&any_bytes(&mut rng, 12));
            code.truncate(code.len().saturating_sub(rng.usize(..4) / 3));
            code.extend((0..rng.usize(..10).saturating_sub(5)).map(|_| rng.u8(0xfc..)));
            let mut text = Buffer::new();
            let ours = huffman::decode(&code, &mut text).map(|()| text.to_vec());
            assert_eq!(ours, theirs.decode(&code).ok(), "{code:x?}");
        }
    }

    #[test]
    fn faulty_blocks_are_compression_errors() {
        let cases: [&[u8]; 6] = [
            b"\x80",
            b"\xbe",
            b"\x40",
            b"\x82\x20",
            b"\x3f\xe2\x1f",
            b"\xff\xff\xff\xff\xff\xff\x01",
        ];
        for block in cases {
            assert_eq!(
                decode(&mut Decoder::new(), block),
                Err(ErrorCode::Compression),
                "{block:x?}"
            );
        }
    }

    #[test]
    fn responses_decode_elsewhere_to_their_fields_as_the_table_fills_and_shrinks() {
        for seed in 0..30 {
            let mut rng = Rng::with_seed(seed);
            let (mut encoder, mut theirs) = (Encoder::new(), loona_hpack::Decoder::new());
            let mut length = 0;
            for round in 0..200 {
                if rng.u8(..100) == 0 {
                    encoder.limit_table(rng.u32(..5000).saturating_sub(500));
                }
                if rng.u8(..8) == 0 {
                    length = rng.u64(..) >> rng.u32(..64);
                }
                let body = Body::stream(async |_| Ok(())).with_length(length);
                let mut response = Response::typed(["a/b", "c/d"][rng.usize(..2)], body);
                response.status = StatusCode::from_u16(rng.u16(398..406)).unwrap();
                for _ in 0..rng.usize(..6) {
                    let name = ["vary", "etag", "set-cookie", "x-a", "x-b"][rng.usize(..5)];
                    response.headers.append(name, "v".repeat(rng.usize(..12).pow(3)));
                }
                let (mut out, date) = (Buffer::new(), [b'0' + round / 20; 29]);
                encoder.set_date(date);
                write_head(&mut out, &mut encoder, 1, &response, false);

                let length = length.to_string();
                let expected = [(":status", response.status.as_str().as_bytes()), ("date", &date)]
                    .into_iter()
                    .chain(response.headers.iter())
                    .chain([("content-length", length.as_bytes())]);
                let expected: Fields = expected.map(|f| (f.0.into(), f.1.into())).collect();
                assert_eq!(theirs.decode(&out[frame::HEADER_SIZE..]).unwrap(), expected);
            }
        }
    }

    #[test]
    fn repeated_response_takes_a_byte_for_each_field() {
        let response = Response::text("hi").with_header("cache-control", "no-store");
        let (mut encoder, mut out) = (Encoder::new(), Buffer::new());
        for _ in 0..9 {
            out.clear();
            write_head(&mut out, &mut encoder, 1, &response, false);
        }
        assert_eq!(out[frame::HEADER_SIZE..], *b"\x88\xc1\xc0\xbf\xbe");
    }
}
