//! A client that sends exactly the frames it is given, with another crate's HPACK.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;

use anser::net::{self, Stream};

use crate::client::Reply;

pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
pub const RST_STREAM: u8 = 3;
pub const SETTINGS: u8 = 4;
pub const PING: u8 = 6;
pub const GOAWAY: u8 = 7;
pub const WINDOW_UPDATE: u8 = 8;
pub const CONTINUATION: u8 = 9;

pub const END_STREAM: u8 = 1;
pub const ACK: u8 = 1;
pub const END_HEADERS: u8 = 4;

pub const NO_ERROR: u32 = 0;
pub const PROTOCOL_ERROR: u32 = 1;
pub const INTERNAL_ERROR: u32 = 2;
pub const FLOW_CONTROL_ERROR: u32 = 3;
pub const STREAM_CLOSED: u32 = 5;
pub const FRAME_SIZE_ERROR: u32 = 6;
pub const REFUSED_STREAM: u32 = 7;
pub const CANCEL: u32 = 8;
pub const COMPRESSION_ERROR: u32 = 9;
pub const ENHANCE_YOUR_CALM: u32 = 11;

pub const HEADER_TABLE_SIZE: u16 = 1;
pub const INITIAL_WINDOW_SIZE: u16 = 4;
pub const U31_MAX: u32 = u32::MAX >> 1;

pub type Fields<'a> = &'a [(&'a str, &'a str)];

pub struct Peer {
    pub conn: Stream,
    encoder: loona_hpack::Encoder<'static>,
    decoder: loona_hpack::Decoder<'static>,
    block: Vec<u8>,
    next_id: u32,
    /// What has come on each stream. The connection itself is 0.
    pub streams: BTreeMap<u32, Heard>,
    /// The last stream and the code of each GOAWAY.
    pub goaways: Vec<(u32, u32)>,
}

#[derive(Default)]
pub struct Heard {
    pub reply: Reply,
    pub is_invited: bool,
    pub has_ended: bool,
    pub reset: Option<u32>,
    /// The server's window updates, less what we have sent.
    pub credit: i64,
}

#[derive(Debug)]
pub struct Frame {
    pub kind: u8,
    pub flags: u8,
    pub id: u32,
    pub payload: Vec<u8>,
}

