//! Request heads: when they are whole, and what they say about the body and the connection.

use anser::Lease;
use http::{Method, StatusCode, Version};

use super::scan;
use crate::request::{Head, Span};
use crate::{Error, Limits, Result, syntax};

/// What a head asks of its connection.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Terms {
    pub(crate) framing: Framing,
    pub(crate) keep_alive: bool,
    pub(crate) expects_continue: bool,
    /// HTTP/1.0, which knows neither chunks nor lasting connections by default.
    pub(crate) legacy: bool,
    /// A `HEAD`: the response has no body.
    pub(crate) head_only: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Framing {
    Length(u64),
    Chunked,
}

impl Terms {
    /// The terms on which to refuse the head at the start of `input`.
    pub(crate) fn of_refusal(input: &[u8]) -> Self {
        Self {
            framing: Framing::Length(0),
            keep_alive: false,
            expects_continue: false,
            legacy: false,
            head_only: input.starts_with(b"HEAD "),
        }
    }
}

/// Finds heads in input that arrives in pieces, in time linear in its length.
#[derive(Clone, Copy, Default)]
pub(crate) struct HeadParser {
    /// How many bytes of an unfinished head have been seen.
    seen: u32,
}

impl HeadParser {
    /// Moves the head at the start of `input` into `head`, if all of it is there.
    ///
    /// Empty lines before it are dropped from `input` either way.
    #[inline]
    pub(crate) fn parse(
        &mut self,
        input: &mut Lease,
        limits: &Limits,
        head: &mut Head,
    ) -> Result<Option<Terms>> {
        if (self.seen != 0 || input.first().is_none_or(|&byte| byte <= b'\r'))
            && !self.is_worth_parsing(input, limits)
        {
            return Ok(None);
        }
        let window = &input[..input.len().min(limits.head_max)];
        let size = match scan::usual(window, limits.fields_max, head) {
            Some(size) => size,
            None => match scan::any(window, limits.fields_max, head)? {
                Some(size) => size,
                None if window.len() == limits.head_max => return Err(too_long(window)),
                None => {
                    self.seen = window.len() as u32;
                    return Ok(None);
                }
            },
        };
        let terms = interpret(window, head)?;
        head.bytes = input.split_to(size);
        self.seen = 0;
        Ok(Some(terms))
    }

    /// Whether part of a head has come and the rest has not.
    #[inline]
    pub(crate) fn is_midway(self) -> bool {
        self.seen != 0
    }

    /// The fault in a head that will never be finished, if its last bytes hold one.
    #[cold]
    pub(crate) fn fault(mut input: Lease, limits: &Limits) -> Option<Error> {
        let parsed = Self::default().parse(&mut input, limits, &mut Head::default());
        parsed.err()
    }

    /// Parsing starts over each time, so it waits for an empty line, or for the input to double.
    #[cold]
    fn is_worth_parsing(&mut self, input: &mut Lease, limits: &Limits) -> bool {
        while let [b'\n', ..] | [b'\r', b'\n', ..] = **input {
            input.advance(if input[0] == b'\n' { 1 } else { 2 });
            self.seen = 0;
        }
        let seen = std::mem::replace(&mut self.seen, input.len() as u32) as usize;
        let fresh = &input[seen.saturating_sub(2)..];
        input.len().checked_ilog2() != seen.checked_ilog2()
            || input.len() >= limits.head_max
            || (0..fresh.len())
                .any(|at| matches!(fresh[at..], [b'\n', b'\n', ..] | [b'\n', b'\r', b'\n', ..]))
    }
}

#[inline]
fn interpret(bytes: &[u8], head: &mut Head) -> Result<Terms> {
    let legacy = head.version == Version::HTTP_10;
    let (mut host, mut controls) = (None, Controls::default());
    for field in &head.fields {
        let (name, value) = (|| &bytes[field.name.range()], || &bytes[field.value.range()]);
        match field.name.len {
            4 if is(name(), b"host") => match host {
                None if syntax::HOST.contains_all(value()) => host = Some(field.value),
                _ => return Err(Error::bad_request("Host is repeated or invalid")),
            },
            6 if is(name(), b"expect") => controls.expect(value()),
            10 if is(name(), b"connection") => controls.connection(value()),
            14 if is(name(), b"content-length") => controls.content_length(value())?,
            17 if is(name(), b"transfer-encoding") => controls.transfer_encoding(value())?,
            _ => {}
        }
    }
    head.authority = match host {
        Some(host) => host,
        None if legacy => Span::default(),
        None => return Err(Error::bad_request("Host is missing")),
    };

    let target = &bytes[head.target.range()];
    if !target.starts_with(b"/") || matches!(head.method, Method::CONNECT) {
        interpret_unusual_target(target, bytes, head)?;
    }

    let framing = controls.framing(legacy)?;
    if controls.expects_other && !legacy {
        return Err(Error::from_status(StatusCode::EXPECTATION_FAILED));
    }
    Ok(Terms {
        framing,
        keep_alive: !controls.close && (controls.keep_alive || !legacy),
        expects_continue: controls.expects_continue && !legacy && framing != Framing::Length(0),
        legacy,
        head_only: matches!(head.method, Method::HEAD),
    })
}

