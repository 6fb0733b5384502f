//! What the load generator sends on a connection, and how it checks the answer. There is no I/O here.

use anyhow::{Context, Result, bail, ensure};

use crate::websocket;

/// The fields that a browser adds to `Host`.
pub const BROWSER_FIELDS: &[&str] = &[
    "User-Agent: Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0",
    "Accept: text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8",
    "Accept-Language: en-US,en;q=0.5",
    "Accept-Encoding: gzip, deflate, br",
];

/// The last byte of an upload, by which the floor finds its end.
pub const UPLOAD_END: u8 = 0;
/// This many echo messages in a row differ, so an answer that is stale or meant for another
/// connection is caught.
const ECHO_VARIANTS: usize = 1 << 16;
/// WebSocket messages take turns with this many masks.
const MASK_COUNT: usize = 7;

/// One write by the client and the whole answer to it.
#[derive(Clone, Copy)]
pub enum Exchange {
    /// `size` bytes that must come back unchanged.
    Echo { size: usize },
    /// The same over UDP.
    Datagram { size: usize },
    /// `depth` pipelined requests for `page`, with `Host` and `fields`.
    Http { page: Page, fields: &'static [&'static str], depth: usize },
    /// A WebSocket message of `size` bytes that `/ws` must echo.
    WebSocket { size: u16 },
    /// A WebSocket message of `size` bytes that `/chat` must bring to every connection.
    Broadcast { size: u16 },
    /// The opening of an HTTP/2 connection and one request for `/`, so only once on each.
    Http2Opening,
}

/// What an HTTP request asks for.
#[derive(Clone, Copy)]
pub struct Page {
    pub target: &'static str,
    /// The size of the body to `POST`, or 0 for a `GET`.
    pub upload_size: usize,
    /// The body of the response.
    pub answer: &'static str,
}

impl Page {
    pub const HELLO: Self = Self { target: "/", upload_size: 0, answer: "Hello, World!" };
    pub const JSON: Self =
        Self { target: "/json", answer: r#"{"message":"Hello, World!"}"#, ..Self::HELLO };

    pub fn request(self, host: &str, fields: &[&str]) -> Vec<u8> {
        let fields: String = fields.iter().flat_map(|field| [field, "\r\n"]).collect();
        let rest = format!("{} HTTP/1.1\r\nHost: {host}\r\n{fields}", self.target);
        match self.upload_size {
            0 => format!("GET {rest}\r\n"),
            size => {
                let (filler, end) = ("x".repeat(size - 1), char::from(UPLOAD_END));
                format!("POST {rest}Content-Length: {size}\r\n\r\n{filler}{end}")
            }
        }
        .into_bytes()
    }
}

impl Exchange {
    /// How many requests one exchange counts for.
    pub fn requests(self) -> u64 {
        match self {
            Self::Http { depth, .. } => depth as u64,
            _ => 1,
        }
    }

    /// The path to which a connection must first open a WebSocket.
    pub fn websocket_path(self) -> Option<&'static str> {
        match self {
            Self::WebSocket { .. } => Some("/ws"),
            Self::Broadcast { .. } => Some("/chat"),
            _ => None,
        }
    }
}

/// The part of an answer that a connection still waits for.
#[derive(Default)]
pub struct Awaited {
    /// Bytes of an echo, or HTTP responses.
    remaining: usize,
    /// Where in the script's bytes the echo continues.
    offset: usize,
    /// The start of an HTTP response.
    partial: Vec<u8>,
}

/// Writes the requests of an [`Exchange`] and checks its answers, for all connections.
pub struct Script {
    exchange: Exchange,
    /// Noise that echo messages are cut from, the HTTP requests, or a server's WebSocket frame.
    bytes: Vec<u8>,
    /// That frame as clients send it.
    masked: Vec<Vec<u8>>,
    echo_count: usize,
    /// The last response that passed. Only its date changes, so most need no parsing.
    good_response: Vec<u8>,
}

impl Script {
    pub fn new(exchange: Exchange, host: &str) -> Self {
        let mut masked = Vec::new();
        let bytes = match exchange {
            Exchange::Echo { size } | Exchange::Datagram { size } => {
                noise().take(ECHO_VARIANTS + size).collect()
            }
            Exchange::Http { page, fields, depth } => page.request(host, fields).repeat(depth),
            Exchange::WebSocket { size } | Exchange::Broadcast { size } => {
                let masks = (1..=MASK_COUNT as u8).map(|number| [number, 0x5a, !number, 0xc3]);
                masked.extend(masks.map(|mask| websocket::frame(size, Some(mask))));
                websocket::frame(size, None)
            }
            Exchange::Http2Opening => crate::http2::opening(host, BROWSER_FIELDS),
        };
        Self { exchange, bytes, masked, echo_count: 0, good_response: Vec::new() }
    }

    /// Starts an exchange, and returns the bytes to send.
    pub fn begin(&mut self, awaited: &mut Awaited) -> &[u8] {
        match self.exchange {
            Exchange::Echo { size } | Exchange::Datagram { size } => {
                self.echo_count += 1;
                (awaited.remaining, awaited.offset) = (size, self.echo_count % ECHO_VARIANTS);
                &self.bytes[awaited.offset..][..size]
            }
            Exchange::Http { .. } | Exchange::Http2Opening => {
                awaited.remaining = self.exchange.requests() as usize;
                &self.bytes
            }
            Exchange::WebSocket { .. } | Exchange::Broadcast { .. } => {
                self.echo_count += 1;
                (awaited.remaining, awaited.offset) = (self.bytes.len(), 0);
                &self.masked[self.echo_count % MASK_COUNT]
            }
        }
    }