impl Peer {
    /// Queues the preface, which leaves in one write with whatever is sent next.
    pub async fn connect(address: SocketAddr) -> io::Result<Self> {
        let peer = Self {
            conn: net::connect(address).await?,
            encoder: loona_hpack::Encoder::new(),
            decoder: loona_hpack::Decoder::new(),
            block: Vec::new(),
            next_id: 1,
            streams: BTreeMap::from([(0, Heard::default())]),
            goaways: Vec::new(),
        };
        peer.conn.write("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
        peer.send(SETTINGS, 0, 0, &[]);
        Ok(peer)
    }

    pub fn send(&self, kind: u8, flags: u8, id: u32, payload: &[u8]) {
        let size = (payload.len() as u32).to_be_bytes();
        self.conn.write([&size[1..], &[kind, flags], &id.to_be_bytes(), payload].concat());
    }

    pub fn set(&self, name: u16, value: u32) {
        self.send(SETTINGS, 0, 0, &[&name.to_be_bytes()[..], &value.to_be_bytes()].concat());
    }

    pub fn widen(&self, id: u32, increment: u32) {
        self.send(WINDOW_UPDATE, 0, id, &increment.to_be_bytes());
    }

    pub fn open_all_windows(&self) {
        self.set(INITIAL_WINDOW_SIZE, 1 << 30);
        self.widen(0, 1 << 30);
    }

    pub fn cancel(&self, id: u32) {
        self.send(RST_STREAM, 0, id, &CANCEL.to_be_bytes());
    }

    pub fn send_fields(&mut self, id: u32, fields: Fields<'_>, flags: u8) {
        let block = self.encoder.encode(fields.iter().map(|f| (f.0.as_bytes(), f.1.as_bytes())));
        let count = block.len().div_ceil(16_384);
        for (index, fragment) in block.chunks(16_384).enumerate() {
            let (kind, flags) = if index == 0 { (HEADERS, flags) } else { (CONTINUATION, 0) };
            self.send(kind, flags | if index + 1 == count { END_HEADERS } else { 0 }, id, fragment);
        }
    }

    /// Opens the next stream with exactly these fields.
    pub fn open_with(&mut self, fields: Fields<'_>, flags: u8) -> u32 {
        let id = self.next_id;
        self.next_id += 2;
        self.streams.insert(id, Heard::default());
        self.send_fields(id, fields, flags);
        id
    }

    pub fn open(&mut self, method: &str, path: &str, fields: Fields<'_>, flags: u8) -> u32 {
        let pseudo =
            [(":method", method), (":scheme", "http"), (":path", path), (":authority", "a")];
        self.open_with(&[&pseudo, fields].concat(), flags)
    }

    pub fn get(&mut self, path: &str) -> u32 {
        self.open("GET", path, &[], END_STREAM)
    }

    /// Opens a stream whose body is still to be sent.
    pub fn post(&mut self, path: &str) -> u32 {
        self.open("POST", path, &[], 0)
    }

    /// The size of the largest DATA frame that the server takes now.
    pub fn room(&self, id: u32) -> usize {
        let credit = self.streams[&0].credit.min(self.streams[&id].credit);
        (65_535 + credit).clamp(0, 16_384) as usize
    }

    pub fn send_data(&mut self, id: u32, bytes: &[u8], flags: u8) {
        for id in [0, id] {
            self.streams.get_mut(&id).unwrap().credit -= bytes.len() as i64;
        }
        self.send(DATA, flags, id, bytes);
    }

    /// Sends a whole body as the windows allow.
    pub async fn upload(&mut self, id: u32, mut body: &[u8]) -> io::Result<()> {
        while body.len() > self.room(id) {
            match self.room(id) {
                0 => _ = self.frame().await?,
                room => self.send_data(id, body.split_off(..room).unwrap(), 0),
            }
        }
        self.send_data(id, body, END_STREAM);
        Ok(())
    }

    /// Reads a frame and notes what it says. The connection's end is `UnexpectedEof`.
    pub async fn frame(&mut self) -> io::Result<Frame> {
        loop {
            if let Some((&[a, b, c, kind, flags, ref id @ ..], rest)) =
                self.conn.input().split_first_chunk::<9>()
                && let Some(payload) = rest.get(..number(&[0, a, b, c]) as usize)
            {
                self.conn.consume(9 + payload.len());
                let frame = Frame { kind, flags, id: number(id), payload: payload.to_vec() };
                self.note(&frame);
                return Ok(frame);
            }
            if self.conn.recv().await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }

    fn note(&mut self, &Frame { kind, flags, id, ref payload }: &Frame) {
        assert!(payload.len() <= 16_384);
        let heard = self.streams.entry(id).or_default();
        if matches!(kind, DATA | HEADERS) {
            assert!(!heard.has_ended && heard.reset.is_none(), "stream {id} went on past its end");
            heard.has_ended = flags & END_STREAM != 0;
        }
        match kind {
            DATA => heard.reply.body.extend(payload),
            HEADERS | CONTINUATION => self.block.extend(payload),
            RST_STREAM => heard.reset = Some(number(payload)),
            GOAWAY => self.goaways.push((number(payload), number(&payload[4..]))),
            WINDOW_UPDATE => heard.credit += i64::from(number(payload)),
            _ => {}
        }
        if matches!(kind, HEADERS | CONTINUATION) && flags & END_HEADERS != 0 {
            let text = |bytes| String::from_utf8(bytes).unwrap();
            let fields = self.decoder.decode(&std::mem::take(&mut self.block)).unwrap();
            let mut fields: Vec<_> = fields.into_iter().map(|f| (text(f.0), text(f.1))).collect();
            match fields.first().filter(|field| field.0 == ":status").map(|field| &field.1[..]) {
                Some("100") => heard.is_invited = true,
                Some(status) => {
                    heard.reply.status = status.parse().unwrap();
                    heard.reply.headers = fields.split_off(1);
                }
                None => heard.reply.trailers = fields,
            }
        }
    }

    pub async fn until(&mut self, id: u32, holds: impl Fn(&Heard) -> bool) -> io::Result<&Heard> {
        while !self.streams.get(&id).is_some_and(&holds) || !self.block.is_empty() {
            self.frame().await?;
        }
        Ok(&self.streams[&id])
    }

    pub async fn reply(&mut self, id: u32) -> io::Result<&Reply> {
        let heard = self.until(id, |heard| heard.has_ended || heard.reset.is_some()).await?;
        assert!(heard.has_ended, "stream {id} was reset with {:?}", heard.reset);
        Ok(&heard.reply)
    }

    /// The code with which the server resets the stream.
    pub async fn reset(&mut self, id: u32) -> io::Result<u32> {
        Ok(self.until(id, |heard| heard.reset.is_some()).await?.reset.unwrap())
    }

    /// Returns once the server has acted on all that was sent. Its second answer follows
    /// whatever it sent along with the first.
    pub async fn settle(&mut self) -> io::Result<()> {
        for _ in 0..2 {
            self.send(PING, 0, 0, b"settling");
            while self.frame().await?.payload != b"settling" {}
        }
        Ok(())
    }

    /// Reads up to a clean close, and returns each GOAWAY.
    pub async fn closed(&mut self) -> io::Result<&[(u32, u32)]> {
        loop {
            match self.frame().await {
                Ok(_) => {}
                Err(end) if end.kind() == io::ErrorKind::UnexpectedEof => return Ok(&self.goaways),
                Err(error) => return Err(error),
            }
        }
    }

    pub async fn assert_still_served(&mut self) -> io::Result<()> {
        let id = self.get("/");
        assert_eq!(self.reply(id).await?.ok(), "Hello, World!");
        assert_eq!(self.goaways, []);
        Ok(())
    }
}

fn number(bytes: &[u8]) -> u32 {
    u32::from_be_bytes(*bytes.first_chunk().unwrap())
}
