//! Reads field blocks, and keeps our copy of the client's table.

use std::collections::VecDeque;

use anser::Buffer;

use super::{
    FIELD_OVERHEAD, FIRST_DYNAMIC, INDEXED, LITERAL_TO_INDEX, SIZE_UPDATE, TABLE_SIZE_MAX, huffman,
    known,
};
use crate::wire::http2::ErrorCode;
use crate::wire::http2::fields::{Decoded, Role};

const FAULT: ErrorCode = ErrorCode::Compression;

/// Holds no more memory than the client has put in its table.
pub(crate) struct Decoder {
    /// Each entry's name and value, oldest first. Evicted text stays until room is short.
    text: Vec<u8>,
    /// Newest first.
    entries: VecDeque<Entry>,
    size: u16,
    capacity: u16,
}

#[derive(Clone, Copy)]
struct Entry {
    start: u16,
    name_len: u16,
    len: u16,
    role: Role,
}

impl Decoder {
    pub(crate) fn new() -> Self {
        Self {
            text: Vec::new(),
            entries: VecDeque::new(),
            size: 0,
            capacity: TABLE_SIZE_MAX as u16,
        }
    }

    /// Shows each field of `block` to `visit`, and returns the size of the list.
    ///
    /// It gives up past `size_max`, which bounds its work.
    #[inline(always)]
    pub(in crate::wire::http2) fn decode(
        &mut self,
        mut block: &[u8],
        size_max: usize,
        mut visit: impl FnMut(Decoded<'_>),
    ) -> Result<usize, ErrorCode> {
        let (mut size, mut scratch) = (0, Buffer::new());
        while let [first, rest @ ..] = block {
            let field;
            (field, block) = match *first {
                // An index that fits in one byte.
                INDEXED..=0xfe => (self.get(usize::from(first - INDEXED)).ok_or(FAULT)?, rest),
                SIZE_UPDATE..LITERAL_TO_INDEX if size == 0 => {
                    block = self.resize(block).ok_or(FAULT)?;
                    continue;
                }
                _ => self.longer_field(block, &mut scratch).ok_or(FAULT)?,
            };
            size += field.text.len() + FIELD_OVERHEAD;
            if size > size_max {
                return Err(ErrorCode::EnhanceYourCalm);
            }
            visit(field);
        }
        Ok(size)
    }

    #[inline(always)]
    fn get(&self, index: usize) -> Option<Decoded<'_>> {
        if let Some(known) = known::FIELDS.get(index.wrapping_sub(1)) {
            return Some(*known);
        }
        let entry = self.entries.get(index.wrapping_sub(FIRST_DYNAMIC))?;
        let start = usize::from(entry.start);
        let text = self.text.get(start..start + usize::from(entry.len))?;
        Some(Decoded { text, name_len: entry.name_len.into(), role: entry.role })
    }

    /// The field at the start of `block`, and what follows it. A literal goes into `scratch`.
    #[inline(never)]
    fn longer_field<'a, 'b>(
        &'a mut self,
        mut block: &'b [u8],
        scratch: &'a mut Buffer,
    ) -> Option<(Decoded<'a>, &'b [u8])> {
        let (is_indexed, index) = match *block.first()? {
            INDEXED.. => return Some((self.get(integer(&mut block, 7)?)?, block)),
            LITERAL_TO_INDEX.. => (true, integer(&mut block, 6)?),
            SIZE_UPDATE.. => return None,
            _ => (false, integer(&mut block, 4)?),
        };
        if scratch.capacity() == 0 {
            *scratch = Buffer::with_capacity(512);
        }
        scratch.clear();
        match index {
            0 => string(&mut block, scratch)?,
            _ => scratch.extend_from_slice(self.get(index)?.name()),
        }
        let name_len = scratch.len();
        string(&mut block, scratch)?;
        let (name, value) = scratch.split_at(name_len);
        let field =
            Decoded { text: scratch, name_len: name_len as u32, role: Role::of(name, value) };
        if is_indexed {
            self.insert(field);
        }
        Some((field, block))
    }

    fn insert(&mut self, Decoded { text, name_len, role }: Decoded<'_>) {
        let size = text.len() + FIELD_OVERHEAD;
        let Some(room) = usize::from(self.capacity).checked_sub(size) else {
            return self.evict_down_to(0);
        };
        self.evict_down_to(room);
        if self.text.len() + text.len() > self.text.capacity() {
            self.make_room(text.len());
        }
        let (start, len) = (self.text.len() as u16, text.len() as u16);
        self.entries.push_front(Entry { start, name_len: name_len as u16, len, role });
        self.text.extend_from_slice(text);
        self.size += size as u16;
    }

    /// Drops the evicted text, and leaves enough slack that doing so costs linear time.
    fn make_room(&mut self, size: usize) {
        let evicted = self.entries.back().map_or(self.text.len() as u16, |oldest| oldest.start);
        self.text.drain(..usize::from(evicted));
        self.entries.iter_mut().for_each(|entry| entry.start -= evicted);
        self.text.reserve_exact(size + self.text.len() / 2);
    }

    #[cold]
    fn resize<'b>(&mut self, mut block: &'b [u8]) -> Option<&'b [u8]> {
        let capacity = integer(&mut block, 5).filter(|&capacity| capacity <= TABLE_SIZE_MAX)?;
        self.capacity = capacity as u16;
        self.evict_down_to(capacity);
        Some(block)
    }

    fn evict_down_to(&mut self, size: usize) {
        while usize::from(self.size) > size
            && let Some(oldest) = self.entries.pop_back()
        {
            self.size -= oldest.len + FIELD_OVERHEAD as u16;
        }
    }
}

/// Takes an integer that starts in the low `bits` of the first byte (section 5.1).
#[inline(always)]
fn integer(block: &mut &[u8], bits: u32) -> Option<usize> {
    let full = (1 << bits) - 1;
    let mut value = usize::from(*block.split_off_first()?) & full;
    if value < full {
        return Some(value);
    }
    for shift in [0, 7, 14, 21, 28] {
        let byte = *block.split_off_first()?;
        value += usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// Takes a string, and appends its text to `out` (section 5.2).
#[inline]
fn string(block: &mut &[u8], out: &mut Buffer) -> Option<()> {
    let is_coded = *block.first()? >= 0x80;
    let len = integer(block, 7)?;
    let bytes = block.split_off(..len)?;
    if is_coded {
        return huffman::decode(bytes, out);
    }
    out.extend_from_slice(bytes);
    Some(())
}
