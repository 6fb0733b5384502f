//! HTTP/1.0 and HTTP/1.1 (RFC 9112).

mod body;
#[cfg(any(test, feature = "fuzzing"))]
pub mod properties;
mod request;
mod response;
mod scan;

pub(crate) use body::BodyDecoder;
pub(crate) use request::{Framing, HeadParser, Terms};
pub(crate) use response::{CONTINUE, Delimiter, write_chunk_size, write_head, write_last_chunk};