/// Compares text without control bytes to a word of lower-case letters, digits and `-`.
///
/// Setting one bit folds the case of such text, in a few wide instructions.
#[inline]
fn is<const N: usize>(text: &[u8], word: &[u8; N]) -> bool {
    text.len() == N && (0..N).fold(0, |differs, at| differs | ((text[at] | 0x20) ^ word[at])) == 0
}

/// What the fields that control the connection have said so far.
#[derive(Default)]
struct Controls {
    length: Option<u64>,
    has_codings: bool,
    chunked: bool,
    has_other_coding: bool,
    close: bool,
    keep_alive: bool,
    expects_continue: bool,
    expects_other: bool,
}

impl Controls {
    #[inline]
    fn connection(&mut self, value: &[u8]) {
        if is(value, b"keep-alive") {
            self.keep_alive = true;
            return;
        }
        for option in syntax::list(value) {
            self.close |= is(option, b"close");
            self.keep_alive |= is(option, b"keep-alive");
        }
    }

    fn expect(&mut self, value: &[u8]) {
        for expectation in syntax::list(value) {
            let known = is(expectation, b"100-continue");
            self.expects_continue |= known;
            self.expects_other |= !known;
        }
    }

    fn content_length(&mut self, value: &[u8]) -> Result<()> {
        for digits in value.split(|&byte| byte == b',') {
            let length = syntax::decimal(digits.trim_ascii());
            if length.is_none() || self.length.is_some_and(|earlier| Some(earlier) != length) {
                return Err(Error::bad_request("Content-Length is invalid or in conflict"));
            }
            self.length = length;
        }
        Ok(())
    }

    fn transfer_encoding(&mut self, value: &[u8]) -> Result<()> {
        self.has_codings = true;
        for coding in syntax::list(value) {
            if self.chunked {
                return Err(Error::bad_request("chunked must be the last coding"));
            }
            self.chunked = is(coding, b"chunked");
            self.has_other_coding |= !self.chunked;
        }
        Ok(())
    }

    /// RFC 9112, section 6.3, refusing whatever two parsers might read differently.
    #[inline]
    fn framing(&self, legacy: bool) -> Result<Framing> {
        if !self.has_codings {
            return Ok(Framing::Length(self.length.unwrap_or(0)));
        }
        if legacy || self.length.is_some() || !self.chunked {
            let message = "Transfer-Encoding needs HTTP/1.1, chunked, and no Content-Length";
            return Err(Error::bad_request(message));
        }
        if self.has_other_coding {
            let message = "chunked is the only transfer coding supported";
            return Err(Error::new(StatusCode::NOT_IMPLEMENTED, message));
        }
        Ok(Framing::Chunked)
    }
}

/// The absolute, authority and asterisk forms (RFC 9112, section 3.2).
#[cold]
fn interpret_unusual_target(target: &[u8], bytes: &[u8], head: &mut Head) -> Result<()> {
    if head.method == Method::CONNECT {
        return Err(Error::from_status(StatusCode::NOT_IMPLEMENTED));
    }
    if head.method == Method::OPTIONS && target == b"*" {
        return Ok(());
    }
    let invalid = || Error::bad_request("invalid request target");
    let rest = ["http://", "https://"].iter().find_map(|scheme| {
        let (start, rest) = target.split_at_checked(scheme.len())?;
        start.eq_ignore_ascii_case(scheme.as_bytes()).then_some(rest)
    });
    let rest = rest.ok_or_else(invalid)?;
    let end = rest.iter().position(|byte| matches!(byte, b'/' | b'?'));
    let (authority, target) = rest.split_at(end.unwrap_or(rest.len()));
    if authority.is_empty() || !syntax::HOST.contains_all(authority) {
        return Err(invalid());
    }
    (head.authority, head.target) = (Span::of(authority, bytes), Span::of(target, bytes));
    Ok(())
}

#[cold]
fn too_long(window: &[u8]) -> Error {
    let status = match window.contains(&b'\n') {
        true => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
        false => StatusCode::URI_TOO_LONG,
    };
    let message = format!("the head is larger than {} bytes", window.len());
    Error::new(status, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dripped_head_is_parsed_only_as_it_doubles_and_when_it_ends() {
        let fields = format!("A: {}\r\n", "b".repeat(250)).repeat(120);
        let (mut parser, mut input) = (HeadParser::default(), Lease::new());
        let mut sizes_parsed = Vec::new();
        for byte in format!("GET / HTTP/1.1\r\n{fields}\r\n").bytes() {
            input.extend_from_slice(&[byte]);
            if parser.is_worth_parsing(&mut input, &Limits::default()) {
                sizes_parsed.push(input.len());
            }
        }
        assert_eq!(sizes_parsed.last(), Some(&input.len()));
        assert!(sizes_parsed.iter().sum::<usize>() <= 3 * input.len(), "{sizes_parsed:?}");
    }
}
