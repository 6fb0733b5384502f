//! Finds the parts of a request's head. What they mean is decided elsewhere.
//!
//! httparse is the judge of the syntax. Nearly every head, though, is whole, ASCII and
//! spelled in the usual way, and a scan for just those takes a third of the instructions.

use std::mem::MaybeUninit;

use http::{Method, StatusCode, Version};
use httparse::Status;

use crate::request::{Field, Head, Span};
use crate::{Error, Result, syntax};

/// Notes in `head` where each part of a usual head lies, and returns the head's size.
#[inline]
pub(super) fn usual(bytes: &[u8], fields_max: usize, head: &mut Head) -> Option<usize> {
    let start = if bytes.starts_with(b"GET ") {
        head.method = Method::GET;
        4
    } else {
        let end = end_of_token(bytes, 0);
        bytes.get(end).filter(|&&byte| byte == b' ')?;
        head.method = Method::from_bytes(&bytes[..end]).ok()?;
        end + 1
    };
    let end = end_of_ascii_from(b'!', bytes, start)?;
    if end == start || !bytes[end..].starts_with(b" HTTP/1.1\r\n") {
        return None;
    }
    (head.target, head.version) = (Span::between(start, end), Version::HTTP_11);

    head.fields.clear();
    let mut line = end + b" HTTP/1.1\r\n".len();
    while !bytes[line..].starts_with(b"\r\n") {
        let colon = end_of_token(bytes, line);
        let [b':', b' ', b'!'..=0xff, ..] = bytes[colon..] else {
            return None;
        };
        let end = end_of_ascii_from(b' ', bytes, colon + 2)?;
        let [b'!'..=0xff, b'\r', b'\n', ..] = bytes[end - 1..] else {
            return None;
        };
        if colon == line || head.fields.len() == fields_max {
            return None;
        }
        let (name, value) = (Span::between(line, colon), Span::between(colon + 2, end));
        head.fields.push(Field { name, value });
        line = end + 2;
    }
    Some(line + 2)
}

#[inline]
fn end_of_token(bytes: &[u8], mut at: usize) -> usize {
    while at < bytes.len() && syntax::TOKEN.contains(bytes[at]) {
        at += 1;
    }
    at
}

/// Where the run of bytes from `lowest` to `~` that starts `at` ends, eight bytes a step.
#[inline]
fn end_of_ascii_from(lowest: u8, bytes: &[u8], mut at: usize) -> Option<usize> {
    let each = |byte| u64::from_le_bytes([byte; 8]);
    while let Some(word) = bytes.get(at..at + 8) {
        let word = u64::from_le_bytes(word.try_into().ok()?);
        // A byte outside the range gets its top bit set. It can upset only those after it.
        let outside = (word.wrapping_sub(each(lowest)) | word.wrapping_add(each(1))) & each(0x80);
        if outside != 0 {
            return Some(at + outside.trailing_zeros() as usize / 8);
        }
        at += 8;
    }
    (at..bytes.len()).find(|&at| !(lowest..=b'~').contains(&bytes[at]))
}

/// Like [`usual`], for any head. `None` means that it is sound so far, and unfinished.
#[inline(never)]
pub(super) fn any(bytes: &[u8], fields_max: usize, head: &mut Head) -> Result<Option<usize>> {
    let mut slots = [const { MaybeUninit::uninit() }; 128];
    let mut more_slots;
    let slots = match slots.get_mut(..fields_max) {
        Some(slots) => slots,
        None => {
            more_slots = Vec::with_capacity(fields_max.min(bytes.len()));
            more_slots.spare_capacity_mut()
        }
    };
    let mut parsed = httparse::Request::new(&mut []);
    let size = match parsed.parse_with_uninit_headers(bytes, slots) {
        Ok(Status::Complete(size)) => size,
        Ok(Status::Partial) => return Ok(None),
        Err(httparse::Error::TooManyHeaders) => {
            let message = format!("the head has more than {fields_max} fields");
            return Err(Error::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, message));
        }
        Err(httparse::Error::Version) => {
            let target = Span::of(parsed.path.unwrap_or_default().as_bytes(), bytes);
            return other_version(bytes, target.range().end + 1, fields_max, head);
        }
        Err(_) if parsed.version.is_none() => return Err(malformed("request")),
        Err(_) => return Err(malformed("header")),
    };
    let span = |text: &str| Span::of(text.as_bytes(), bytes);
    head.method = parsed.method.unwrap_or_default().parse().map_err(|_| malformed("request"))?;
    head.target = parsed.path.map(span).unwrap_or_default();
    head.version = if parsed.version == Some(0) { Version::HTTP_10 } else { Version::HTTP_11 };
    head.fields.clear();
    for field in &*parsed.headers {
        head.fields.push(Field { name: span(field.name), value: Span::of(field.value, bytes) });
    }
    Ok(Some(size))
}

/// httparse knows 1.0 and 1.1 alone. A later 1.x is read as 1.1 (RFC 9110, section 2.5).
#[cold]
fn other_version(
    bytes: &[u8],
    at: usize,
    fields_max: usize,
    head: &mut Head,
) -> Result<Option<usize>> {
    match bytes[at..].strip_prefix(b"HTTP/") {
        Some([b'1', b'.', b'2'..=b'9', ..]) => {
            let mut known = bytes.to_vec();
            known[at + "HTTP/1.".len()] = b'1';
            any(&known, fields_max, head)
        }
        Some(_) => Err(Error::from_status(StatusCode::HTTP_VERSION_NOT_SUPPORTED)),
        None => Err(malformed("request")),
    }
}

fn malformed(line: &str) -> Error {
    Error::bad_request(format!("malformed {line} line"))
}
