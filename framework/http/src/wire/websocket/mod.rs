//! WebSocket (RFC 6455) and its compression (RFC 7692), as a server speaks them.

#[cfg(feature = "deflate")]
pub(crate) mod deflate;
mod frame;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod properties;
mod reader;

pub use frame::{Close, CloseCode};
pub(crate) use frame::{Frame, Head, Opcode};
pub(crate) use reader::{Incoming, Reader, Terms};

/// What a client did wrong, and the code with which its connection closes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Fault {
    pub(crate) code: CloseCode,
    pub(crate) reason: &'static str,
}

impl Fault {
    const TOO_BIG: Self = Self { code: CloseCode::TOO_BIG, reason: "the message is too big" };
    const NOT_UTF8: Self = Self { code: CloseCode::INVALID_DATA, reason: "the text is not UTF-8" };

    const fn protocol(reason: &'static str) -> Self {
        Self { code: CloseCode::PROTOCOL_ERROR, reason }
    }
}
