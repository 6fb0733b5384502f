//! Writes field blocks, with one byte for each field that the client has seen before.
//!
//! It keeps no copy of the client's table. An entry is still there as long as it and all
//! that came after it fit, so two running totals place any entry. What is forgotten is
//! simply sent again. That is also why literals go without Huffman's code: few repeat.

use std::io::Write;

use anser::Buffer;
use http::StatusCode;

use super::{
    FIELD_OVERHEAD, FIRST_DYNAMIC, INDEXED, LITERAL, LITERAL_NEVER_INDEXED, LITERAL_TO_INDEX,
    SIZE_UPDATE, TABLE_SIZE_MAX, known,
};
use crate::wire::date::Date;

/// With this many other fields in mind, or this much of their text, it starts afresh.
const RECENT_COUNT_MAX: usize = 32;
const RECENT_SIZE_MAX: usize = 2048;
/// A length enters the table once it has come this often in a row. Most never come again.
const LENGTH_RUN_MIN: u8 = 8;

pub(crate) struct Encoder {
    table: Table,
    /// The client has yet to hear that the table has shrunk.
    owes_update: bool,
    date: (Date, Option<Mark>),
    content_type: Option<(&'static str, Mark)>,
    length: Option<(u64, Mark)>,
    /// The last length that was sent in full, and how many times in a row.
    length_run: (u32, u8),
    recent: Option<Box<Recent>>,
}

/// The client's table, as far as we need to know it.
struct Table {
    capacity: u16,
    inserted: Mark,
}

/// The count and the size of all entries that were inserted before some moment.
#[derive(Clone, Copy, Default)]
struct Mark {
    count: u64,
    size: u64,
}

#[derive(Default)]
struct Recent {
    /// Each field's name and value.
    text: Vec<u8>,
    /// The lengths of each field's name and value, and its place in the table.
    fields: Vec<(usize, usize, Mark)>,
}

impl Encoder {
    pub(crate) fn new() -> Self {
        let table = Table { capacity: TABLE_SIZE_MAX as u16, inserted: Mark::default() };
        Self {
            table,
            owes_update: false,
            date: Default::default(),
            content_type: None,
            length: None,
            length_run: (0, 0),
            recent: None,
        }
    }

    /// Sets the date of the responses that follow.
    #[inline]
    pub(crate) fn set_date(&mut self, date: Date) {
        if date != self.date.0 {
            self.date = (date, None);
        }
    }

    /// Obeys the client's limit on its table. A table that has shrunk never grows again.
    pub(crate) fn limit_table(&mut self, size: u32) {
        if size < self.table.capacity.into() {
            (self.table.capacity, self.owes_update) = (size as u16, true);
        }
    }

    /// Each block must start with this.
    #[inline(always)]
    pub(in crate::wire::http2) fn start(&mut self, out: &mut Buffer) {
        if self.owes_update {
            self.owes_update = false;
            integer(out, SIZE_UPDATE, 5, self.table.capacity.into());
        }
    }

    #[inline(always)]
    pub(in crate::wire::http2) fn status(out: &mut Buffer, status: StatusCode) {
        const FIRST: u8 = 8;
        if status == StatusCode::OK {
            return out.push(INDEXED | FIRST);
        }
        let listed = [200, 204, 206, 304, 400, 404, 500];
        match listed.iter().position(|&listed| listed == status.as_u16()) {
            Some(offset) => out.push(INDEXED | (FIRST + offset as u8)),
            None => literal(out, LITERAL, b":status", status.as_str().as_bytes()),
        }
    }

    #[inline(always)]
    pub(in crate::wire::http2) fn content_length(&mut self, out: &mut Buffer, length: u64) {
        match self.length {
            Some((known, mark)) if known == length && self.table.refer(out, mark) => {
                self.length_run.1 = 0;
            }
            _ => self.other_length(out, length),
        }
    }

    #[inline(never)]
    fn other_length(&mut self, out: &mut Buffer, length: u64) {
        let (last, count) = self.length_run;
        let count = if u64::from(last) == length { count + 1 } else { 1 };
        self.length_run = (length as u32, count % LENGTH_RUN_MIN);
        if count == LENGTH_RUN_MIN {
            let mut digits = Buffer::new();
            write!(digits, "{length}").expect("a buffer takes any write");
            let mark = self.table.insert(out, b"content-length", &digits);
            self.length = mark.map(|mark| (length, mark));
            return;
        }
        // Index 28 for the name, and then the count of digits.
        let [a, b] = [LITERAL | 15, 28 - 15];
        let digit = |unit: u64| b'0' + (length / unit % 10) as u8;
        match length {
            ..10 => out.extend_from_slice(&[a, b, 1, digit(1)]),
            10..100 => out.extend_from_slice(&[a, b, 2, digit(10), digit(1)]),
            100..1000 => out.extend_from_slice(&[a, b, 3, digit(100), digit(10), digit(1)]),
            _ => {
                out.extend_from_slice(&[a, b, length.ilog10() as u8 + 1]);
                write!(out, "{length}").expect("a buffer takes any write");
            }
        }
    }

