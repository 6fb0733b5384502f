//! Request bodies, by length or in chunks (RFC 9112, sections 6 and 7.1).
//!
//! Chunk lines are held to the grammar exactly, since a proxy in front of us
//! might read a lax one differently.

use anser::Lease;
use http::StatusCode;

use super::Framing;
use crate::{Error, Headers, Limits, Result, syntax};

const SIZE_LINE_MAX: usize = 4096;

/// Takes one body out of input that arrives in pieces.
pub(crate) struct BodyDecoder {
    state: State,
    chunked: bool,
    /// How much of an unfinished line has been searched for its end.
    searched: usize,
    /// Bytes that padding, extensions and trailers may still take. Data earns more.
    allowance: usize,
    allowance_max: usize,
    fields_left: usize,
    trailers: Option<Headers>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Size,
    Data(u64),
    DataEnd,
    Trailers,
    Done,
}

impl BodyDecoder {
    pub(crate) fn new(framing: Framing, limits: &Limits) -> Self {
        Self {
            state: match framing {
                Framing::Length(0) => State::Done,
                Framing::Length(length) => State::Data(length),
                Framing::Chunked => State::Size,
            },
            chunked: framing == Framing::Chunked,
            searched: 0,
            allowance: limits.head_max,
            allowance_max: limits.head_max,
            fields_left: limits.fields_max,
            trailers: None,
        }
    }

    /// Takes the next piece of data from `input`; `None` at the body's end or the input's.
    pub(crate) fn decode(&mut self, input: &mut Lease) -> Result<Option<Lease>> {
        while !input.is_empty() {
            match self.state {
                State::Done => break,
                State::Data(remaining) => return Ok(Some(self.data(remaining, input))),
                State::DataEnd => match **input {
                    [b'\r'] => break,
                    [b'\r', b'\n', ..] => {
                        input.advance(2);
                        self.state = State::Size;
                    }
                    _ => return Err(malformed()),
                },
                State::Size => match self.line(input, SIZE_LINE_MAX, malformed)? {
                    Some(line) => self.size_line(&line)?,
                    None => break,
                },
                State::Trailers => match self.line(input, self.allowance, trailers_too_large)? {
                    Some(line) => self.trailer_line(&line)?,
                    None => break,
                },
            }
        }
        Ok(None)
    }

    pub(crate) fn is_done(&self) -> bool {
        self.state == State::Done
    }

    pub(crate) fn take_trailers(&mut self) -> Option<Headers> {
        self.trailers.take()
    }

    fn data(&mut self, remaining: u64, input: &mut Lease) -> Lease {
        let size = remaining.min(input.len() as u64);
        self.allowance = self.allowance_max.min(self.allowance + size as usize);
        self.state = match remaining - size {
            0 if self.chunked => State::DataEnd,
            0 => State::Done,
            remaining => State::Data(remaining),
        };
        input.split_to(size as usize)
    }

    /// Takes a line of at most `max` bytes, and returns it without its CRLF.
    fn line(
        &mut self,
        input: &mut Lease,
        max: usize,
        too_long: fn() -> Error,
    ) -> Result<Option<Lease>> {
        let window = &input[..input.len().min(max)];
        let Some(found) = window[self.searched..].iter().position(|&b| b == b'\n') else {
            self.searched = window.len();
            return if window.len() == max { Err(too_long()) } else { Ok(None) };
        };
        let mut line = input.split_to(std::mem::take(&mut self.searched) + found + 1);
        if !line.ends_with(b"\r\n") {
            return Err(malformed());
        }
        line.truncate(line.len() - 2);
        Ok(Some(line))
    }

    fn size_line(&mut self, line: &[u8]) -> Result<()> {
        let (digits, extensions) = split_while(line, |byte| byte.is_ascii_hexdigit());
        let size = str::from_utf8(digits).ok();
        let size = size.and_then(|digits| u64::from_str_radix(digits, 16).ok());
        let size = size.filter(|_| check_extensions(extensions).is_some());
        // Otherwise one byte of data could bring 4 KiB that no limit counts.
        let allowance = self.allowance.checked_sub(line.len().saturating_sub(16));
        (self.state, self.allowance) = match size.zip(allowance).ok_or_else(malformed)? {
            (0, _) => (State::Trailers, self.allowance_max),
            (size, allowance) => (State::Data(size), allowance),
        };
        Ok(())
    }

    fn trailer_line(&mut self, line: &[u8]) -> Result<()> {
        if line.is_empty() {
            self.state = State::Done;
            return Ok(());
        }
        self.allowance -= line.len() + 2;
        let fields_left = self.fields_left.checked_sub(1);
        self.fields_left = fields_left.ok_or_else(trailers_too_large)?;
        let (name, value) = token(line).ok_or_else(malformed)?;
        let value = value.strip_prefix(b":");
        let value = value.filter(|value| value.iter().copied().all(syntax::is_value_byte));
        let trailers = self.trailers.get_or_insert_default();
        trailers.append_bytes(name, value.ok_or_else(malformed)?);
        Ok(())
    }
}

/// `*( BWS ";" BWS token [ BWS "=" BWS ( token / quoted-string ) ] )`
fn check_extensions(mut rest: &[u8]) -> Option<()> {
    while !rest.is_empty() {
        rest = token(after(b';', rest)?)?.1;
        rest = match after(b'=', rest) {
            Some([b'"', quoted @ ..]) => after_closing_quote(quoted)?,
            Some(value) => token(value)?.1,
            None => rest,
        };
    }
    Some(())
}

/// What follows `separator` and the blanks around it.
fn after(separator: u8, text: &[u8]) -> Option<&[u8]> {
    let skip_blanks = |text| split_while(text, |byte| matches!(byte, b' ' | b'\t')).1;
    Some(skip_blanks(skip_blanks(text).strip_prefix(&[separator])?))
}

fn after_closing_quote(mut text: &[u8]) -> Option<&[u8]> {
    loop {
        text = match text {
            [b'"', rest @ ..] => return Some(rest),
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] if syntax::is_value_byte(*byte) => rest,
            _ => return None,
        };
    }
}

fn token(text: &[u8]) -> Option<(&[u8], &[u8])> {
    Some(split_while(text, |byte| syntax::TOKEN.contains(byte))).filter(|split| !split.0.is_empty())
}

fn split_while(text: &[u8], keep: impl Fn(u8) -> bool) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|&&byte| keep(byte)).count())
}

fn malformed() -> Error {
    Error::bad_request("malformed chunked body")
}

fn trailers_too_large() -> Error {
    let status = StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE;
    Error::new(status, "the trailers are too large")
}
