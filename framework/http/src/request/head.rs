//! A request's head as any version of the protocol delivers it.

use std::ops::Range;

use anser::Lease;
use http::{Method, Version};

/// Bytes, and where each part of the head lies in them.
///
/// Whoever fills it in vouches that the target, the authority and the names are UTF-8.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Head {
    pub(crate) bytes: Lease,
    pub(crate) method: Method,
    pub(crate) version: Version,
    /// The path, and the query if there is one.
    pub(crate) target: Span,
    pub(crate) authority: Span,
    pub(crate) fields: Vec<Field>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Field {
    pub(crate) name: Span,
    pub(crate) value: Span,
}

/// A range of a head's bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Span {
    pub(crate) start: u32,
    pub(crate) len: u32,
}

impl Span {
    #[inline]
    pub(crate) fn between(start: usize, end: usize) -> Self {
        Self { start: start as u32, len: (end - start) as u32 }
    }

    #[inline]
    pub(crate) fn range(self) -> Range<usize> {
        self.start as usize..self.start as usize + self.len as usize
    }

    /// Where `part`, which is a slice of `whole`, lies in it.
    #[inline]
    pub(crate) fn of(part: &[u8], whole: &[u8]) -> Self {
        Self {
            start: (part.as_ptr().addr() - whole.as_ptr().addr()) as u32,
            len: part.len() as u32,
        }
    }
}

impl Head {
    #[inline]
    pub(crate) fn get(&self, span: Span) -> &[u8] {
        &self.bytes[span.range()]
    }

    #[inline]
    pub(crate) fn text(&self, span: Span) -> &str {
        str::from_utf8(self.get(span)).expect("the parser checked this text")
    }

    #[inline]
    pub(crate) fn path(&self) -> &str {
        str::from_utf8(self.path_bytes()).expect("the parser checked this text")
    }

    #[inline]
    pub(crate) fn path_bytes(&self) -> &[u8] {
        let target = self.get(self.target);
        let end = target.iter().position(|byte| matches!(byte, b'?' | b'#'));
        match &target[..end.unwrap_or(target.len())] {
            // An absolute target may leave its path out.
            [] => b"/",
            path => path,
        }
    }

    /// The value of each field of that name.
    #[inline]
    pub(crate) fn values(&self, name: impl AsRef<str>) -> impl Iterator<Item = &[u8]> {
        let named = move |field: &&Field| {
            let name = name.as_ref().as_bytes();
            field.name.len as usize == name.len() && self.get(field.name).eq_ignore_ascii_case(name)
        };
        let fields = self.fields.iter().filter(named);
        fields.map(|field| self.get(field.value))
    }
}