    #[inline(always)]
    pub(in crate::wire::http2) fn date(&mut self, out: &mut Buffer) {
        let (date, mark) = &mut self.date;
        if !mark.is_some_and(|mark| self.table.refer(out, mark)) {
            *mark = self.table.insert(out, b"date", date);
        }
    }

    /// The connection's first static content type is known again by its address.
    #[inline(always)]
    pub(in crate::wire::http2) fn content_type(&mut self, out: &mut Buffer, value: &'static str) {
        match self.content_type {
            Some((first, mark)) if std::ptr::eq(first, value) && self.table.refer(out, mark) => {}
            _ => self.other_content_type(out, value),
        }
    }

    #[inline(never)]
    fn other_content_type(&mut self, out: &mut Buffer, value: &'static str) {
        if self.content_type.is_some_and(|(first, _)| !std::ptr::eq(first, value)) {
            return self.field(out, b"content-type", value.as_bytes());
        }
        let mark = self.table.insert(out, b"content-type", value.as_bytes());
        self.content_type = mark.map(|mark| (value, mark));
    }

    /// Writes any other field.
    pub(in crate::wire::http2) fn field(&mut self, out: &mut Buffer, name: &[u8], value: &[u8]) {
        match name {
            // The size of a block must not betray whether a guess matches a secret (section 7.1).
            b"set-cookie" | b"authorization" | b"proxy-authorization" => {
                return literal(out, LITERAL_NEVER_INDEXED, name, value);
            }
            // These seldom repeat, and would push out those that do.
            b"content-range" | b"etag" | b"last-modified" | b"location" | b"x-request-id" => {
                return literal(out, LITERAL, name, value);
            }
            _ => {}
        }
        let recent = self.recent.get_or_insert_default();
        if recent.find(name, value).is_some_and(|mark| self.table.refer(out, mark)) {
            return;
        }
        if let Some(mark) = self.table.insert(out, name, value) {
            recent.add(name, value, mark);
        }
    }
}

impl Table {
    /// Writes the index of the entry that was inserted at `mark`, unless it has been evicted.
    #[inline(always)]
    fn refer(&self, out: &mut Buffer, mark: Mark) -> bool {
        let is_there = self.inserted.size - mark.size <= self.capacity.into();
        if is_there {
            let newer = (self.inserted.count - mark.count) as usize - 1;
            integer(out, INDEXED, 7, FIRST_DYNAMIC + newer);
        }
        is_there
    }

    /// Writes a field in full, and has it inserted unless it would crowd the table.
    #[inline(never)]
    fn insert(&mut self, out: &mut Buffer, name: &[u8], value: &[u8]) -> Option<Mark> {
        let size = name.len() + value.len() + FIELD_OVERHEAD;
        if size > usize::from(self.capacity) / 4 {
            literal(out, LITERAL, name, value);
            return None;
        }
        literal(out, LITERAL_TO_INDEX, name, value);
        let mark = self.inserted;
        self.inserted = Mark { count: mark.count + 1, size: mark.size + size as u64 };
        Some(mark)
    }
}

impl Recent {
    fn find(&self, name: &[u8], value: &[u8]) -> Option<Mark> {
        let mut end = self.text.len();
        self.fields.iter().rev().find_map(|&(name_len, value_len, mark)| {
            end -= name_len + value_len;
            let is_same = (name_len, value_len) == (name.len(), value.len())
                && self.text[end..][..name_len + value_len].split_at(name_len) == (name, value);
            is_same.then_some(mark)
        })
    }

    fn add(&mut self, name: &[u8], value: &[u8], mark: Mark) {
        let size = self.text.len() + name.len() + value.len();
        if self.fields.len() == RECENT_COUNT_MAX || size > RECENT_SIZE_MAX {
            self.text.clear();
            self.fields.clear();
        }
        self.text.extend_from_slice(name);
        self.text.extend_from_slice(value);
        self.fields.push((name.len(), value.len(), mark));
    }
}

fn literal(out: &mut Buffer, kind: u8, name: &[u8], value: &[u8]) {
    let index = known::index_of(name);
    integer(out, kind, if kind == LITERAL_TO_INDEX { 6 } else { 4 }, index.unwrap_or(0));
    for text in index.is_none().then_some(name).into_iter().chain([value]) {
        integer(out, 0, 7, text.len());
        out.extend_from_slice(text);
    }
}

/// Writes an integer that starts in the low `bits` of a byte, below `high` (section 5.1).
#[inline(always)]
fn integer(out: &mut Buffer, high: u8, bits: u32, value: usize) {
    let full = (1 << bits) - 1;
    match value.checked_sub(full) {
        None => out.push(high | value as u8),
        Some(rest) => long_integer(out, high | full as u8, rest),
    }
}

#[cold]
fn long_integer(out: &mut Buffer, first: u8, mut rest: usize) {
    out.push(first);
    while rest >= 0x80 {
        out.push(0x80 | rest as u8);
        rest >>= 7;
    }
    out.push(rest as u8);
}
