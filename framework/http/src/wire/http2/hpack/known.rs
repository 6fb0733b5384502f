//! The static table (RFC 7541, appendix A).

use crate::wire::http2::fields::Role;

/// A name with its value behind it, padded so that one copy of fixed size takes both.
pub(super) struct Known {
    pub(super) text: [u8; 29],
    pub(super) name_len: u8,
    pub(super) len: u8,
    pub(super) role: Role,
}

/// The field with index 1 comes first.
pub(super) static FIELDS: [Known; 61] = [
    known(":authority", "", Role::Authority),
    known(":method", "GET", Role::Get),
    known(":method", "POST", Role::OtherMethod),
    known(":path", "/", Role::Path),
    known(":path", "/index.html", Role::Path),
    known(":scheme", "http", Role::Scheme),
    known(":scheme", "https", Role::Scheme),
    known(":status", "200", Role::Malformed),
    known(":status", "204", Role::Malformed),
    known(":status", "206", Role::Malformed),
    known(":status", "304", Role::Malformed),
    known(":status", "400", Role::Malformed),
    known(":status", "404", Role::Malformed),
    known(":status", "500", Role::Malformed),
    known("accept-charset", "", Role::Ordinary),
    known("accept-encoding", "gzip, deflate", Role::Ordinary),
    known("accept-language", "", Role::Ordinary),
    known("accept-ranges", "", Role::Ordinary),
    known("accept", "", Role::Ordinary),
    known("access-control-allow-origin", "", Role::Ordinary),
    known("age", "", Role::Ordinary),
    known("allow", "", Role::Ordinary),
    known("authorization", "", Role::Ordinary),
    known("cache-control", "", Role::Ordinary),
    known("content-disposition", "", Role::Ordinary),
    known("content-encoding", "", Role::Ordinary),
    known("content-language", "", Role::Ordinary),
    known("content-length", "", Role::ContentLength),
    known("content-location", "", Role::Ordinary),
    known("content-range", "", Role::Ordinary),
    known("content-type", "", Role::Ordinary),
    known("cookie", "", Role::Cookie),
    known("date", "", Role::Ordinary),
    known("etag", "", Role::Ordinary),
    known("expect", "", Role::Expect),
    known("expires", "", Role::Ordinary),
    known("from", "", Role::Ordinary),
    known("host", "", Role::Host),
    known("if-match", "", Role::Ordinary),
    known("if-modified-since", "", Role::Ordinary),
    known("if-none-match", "", Role::Ordinary),
    known("if-range", "", Role::Ordinary),
    known("if-unmodified-since", "", Role::Ordinary),
    known("last-modified", "", Role::Ordinary),
    known("link", "", Role::Ordinary),
    known("location", "", Role::Ordinary),
    known("max-forwards", "", Role::Ordinary),
    known("proxy-authenticate", "", Role::Ordinary),
    known("proxy-authorization", "", Role::Ordinary),
    known("range", "", Role::Ordinary),
    known("referer", "", Role::Ordinary),
    known("refresh", "", Role::Ordinary),
    known("retry-after", "", Role::Ordinary),
    known("server", "", Role::Ordinary),
    known("set-cookie", "", Role::Ordinary),
    known("strict-transport-security", "", Role::Ordinary),
    known("transfer-encoding", "", Role::Malformed),
    known("user-agent", "", Role::Ordinary),
    known("vary", "", Role::Ordinary),
    known("via", "", Role::Ordinary),
    known("www-authenticate", "", Role::Ordinary),
];

/// The first index that has `name`.
pub(super) fn index_of(name: &[u8]) -> Option<usize> {
    FIELDS.iter().position(|known| known.name() == name).map(|position| position + 1)
}

impl Known {
    #[inline]
    pub(super) fn name(&self) -> &[u8] {
        &self.text[..self.name_len.into()]
    }
}

const fn known(name: &str, value: &str, role: Role) -> Known {
    let mut text = [0; _];
    let (front, back) = text.split_at_mut(name.len());
    front.copy_from_slice(name.as_bytes());
    back.split_at_mut(value.len()).0.copy_from_slice(value.as_bytes());
    Known { text, name_len: name.len() as u8, len: (name.len() + value.len()) as u8, role }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_role_is_what_the_same_field_gets_as_a_literal() {
        for known in &FIELDS {
            let value = &known.text[known.name_len.into()..known.len.into()];
            assert_eq!(known.role, Role::of(known.name(), value));
        }
    }
}