    /// Checks the next bytes of an answer, and says whether it is now complete.
    pub fn check(&mut self, awaited: &mut Awaited, input: &[u8]) -> Result<bool> {
        match self.exchange {
            Exchange::Echo { .. }
            | Exchange::Datagram { .. }
            | Exchange::WebSocket { .. }
            | Exchange::Broadcast { .. } => {
                ensure!(
                    input.len() <= awaited.remaining,
                    "the server sent more than was asked for"
                );
                ensure!(
                    self.bytes[awaited.offset..].starts_with(input),
                    "the server echoed a wrong byte"
                );
                awaited.offset += input.len();
                awaited.remaining -= input.len();
            }
            // Control frames may come before the answer, or after it.
            Exchange::Http2Opening => {
                awaited.partial.extend_from_slice(input);
                let is_there =
                    memchr::memmem::find(&awaited.partial, Page::HELLO.answer.as_bytes());
                return Ok(is_there.is_some() && std::mem::take(&mut awaited.remaining) == 1);
            }
            Exchange::Http { page, .. } if awaited.partial.is_empty() => {
                let rest = self.check_responses(page, &mut awaited.remaining, input)?;
                awaited.partial.extend_from_slice(rest);
            }
            Exchange::Http { page, .. } => {
                awaited.partial.extend_from_slice(input);
                awaited.partial =
                    self.check_responses(page, &mut awaited.remaining, &awaited.partial)?.to_vec();
            }
        }
        Ok(awaited.remaining == 0)
    }

    /// Counts off the whole responses in `input`, and returns what follows them.
    fn check_responses<'a>(
        &mut self,
        page: Page,
        remaining: &mut usize,
        mut input: &'a [u8],
    ) -> Result<&'a [u8]> {
        while !input.is_empty() {
            ensure!(*remaining > 0, "the server sent more than was asked for");
            if self.good_response.is_empty() || !input.starts_with(&self.good_response) {
                let Some(response) = parse_response(input, page.answer.as_bytes())? else {
                    break;
                };
                response.clone_into(&mut self.good_response);
            }
            input = &input[self.good_response.len()..];
            *remaining -= 1;
        }
        Ok(input)
    }
}

/// Returns the response at the start of `input` if it is whole, and fails if it is wrong.
fn parse_response<'a>(input: &'a [u8], body: &[u8]) -> Result<Option<&'a [u8]>> {
    let mut fields = [httparse::EMPTY_HEADER; 32];
    let mut head = httparse::Response::new(&mut fields);
    let parsed = head.parse(input).context("the server's response is malformed")?;
    let httparse::Status::Complete(head_size) = parsed else {
        return Ok(None);
    };
    if let Some(status) = head.code.filter(|&status| status != 200) {
        bail!("the server answered with status {status}");
    }
    let length =
        head.headers.iter().find(|field| field.name.eq_ignore_ascii_case("content-length"));
    ensure!(
        length.is_some_and(|field| field.value == body.len().to_string().as_bytes()),
        "the server's Content-Length is wrong or missing"
    );
    let response = input.get(..head_size + body.len());
    ensure!(response.is_none_or(|bytes| bytes.ends_with(body)), "the server sent a wrong body");
    Ok(response)
}

/// The high bytes of a linear congruential generator.
pub fn noise() -> impl Iterator<Item = u8> {
    let next = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(Some(1), next).map(|state| (state >> 56) as u8)
}

#[cfg(test)]
mod tests {
    use super::*;

    const RESPONSE: &str = "HTTP/1.1 200 OK\r\nContent-Length: 13\r\n\r\nHello, World!";

    /// Whether each read of `size` bytes completed an exchange of two requests.
    fn check_http(answer: &str, size: usize) -> Result<Vec<bool>> {
        let mut script =
            Script::new(Exchange::Http { page: Page::HELLO, fields: &[], depth: 2 }, "host");
        let mut awaited = Awaited::default();
        script.begin(&mut awaited);
        answer.as_bytes().chunks(size).map(|read| script.check(&mut awaited, read)).collect()
    }

    #[test]
    fn responses_complete_at_their_last_byte_however_they_are_split() {
        let answer = RESPONSE.repeat(2);
        for size in 1..=answer.len() {
            let completed = check_http(&answer, size).unwrap();
            assert_eq!(completed.iter().position(|&done| done), Some(completed.len() - 1));
        }
    }

    #[test]
    fn wrong_or_surplus_response_after_a_good_one_is_caught() {
        for (second, complaint) in [
            (RESPONSE.replace("200", "500"), "status 500"),
            (RESPONSE.replace("13", "14"), "Content-Length"),
            (RESPONSE.replace('!', "?"), "wrong body"),
            (RESPONSE.repeat(2), "more than was asked"),
        ] {
            let error = check_http(&format!("{RESPONSE}{second}"), 1000).unwrap_err();
            assert!(error.to_string().contains(complaint), "{error}");
        }
    }

    #[test]
    fn echo_of_another_connections_message_is_caught() {
        let mut script = Script::new(Exchange::Echo { size: 64 }, "host");
        let (mut first, mut second) = Default::default();
        let message = script.begin(&mut first).to_vec();
        script.begin(&mut second);
        assert!(script.check(&mut second, &message).is_err());
        assert!(script.check(&mut first, &message).unwrap());
    }
}
