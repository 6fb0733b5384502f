//! The benchmark's WebSocket: the generator's handshake and frames, and the floor that answers them.
//!
//! Every message of one size has the same payload, under a mask that changes. So the floor can
//! answer with canned bytes, while a real server must unmask each one.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use anyhow::{Result, ensure};

use crate::exchange::noise;
use crate::ring::{Event, Ring};

/// So that the floor takes the largest message of any workload in one receive.
const FLOOR_BUFFER_SIZE: usize = (16 << 10) + 64;
const KEY: &str = "dGhlIHNhbXBsZSBub25jZQ==";
const SWITCH: &[u8] = b"HTTP/1.1 101 Switching Protocols\r\n\
    connection: upgrade\r\n\
    upgrade: websocket\r\n\
    sec-websocket-accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n";

/// Makes `stream` a WebSocket to `path`.
pub fn open(mut stream: &TcpStream, host: SocketAddr, path: &str) -> Result<()> {
    let request = format!(
        "GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
         Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {KEY}\r\n\r\n"
    );
    stream.write_all(request.as_bytes())?;
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head)? > 0 {}
    ensure!(head.starts_with("HTTP/1.1 101"), "the server refused a WebSocket: {head}");
    Ok(())
}

/// The binary message of `size` bytes: a client's frame if there is a mask, or else a server's.
pub fn frame(size: u16, mask: Option<[u8; 4]>) -> Vec<u8> {
    let masked = if mask.is_some() { 0x80 } else { 0 };
    let mut frame = match size {
        ..126 => vec![0x82, masked | size as u8],
        _ => [[0x82, masked | 126], size.to_be_bytes()].concat(),
    };
    frame.extend(mask.iter().flatten());
    let masks = mask.unwrap_or_default().into_iter().cycle();
    frame.extend(noise().take(size.into()).zip(masks).map(|(byte, mask)| byte ^ mask));
    frame
}

/// The floor. Its clients wait for each answer, and a frame's head arrives in one piece.
pub fn serve_floor(listener: TcpListener, connections_max: u32) -> io::Result<()> {
    let mut ring = Ring::with_buffer_size(connections_max, FLOOR_BUFFER_SIZE)?;
    ring.listen(listener)?;
    let mut answers = BTreeMap::new();
    // By slot: how many bytes of the frame are to come, and the answer to it.
    let mut awaited = vec![(0, SWITCH); connections_max as usize];
    loop {
        ring.submit_and_wait(1)?;
        ring.dispatch(|queue, slot, event| {
            let (missing, answer) = &mut awaited[slot as usize];
            let input = match event {
                Event::Accepted => {
                    *missing = 0;
                    return queue.receive(slot);
                }
                Event::Ended => return queue.close(slot),
                Event::Received(input) => input,
            };
            if *missing == 0 {
                let size = match *input {
                    [0x82, 0xfe, high, low, ..] => u16::from_be_bytes([high, low]),
                    [0x82, short, ..] => u16::from(short & 0x7f),
                    _ => return queue.send_static(slot, SWITCH),
                };
                *answer = answers.entry(size).or_insert_with(|| &*frame(size, None).leak());
                *missing = answer.len() + 4;
            }
            *missing = missing.saturating_sub(input.len());
            if *missing == 0 { queue.send_static(slot, answer) } else { Ok(()) }
        })?;
    }
}
