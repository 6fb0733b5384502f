//! The fields that a program writes: a response's headers, and trailers.

use std::fmt;

use anser::Buffer;

use crate::syntax;

/// Fields in the order they were added, with names in lower case.
///
/// No text can break out of a field: control bytes in a value become spaces,
/// and a name that is not a token turns the response into a 500. The server
/// frames each message itself, so it leaves out `content-length`,
/// `transfer-encoding`, `keep-alive` and `connection`, though it honours
/// `connection: close`.
#[derive(Default)]
pub struct Headers {
    /// A content type known to be well formed, which spares most responses a buffer.
    content_type: Option<&'static str>,
    /// Each other field as `name: value` and CRLF.
    lines: Buffer,
    notes: Notes,
}

/// What the server must know about the fields, noted as they are added.
#[derive(Clone, Copy, Default)]
#[repr(align(4))]
pub(crate) struct Notes {
    pub(crate) close: bool,
    pub(crate) has_date: bool,
    pub(crate) has_upgrade: bool,
    pub(crate) has_invalid_name: bool,
}

impl Headers {
    /// No fields.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    #[inline]
    pub(crate) fn with_content_type(content_type: &'static str) -> Self {
        Self { content_type: Some(content_type), ..Self::default() }
    }

    /// Adds a field, keeping any others of that name.
    pub fn append(&mut self, name: impl AsRef<str>, value: impl AsRef<[u8]>) {
        self.append_bytes(name.as_ref().as_bytes(), value.as_ref());
    }

    /// Adds a field in place of any others of that name.
    pub fn insert(&mut self, name: impl AsRef<str>, value: impl AsRef<[u8]>) {
        self.remove(&name);
        self.append(name, value);
    }

    /// Removes every field of that name.
    pub fn remove(&mut self, name: impl AsRef<str>) {
        let name = name.as_ref().as_bytes();
        if name.eq_ignore_ascii_case(b"content-type") {
            self.content_type = None;
        }
        let named = |line: &[u8]| {
            line.get(name.len()) == Some(&b':') && line[..name.len()].eq_ignore_ascii_case(name)
        };
        if !lines(&self.lines).any(named) {
            return;
        }
        let before = std::mem::take(&mut self.lines);
        (self.notes.has_date, self.notes.has_upgrade) = (false, false);
        for (name, value) in lines(&before).filter(|line| !named(line)).map(split) {
            self.append(name, value);
        }
    }

    /// The first value of that name, if there is one and it is UTF-8.
    pub fn get(&self, name: impl AsRef<str>) -> Option<&str> {
        let name = name.as_ref();
        let (_, value) = self.iter().find(|field| field.0.eq_ignore_ascii_case(name))?;
        str::from_utf8(value).ok()
    }

    /// Every name and value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let content_type = self.content_type.map(str::as_bytes);
        let content_type = content_type.map(|value| ("content-type", value));
        content_type.into_iter().chain(lines(&self.lines).map(split))
    }

    pub(crate) fn append_bytes(&mut self, name: &[u8], value: &[u8]) {
        if !syntax::is_token(name) {
            self.notes.has_invalid_name = true;
            return;
        }
        let value = value.trim_ascii();
        let start = self.lines.len();
        self.lines.reserve(name.len() + value.len() + 4);
        self.lines.extend_from_slice(name);
        self.lines[start..].make_ascii_lowercase();
        match &self.lines[start..] {
            b"connection" => {
                self.notes.close |= syntax::list(value).any(|v| v.eq_ignore_ascii_case(b"close"));
                return self.lines.truncate(start);
            }
            b"content-length" | b"transfer-encoding" | b"keep-alive" => {
                return self.lines.truncate(start);
            }
            b"content-type" => self.content_type = None,
            b"date" => self.notes.has_date = true,
            b"upgrade" => self.notes.has_upgrade = true,
            _ => {}
        }
        self.lines.extend_from_slice(b": ");
        let start = self.lines.len();
        self.lines.extend_from_slice(value);
        for byte in &mut self.lines[start..] {
            *byte = if syntax::is_value_byte(*byte) { *byte } else { b' ' };
        }
        self.lines.extend_from_slice(b"\r\n");
    }

    #[inline]
    pub(crate) fn notes(&self) -> Notes {
        self.notes
    }

    /// The fields as they are stored: the known content type, and lines for the rest.
    #[inline]
    pub(crate) fn stored(&self) -> (Option<&'static str>, &[u8]) {
        (self.content_type, &self.lines)
    }
}

fn lines(block: &[u8]) -> impl Iterator<Item = &[u8]> {
    block.split_inclusive(|&byte| byte == b'\n')
}

fn split(line: &[u8]) -> (&str, &[u8]) {
    let colon = line.iter().position(|&byte| byte == b':');
    let (name, value) = line.split_at(colon.expect("every line has a name"));
    let name = str::from_utf8(name).expect("a token is ASCII");
    (name, value[1..].trim_ascii())
}

impl fmt::Debug for Headers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |(name, value)| (name, String::from_utf8_lossy(value));
        f.debug_map().entries(self.iter().map(text)).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn insert_replaces_every_field_of_its_name_and_no_other() {
        let mut headers = Headers::with_content_type("text/plain");
        for (name, value) in [("Vary", "a"), ("vary-not", "b"), ("VARY", "c")] {
            headers.append(name, value);
        }
        headers.insert("vary", "d");
        headers.insert("Content-Type", "");
        let expected = r#"{"vary-not": "b", "vary": "d", "content-type": ""}"#;
        assert_eq!(format!("{headers:?}"), expected);
    }

    #[test]
    fn no_byte_of_a_value_starts_another_field() {
        for byte in 0..=255 {
            let mut headers = Headers::new();
            headers.append("a", [b'x', byte, b'\n', b'b', b':', b'c']);
            let (_, line) = headers.stored();
            let inside = line.strip_suffix(b"\r\n").unwrap();
            assert!(inside.iter().copied().all(syntax::is_value_byte));
        }
    }
}
