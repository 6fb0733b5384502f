//! Replies, and their form on the wire.

use std::borrow::Cow;

use anser::{Bytes, Conn};

pub(crate) enum Reply {
    /// A whole line.
    Status(&'static str),
    Error(Cow<'static, str>),
    Integer(i64),
    Value(Option<Bytes>),
    /// That many replies follow, as its elements.
    Array(usize),
    /// That many integers follow, of which only the sum is sent.
    Sum(usize),
}

pub(crate) struct Writer {
    pub(crate) conn: Conn,
    terms_left: usize,
    sum: i64,
}

impl Writer {
    pub(crate) fn new(conn: Conn) -> Self {
        Self { conn, terms_left: 0, sum: 0 }
    }

    pub(crate) fn write(&mut self, reply: Reply) {
        match reply {
            Reply::Status(line) => self.conn.write(line),
            Reply::Error(text) => self.conn.write(format!("-ERR {text}\r\n")),
            Reply::Integer(term) if self.terms_left > 0 => {
                (self.sum, self.terms_left) = (self.sum + term, self.terms_left - 1);
                if self.terms_left == 0 {
                    self.line(b':', self.sum);
                }
            }
            Reply::Integer(number) => self.line(b':', number),
            Reply::Value(None) => self.conn.write("$-1\r\n"),
            Reply::Value(Some(value)) => {
                self.line(b'$', value.len());
                self.conn.write(value);
                self.conn.write("\r\n");
            }
            Reply::Array(count) => self.line(b'*', count),
            Reply::Sum(count) => (self.sum, self.terms_left) = (0, count),
        }
    }

    fn line(&self, kind: u8, number: impl itoa::Integer) {
        let (mut line, mut digits) = ([kind; 24], itoa::Buffer::new());
        let digits = digits.format(number).as_bytes();
        let end = 1 + digits.len();
        line[1..end].copy_from_slice(digits);
        line[end..end + 2].copy_from_slice(b"\r\n");
        self.conn.write(&line[..end + 2]);
    }
}
