//! Messages: those that arrive, those that many sockets share, and all else that can be sent.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use bytes::Bytes;

use super::session::Session;
use crate::Chunk;
use crate::wire::websocket::{Frame, Head, Opcode};

/// A message from a client, which dereferences to its bytes. Sending it on copies nothing.
///
/// It holds the buffer in which it arrived, so copy or [share](Self::share) one that must
/// live long.
#[derive(Clone, PartialEq, Eq)]
pub struct Message(pub(super) Frame);

impl Message {
    /// A copy that any thread can hold and send.
    pub fn share(&self) -> SharedMessage {
        SharedMessage::new(self.0.opcode(), self)
    }

    #[inline]
    fn frame(&self) -> &Frame {
        &self.0
    }
}

/// A message for many sockets, as on a [topic](anser::sync::Topics). It is framed once and
/// compressed once, and its clones share those bytes on every core.
#[derive(Clone)]
pub struct SharedMessage(Arc<Prepared>);

struct Prepared {
    plain: Frame<Bytes>,
    /// Made when a client first wants it.
    #[cfg(feature = "deflate")]
    compressed: std::sync::OnceLock<Option<Bytes>>,
}

impl SharedMessage {
    /// A text message.
    pub fn text(text: impl AsRef<str>) -> Self {
        Self::new(Opcode::Text, text.as_ref().as_bytes())
    }

    /// A binary message.
    pub fn binary(bytes: impl AsRef<[u8]>) -> Self {
        Self::new(Opcode::Binary, bytes.as_ref())
    }

    /// The message's bytes, without a copy, for a connection that is not a WebSocket.
    pub fn to_bytes(&self) -> Bytes {
        self.0.plain.0.slice_ref(self)
    }

    fn new(opcode: Opcode, payload: &[u8]) -> Self {
        let plain = Frame([Head::new(opcode, payload.len()).as_bytes(), payload].concat().into());
        Self(Arc::new(Prepared {
            plain,
            #[cfg(feature = "deflate")]
            compressed: std::sync::OnceLock::new(),
        }))
    }

    #[inline]
    fn frame(&self) -> &Frame<Bytes> {
        &self.0.plain
    }
}

macro_rules! reads_as_message {
    ($($name:ident),*) => {$(
        impl $name {
            /// Whether it is text, and not binary.
            #[inline]
            pub fn is_text(&self) -> bool {
                self.frame().opcode() == Opcode::Text
            }

            /// The text, unless the message is binary.
            #[inline]
            pub fn as_text(&self) -> Option<&str> {
                self.is_text().then(|| simdutf8::basic::from_utf8(self).expect("it was checked"))
            }
        }

        impl Deref for $name {
            type Target = [u8];

            #[inline]
            fn deref(&self) -> &[u8] {
                self.frame().payload()
            }
        }

        impl AsRef<[u8]> for $name {
            #[inline]
            fn as_ref(&self) -> &[u8] {
                self
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self.as_text() {
                    Some(text) => text.fmt(f),
                    None => write!(f, "b\"{}\"", self.escape_ascii()),
                }
            }
        }
    )*};
}

reads_as_message!(Message, SharedMessage);

/// What a [`WebSocket`](super::WebSocket) can send: a message of either type, a string as text,
/// or bytes as binary.
pub trait Outgoing {
    /// No other crate can name the argument's type, which seals the trait.
    #[doc(hidden)]
    fn write_to(self, session: &Session);
}

impl Outgoing for Message {
    #[inline]
    fn write_to(self, session: &Session) {
        if !session.write_compressed(self.0.opcode(), &self) {
            session.conn().write(self.0.0);
        }
    }
}

impl Outgoing for &Message {
    #[inline]
    fn write_to(self, session: &Session) {
        self.clone().write_to(session);
    }
}

impl Outgoing for &SharedMessage {
    fn write_to(self, session: &Session) {
        let plain = self.frame();
        let frame = match () {
            #[cfg(feature = "deflate")]
            () if session.window() == Some(crate::wire::websocket::deflate::Window::LARGEST) => {
                let compress = || session.compress(plain.opcode(), self);
                let share = || compress().map(|frame| Bytes::copy_from_slice(&frame.0));
                self.0.compressed.get_or_init(share).as_ref().unwrap_or(&plain.0)
            }
            () if session.write_compressed(plain.opcode(), self) => return,
            () => &plain.0,
        };
        // A copy spares the cores from contending for the count of references.
        match frame.len() {
            ..=Chunk::COPY_SIZE_MAX => session.conn().write(&frame[..]),
            _ => session.conn().write(frame.clone()),
        }
    }
}

impl Outgoing for SharedMessage {
    #[inline]
    fn write_to(self, session: &Session) {
        (&self).write_to(session);
    }
}

macro_rules! sends_as {
    ($opcode:ident: $($source:ty),*) => {$(
        impl Outgoing for $source {
            fn write_to(self, session: &Session) {
                if !session.write_compressed(Opcode::$opcode, self.as_ref()) {
                    session.conn().write(Head::new(Opcode::$opcode, self.len()).as_bytes());
                    session.conn().write(self);
                }
            }
        }
    )*};
}

sends_as!(Text: &str, &String, String);
sends_as!(Binary: &[u8], &Vec<u8>, Vec<u8>, Bytes, anser::Buffer, anser::Lease);

impl<const N: usize> Outgoing for &[u8; N] {
    fn write_to(self, session: &Session) {
        self.as_slice().write_to(session);
    }
}
