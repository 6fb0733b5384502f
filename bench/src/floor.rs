//! The floor: what a workload costs when the server does nothing but move the bytes.
//!
//! It finds where each request ends and answers with canned bytes in the same turn. It validates
//! nothing and keeps no time, so it suits only the benchmark's own clients.

use std::io;
use std::net::{SocketAddr, TcpListener};

use clap::ValueEnum;
use memchr::memmem::Finder;
use socket2::{Domain, Socket, Type};

use crate::exchange::UPLOAD_END;
use crate::http2::Walker;
use crate::ring::{Event, Ring};

/// The fields that `http-server` sends for `GET /`, so that the kernel moves as many bytes.
macro_rules! http_response {
    ($extra_field:literal) => {
        concat!(
            "HTTP/1.1 200 OK\r\n",
            "content-type: text/plain; charset=utf-8\r\n",
            "content-length: 13\r\n",
            "date: Thu, 01 Jan 1970 00:00:00 GMT\r\n",
            $extra_field,
            "\r\nHello, World!"
        )
        .as_bytes()
    };
}

const JSON_RESPONSE: &[u8] = b"HTTP/1.1 200 OK\r\n\
    content-type: application/json\r\n\
    content-length: 27\r\n\
    date: Thu, 01 Jan 1970 00:00:00 GMT\r\n\
    \r\n{\"message\":\"Hello, World!\"}";

/// What the floor answers.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Protocol {
    /// Any bytes, with the same bytes
    Echo,
    /// HTTP/1.1 requests without a body, pipelined or not
    Http,
    /// One HTTP/1.1 request a connection
    HttpClose,
    /// Like `http`, with a JSON response
    HttpJson,
    /// HTTP/1.1 requests whose body ends in a NUL
    HttpUpload,
    /// HTTP/2 requests without a body, from h2load
    Http2,
    /// The SET and GET commands of redis-benchmark
    Resp,
    /// The generator's WebSocket messages
    Websocket,
}

/// A listener whose connections inherit `TCP_NODELAY`.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_tcp_nodelay(true)?;
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    socket.listen(libc::SOMAXCONN)?;
    Ok(socket.into())
}

/// Answers up to `connections_max` clients at a time, until something fails.
pub fn serve(listener: TcpListener, protocol: Protocol, connections_max: u32) -> io::Result<()> {
    if protocol == Protocol::Websocket {
        return crate::websocket::serve_floor(listener, connections_max);
    }
    let mut ring = Ring::new(connections_max)?;
    ring.listen(listener)?;
    let mut answerer = Answerer::new(protocol);
    let mut tails = vec![Tail::default(); connections_max as usize];
    let closes = protocol == Protocol::HttpClose;
    loop {
        ring.submit_and_wait(1)?;
        ring.dispatch(|queue, slot, event| match event {
            Event::Accepted => {
                tails[slot as usize] = Tail::default();
                if closes { queue.receive_once(slot) } else { queue.receive(slot) }
            }
            Event::Received(input) => match answerer.answer(&mut tails[slot as usize], input) {
                [] if closes => queue.receive_once(slot),
                [] => Ok(()),
                output if closes => queue.send(slot, output).and_then(|()| queue.close(slot)),
                output => queue.send(slot, output),
            },
            Event::Ended => queue.close(slot),
        })?;
    }
}

/// What a connection's earlier reads leave to be known.
#[derive(Clone, Default)]
struct Tail {
    /// The last bytes, which find a delimiter that two reads have split.
    bytes: [u8; 3],
    frames: Walker,
}

struct Answerer {
    protocol: Protocol,
    blank_line: Finder<'static>,
    output: Vec<u8>,
}

impl Answerer {
    fn new(protocol: Protocol) -> Self {
        Self { protocol, blank_line: Finder::new(b"\r\n\r\n"), output: Vec::new() }
    }

    fn answer<'a>(&'a mut self, tail: &mut Tail, input: &'a [u8]) -> &'a [u8] {
        let Tail { bytes: tail, frames } = tail;
        self.output.clear();
        match self.protocol {
            Protocol::Echo => return input,
            Protocol::Http => self.answer_http(tail, input, http_response!("")),
            Protocol::HttpClose => {
                self.answer_http(tail, input, http_response!("connection: close\r\n"))
            }
            Protocol::HttpJson => self.answer_http(tail, input, JSON_RESPONSE),
            Protocol::HttpUpload if input.ends_with(&[UPLOAD_END]) => return http_response!(""),
            Protocol::HttpUpload => {}
            Protocol::Websocket => unreachable!("it has a loop of its own"),
            Protocol::Http2 => frames.answer(input, &mut self.output),
            Protocol::Resp => self.answer_resp(tail, input),
        }
        for &byte in &input[input.len().saturating_sub(tail.len())..] {
            *tail = [tail[1], tail[2], byte];
        }
        &self.output
    }

    fn answer_http(&mut self, tail: &[u8; 3], input: &[u8], response: &[u8]) {
        let split = matches!(
            (tail, input),
            (b"\r\n\r", [b'\n', ..])
                | ([_, b'\r', b'\n'], [b'\r', b'\n', ..])
                | ([.., b'\r'], [b'\n', b'\r', b'\n', ..])
        );
        for _ in 0..usize::from(split) + self.blank_line.find_iter(input).count() {
            self.output.extend_from_slice(response);
        }
    }

    /// redis-benchmark's keys and values hold no `*`, so each one starts a command, and the count of
    /// arguments after it tells SET from GET.
    fn answer_resp(&mut self, tail: &[u8; 3], input: &[u8]) {
        let split = (tail[2] == b'*').then_some(0);
        let counts = split.into_iter().chain(memchr::memchr_iter(b'*', input).map(|star| star + 1));
        for count in counts.filter_map(|index| input.get(index)) {
            let reply: &[u8] = if *count == b'3' { b"+OK\r\n" } else { b"$3\r\nxxx\r\n" };
            self.output.extend_from_slice(reply);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_answers_however_split(protocol: Protocol, input: &[u8], expected: &[u8]) {
        for size in 1..=input.len() {
            let (mut answerer, mut tail) = (Answerer::new(protocol), Tail::default());
            let reads = input.chunks(size);
            let output: Vec<u8> =
                reads.flat_map(|read| answerer.answer(&mut tail, read).to_vec()).collect();
            assert_eq!(output, expected, "in reads of {size} bytes");
        }
    }

    #[test]
    fn pipelined_requests_get_one_response_each_however_they_are_split() {
        let requests = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n".repeat(3);
        assert_answers_however_split(Protocol::Http, &requests, &http_response!("").repeat(3));
    }

    #[test]
    fn set_and_get_get_their_own_replies_however_they_are_split() {
        let commands = b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$3\r\nxxx\r\n*2\r\n$3\r\nGET\r\n$1\r\nk\r\n";
        assert_answers_however_split(Protocol::Resp, commands, b"+OK\r\n$3\r\nxxx\r\n");
    }
}
