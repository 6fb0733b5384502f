//! Reading requests: arrays of counted strings, or lines as a person types them.

use std::ops::Range;

pub(crate) const REQUEST_MAX: usize = 64 << 20;
const WORDS_MAX: usize = 1 << 20;
const LINE_MAX: usize = 64 << 10;

/// It keeps its place in an unfinished request, so one that drips in costs linear time.
#[derive(Default)]
pub(crate) struct Parser {
    /// How much of the request has been read.
    cursor: usize,
    /// How many words an array has announced.
    expected: usize,
    words: Vec<Range<usize>>,
    /// An inline request's words, without their quotes and escapes.
    unquoted: Vec<u8>,
}

pub(crate) struct Request<'a> {
    /// The count of input bytes that it took.
    pub(crate) size: usize,
    text: &'a [u8],
    words: &'a [Range<usize>],
}

/// `Ok(None)` asks for more input. After an error, nothing further can be trusted.
type Parsed<T> = Result<Option<T>, &'static str>;

impl<'a> Request<'a> {
    pub(crate) fn words(&self) -> impl ExactSizeIterator<Item = &'a [u8]> + use<'a> {
        let text = self.text;
        self.words.iter().map(move |range| &text[range.clone()])
    }
}

impl Parser {
    /// Reads the request at the start of `input`.
    pub(crate) fn parse<'a>(&'a mut self, input: &'a [u8]) -> Parsed<Request<'a>> {
        if self.cursor == 0 {
            self.words.clear();
            self.words.shrink_to(64);
            self.unquoted.clear();
        }
        let text = match input.first() {
            Some(b'*') => self.array(input)?.map(|()| input),
            Some(_) => self.inline(input)?.map(|()| &self.unquoted[..]),
            None => None,
        };
        let Some(text) = text else { return Ok(None) };
        Ok(Some(Request { size: std::mem::take(&mut self.cursor), text, words: &self.words }))
    }

    fn array(&mut self, input: &[u8]) -> Parsed<()> {
        if self.cursor == 0 {
            const INVALID: &str = "invalid multibulk length";
            let Some((count, size)) = header(input, INVALID)? else { return Ok(None) };
            // A null or empty array asks for nothing.
            self.expected =
                Some(count.max(0) as usize).filter(|&n| n <= WORDS_MAX).ok_or(INVALID)?;
            self.cursor = size;
        }
        while self.words.len() < self.expected {
            const INVALID: &str = "invalid bulk length";
            let rest = &input[self.cursor..];
            if rest.first().is_some_and(|&kind| kind != b'$') {
                return Err("expected '$'");
            }
            let Some((length, size)) = header(rest, INVALID)? else { return Ok(None) };
            let start = self.cursor + size;
            let end = start + usize::try_from(length).or(Err(INVALID))?;
            match input.get(end..end + 2) {
                _ if end > REQUEST_MAX => return Err("the request is larger than 64 MiB"),
                None => return Ok(None),
                Some(b"\r\n") => self.words.push(start..end),
                Some(_) => return Err("a string is longer than announced"),
            }
            self.cursor = end + 2;
        }
        Ok(Some(()))
    }

    fn inline(&mut self, input: &[u8]) -> Parsed<()> {
        let window = &input[..input.len().min(LINE_MAX)];
        let Some(end) = window[self.cursor..].iter().position(|&byte| byte == b'\n') else {
            self.cursor = window.len();
            return if window.len() < LINE_MAX { Ok(None) } else { Err("too big inline request") };
        };
        self.cursor += end + 1;
        let mut line = input[..self.cursor].trim_ascii();
        // A web page can make a browser post commands to this port, behind such a line.
        if line.ends_with(b" HTTP/1.1") && line.starts_with(b"POST ") {
            return Err("this is no HTTP server");
        }
        while !line.is_empty() {
            let start = self.unquoted.len();
            line = unquote(line, &mut self.unquoted).ok_or("unbalanced quotes in request")?;
            self.words.push(start..self.unquoted.len());
        }
        Ok(Some(()))
    }
}

/// The number in a line such as `$12`, and the line's size.
fn header(input: &[u8], invalid: &'static str) -> Parsed<(i64, usize)> {
    const SIZE_MAX: usize = 24;
    match input.iter().take(SIZE_MAX).position(|&byte| byte == b'\n') {
        Some(end) => {
            let number = input[1..end].strip_suffix(b"\r").and_then(integer);
            Ok(Some((number.ok_or(invalid)?, end + 1)))
        }
        None if input.len() < SIZE_MAX => Ok(None),
        None => Err(invalid),
    }
}

/// Reads a number that is written the one way in which it would be printed.
pub(crate) fn integer(text: &[u8]) -> Option<i64> {
    let (sign, digits) = match text {
        [b'0'] => return Some(0),
        [b'1'..=b'9', ..] => (1, text),
        [b'-', b'1'..=b'9', ..] => (-1, &text[1..]),
        _ => return None,
    };
    digits.iter().try_fold(0i64, |number, &digit| {
        number.checked_mul(10)?.checked_add(sign * i64::from(char::from(digit).to_digit(10)?))
    })
}

/// Moves the first word of `line` to `word`, and returns the line from the next.
fn unquote<'a>(mut line: &'a [u8], word: &mut Vec<u8>) -> Option<&'a [u8]> {
    let hex = |digit: &u8| char::from(*digit).to_digit(16).map(|value| value as u8);
    let mut quote = None;
    loop {
        let (byte, size) = match (quote, line) {
            (None, [] | [b' ' | b'\t' | b'\r', ..]) => return Some(line.trim_ascii_start()),
            (None, [opening @ (b'"' | b'\''), rest @ ..]) => {
                (quote, line) = (Some(*opening), rest);
                continue;
            }
            (Some(opening), [closing, rest @ ..]) if opening == *closing => {
                return rest.first().is_none_or(u8::is_ascii_whitespace).then(|| rest.trim_ascii());
            }
            (Some(b'"'), [b'\\', b'x', high, low, ..]) if hex(high).and(hex(low)).is_some() => {
                (hex(high)? << 4 | hex(low)?, 4)
            }
            (Some(b'"'), [b'\\', letter, ..]) => {
                let known = b"nrtba".iter().position(|known| known == letter);
                (known.map_or(*letter, |index| b"\n\r\t\x08\x07"[index]), 2)
            }
            (Some(b'\''), [b'\\', b'\'', ..]) => (b'\'', 2),
            _ => (*line.first()?, 1),
        };
        word.push(byte);
        line = &line[size..];
    }
}
