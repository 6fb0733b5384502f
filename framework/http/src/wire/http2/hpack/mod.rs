//! HPACK (RFC 7541): fields as references into a table that both ends keep in step.

mod decoder;
mod encoder;
pub(super) mod huffman;
mod known;

pub(crate) use decoder::Decoder;
pub(crate) use encoder::Encoder;

/// The size of each dynamic table, unless the peer asks for less. We never offer more.
const TABLE_SIZE_MAX: usize = 4096;
/// What a field counts for beyond its name and value, in a table and in a list.
const FIELD_OVERHEAD: usize = 32;
/// The index of the newest entry of a dynamic table.
const FIRST_DYNAMIC: usize = known::FIELDS.len() + 1;

// The first bits of each representation (section 6).
const INDEXED: u8 = 0x80;
const LITERAL_TO_INDEX: u8 = 0x40;
const SIZE_UPDATE: u8 = 0x20;
const LITERAL_NEVER_INDEXED: u8 = 0x10;
const LITERAL: u8 = 0x00;
