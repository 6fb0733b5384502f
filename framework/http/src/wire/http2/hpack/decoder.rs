//! Reads field blocks, and keeps our copy of the client's table.

use std::collections::VecDeque;

use anser::Buffer;

use super::{
    FIELD_OVERHEAD, FIRST_DYNAMIC, INDEXED, LITERAL_TO_INDEX, SIZE_UPDATE, TABLE_SIZE_MAX, huffman,
    known,
};
use crate::request::{Field, Span};
use crate::wire::http2::ErrorCode;
use crate::wire::http2::fields::Role;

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

    /// Appends each field's name and value to `out`, and tells `visit` where they lie.
    ///
    /// Returns the size of the list. It gives up past `size_max`, which bounds its work.
    #[inline(always)]
    pub(in crate::wire::http2) fn decode(
        &mut self,
        mut block: &[u8],
        size_max: usize,
        out: &mut Buffer,
        mut visit: impl FnMut(Role, Field, &[u8]),
    ) -> Result<usize, ErrorCode> {
        let mut size = 0;
        while let Some(&first) = block.first() {
            let start = out.len();
            let (role, name_len) = match first {
                INDEXED.. => integer(&mut block, 7).and_then(|index| self.copy(index, out)),
                SIZE_UPDATE..LITERAL_TO_INDEX if size == 0 => {
                    self.resize(&mut block).ok_or(ErrorCode::Compression)?;
                    continue;
                }
                SIZE_UPDATE..LITERAL_TO_INDEX => None,
                _ => self.literal(&mut block, out),
            }
            .ok_or(ErrorCode::Compression)?;
            size += out.len() - start + FIELD_OVERHEAD;
            if size > size_max {
                return Err(ErrorCode::EnhanceYourCalm);
            }
            let name = Span::between(start, start + name_len);
            visit(role, Field { name, value: Span::between(start + name_len, out.len()) }, out);
        }
        Ok(size)
    }

    /// Appends the field at `index`, and returns its role and the length of its name.
    #[inline(always)]
    fn copy(&self, index: usize, out: &mut Buffer) -> Option<(Role, usize)> {
        if let Some(known) = known::FIELDS.get(index.wrapping_sub(1)) {
            let end = out.len() + usize::from(known.len);
            out.extend_from_slice(&known.text);
            out.truncate(end);
            return Some((known.role, known.name_len.into()));
        }
        let entry = self.entries.get(index.wrapping_sub(FIRST_DYNAMIC))?;
        let start = usize::from(entry.start);
        out.extend_from_slice(&self.text[start..start + usize::from(entry.len)]);
        Some((entry.role, entry.name_len.into()))
    }

    #[inline(never)]
    fn literal(&mut self, block: &mut &[u8], out: &mut Buffer) -> Option<(Role, usize)> {
        let (start, is_indexed) = (out.len(), *block.first()? >= LITERAL_TO_INDEX);
        match integer(block, if is_indexed { 6 } else { 4 })? {
            0 => string(block, out)?,
            index => {
                let (_, name_len) = self.copy(index, out)?;
                out.truncate(start + name_len);
            }
        }
        let name_len = out.len() - start;
        string(block, out)?;
        let (name, value) = out[start..].split_at(name_len);
        let role = Role::of(name, value);
        if is_indexed {
            self.insert(&out[start..], name_len, role);
        }
        Some((role, name_len))
    }

    fn insert(&mut self, text: &[u8], name_len: usize, role: Role) {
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
    fn resize(&mut self, block: &mut &[u8]) -> Option<()> {
        let capacity = integer(block, 5).filter(|&capacity| capacity <= TABLE_SIZE_MAX)?;
        self.capacity = capacity as u16;
        self.evict_down_to(capacity);
        Some(())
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
