//! A client's side of WebSocket as bytes, for the socket tests and the simulator's.

pub const TEXT: u8 = 0x81;
pub const BINARY: u8 = 0x82;
pub const CLOSE: u8 = 0x88;
pub const PING: u8 = 0x89;
pub const PONG: u8 = 0x8a;

/// A frame's first byte and its payload.
pub type Frame = (u8, Vec<u8>);

/// A handshake with further `fields`, each ending in CRLF.
pub fn handshake(path: &str, fields: &str) -> String {
    format!(
        "GET {path} HTTP/1.1\r\nHost: a\r\nConnection: keep-alive, Upgrade\r\n\
         Upgrade: WebSocket\r\nSec-WebSocket-Version: 13\r\n\
         Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n{fields}\r\n"
    )
}

pub fn masked(first: u8, payload: &[u8]) -> Vec<u8> {
    let size = match payload.len() {
        size @ ..126 => vec![0x80 | size as u8],
        size @ ..65_536 => [&[0xfe][..], &(size as u16).to_be_bytes()].concat(),
        size => [&[0xff][..], &size.to_be_bytes()].concat(),
    };
    let mask = [0x5a, first, 0xc3, payload.len() as u8];
    let mut frame = [&[first][..], &size, &mask].concat();
    frame.extend(payload.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask));
    frame
}

/// The server's frame at the start of `input` and its size, if it is whole.
pub fn parse(input: &[u8]) -> Option<(Frame, usize)> {
    let (start, size) = match *input.get(1)? {
        126 => (4, u16::from_be_bytes(*input[2..].first_chunk()?).into()),
        127 => (10, usize::from_be_bytes(*input[2..].first_chunk()?)),
        size => (2, size.into()),
    };
    Some(((input[0], input.get(start..start + size)?.to_vec()), start + size))
}

#[track_caller]
pub fn close_code((first, payload): &Frame) -> u16 {
    assert_eq!(*first, CLOSE, "{:?}", payload.escape_ascii().to_string());
    u16::from_be_bytes([payload[0], payload[1]])
}
