//! HTTP/2 (RFC 9113), and the compression of its fields (RFC 7541).

mod fields;
pub(crate) mod frame;
mod hpack;
#[cfg(any(test, feature = "fuzzing"))]
pub mod properties;
mod reader;
mod request;
mod response;

pub(crate) use frame::{ErrorCode, StreamId};
pub(crate) use hpack::{Decoder, Encoder};
pub(crate) use reader::{Data, Frame, Reader, starts_like_preface};
pub(crate) use request::{Refusal, Terms, block_size_max, read_head, read_trailers};
pub(crate) use response::{write_continue, write_head, write_trailers};
