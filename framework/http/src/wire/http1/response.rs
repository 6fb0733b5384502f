//! Response heads, and the framing of their bodies.

use std::io::Write;

use http::StatusCode;

use super::Terms;
use crate::wire::date::Date;
use crate::{Headers, Response};

pub(crate) const CONTINUE: &[u8] = b"HTTP/1.1 100 Continue\r\n\r\n";

/// How the client finds the end of a response's body.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Delimiter {
    /// Nothing follows the head.
    NoBody,
    Length,
    Chunks,
    Close,
}

/// Writes the head of `response`, and clears `terms.keep_alive` if it must be the last.
#[inline]
pub(crate) fn write_head(
    out: &mut Vec<u8>,
    response: &Response,
    terms: &mut Terms,
    date: &Date,
) -> Delimiter {
    match response.status {
        StatusCode::OK => out.extend_from_slice(b"HTTP/1.1 200 OK\r\n"),
        status => write_status_line(out, status),
    }
    let notes = response.headers.notes();
    if !notes.has_date {
        out.extend_from_slice(b"date: ");
        out.extend_from_slice(date);
        out.extend_from_slice(b"\r\n");
    }
    write_fields(out, &response.headers);

    let mut delimiter = match response.body.length() {
        _ if !response.may_have_content() => {
            // Unlike 204 and 304, a 205 is framed like any other response.
            if response.status == StatusCode::RESET_CONTENT {
                write_length(out, 0);
            }
            Delimiter::NoBody
        }
        Some(length) => {
            write_length(out, length);
            Delimiter::Length
        }
        None if terms.legacy || terms.head_only => Delimiter::Close,
        None => {
            out.extend_from_slice(b"transfer-encoding: chunked\r\n");
            Delimiter::Chunks
        }
    };
    if terms.head_only {
        delimiter = Delimiter::NoBody;
    }

    terms.keep_alive &= !notes.close && delimiter != Delimiter::Close;
    if notes.has_upgrade {
        out.extend_from_slice(b"connection: upgrade\r\n");
    }
    if !terms.keep_alive && !response.is_upgrade() {
        out.extend_from_slice(b"connection: close\r\n");
    } else if terms.legacy {
        out.extend_from_slice(b"connection: keep-alive\r\n");
    }
    out.extend_from_slice(b"\r\n");
    delimiter
}

/// Starts a chunk; `size` bytes and a CRLF must follow.
pub(crate) fn write_chunk_size(out: &mut Vec<u8>, size: usize) {
    write!(out, "{size:x}\r\n").expect("a vector takes any write");
}

pub(crate) fn write_last_chunk(out: &mut Vec<u8>, trailers: Option<&Headers>) {
    out.extend_from_slice(b"0\r\n");
    if let Some(trailers) = trailers {
        write_fields(out, trailers);
    }
    out.extend_from_slice(b"\r\n");
}

fn write_status_line(out: &mut Vec<u8>, status: StatusCode) {
    let reason = status.canonical_reason().unwrap_or_default();
    for part in ["HTTP/1.1 ", status.as_str(), " ", reason, "\r\n"] {
        out.extend_from_slice(part.as_bytes());
    }
}

#[inline(always)]
fn write_fields(out: &mut Vec<u8>, headers: &Headers) {
    let (content_type, lines) = headers.stored();
    if let Some(content_type) = content_type {
        out.extend_from_slice(b"content-type: ");
        out.extend_from_slice(content_type.as_bytes());
        out.extend_from_slice(b"\r\n");
    }
    if !lines.is_empty() {
        out.extend_from_slice(lines);
    }
}

#[inline(always)]
fn write_length(out: &mut Vec<u8>, length: u64) {
    out.extend_from_slice(b"content-length: ");
    // Gathered in a register, up to seven digits need no copy of variable size.
    if length < 10_000_000 {
        let (mut digits, mut rest, mut end) = (0_u64, length as u32, out.len());
        while rest > 0 || digits == 0 {
            digits = digits << 8 | u64::from(b'0' + (rest % 10) as u8);
            (rest, end) = (rest / 10, end + 1);
        }
        out.extend_from_slice(&digits.to_le_bytes());
        out.truncate(end);
    } else {
        write!(out, "{length}").expect("a vector takes any write");
    }
    out.extend_from_slice(b"\r\n");
}
