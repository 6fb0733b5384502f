//! The static table (RFC 7541, appendix A).

use crate::wire::http2::fields::{Decoded, Role};

macro_rules! known {
    ($name:literal, $value:literal, $role:ident) => {
        Decoded {
            text: concat!($name, $value).as_bytes(),
            name_len: $name.len() as u32,
            role: Role::$role,
        }
    };
}

/// The field with index 1 comes first.
pub(super) static FIELDS: [Decoded<'static>; 61] = [
    known!(":authority", "", Authority),
    known!(":method", "GET", Get),
    known!(":method", "POST", OtherMethod),
    known!(":path", "/", Path),
    known!(":path", "/index.html", Path),
    known!(":scheme", "http", Scheme),
    known!(":scheme", "https", Scheme),
    known!(":status", "200", Malformed),
    known!(":status", "204", Malformed),
    known!(":status", "206", Malformed),
    known!(":status", "304", Malformed),
    known!(":status", "400", Malformed),
    known!(":status", "404", Malformed),
    known!(":status", "500", Malformed),
    known!("accept-charset", "", Ordinary),
    known!("accept-encoding", "gzip, deflate", Ordinary),
    known!("accept-language", "", Ordinary),
    known!("accept-ranges", "", Ordinary),
    known!("accept", "", Ordinary),
    known!("access-control-allow-origin", "", Ordinary),
    known!("age", "", Ordinary),
    known!("allow", "", Ordinary),
    known!("authorization", "", Ordinary),
    known!("cache-control", "", Ordinary),
    known!("content-disposition", "", Ordinary),
    known!("content-encoding", "", Ordinary),
    known!("content-language", "", Ordinary),
    known!("content-length", "", ContentLength),
    known!("content-location", "", Ordinary),
    known!("content-range", "", Ordinary),
    known!("content-type", "", Ordinary),
    known!("cookie", "", Cookie),
    known!("date", "", Ordinary),
    known!("etag", "", Ordinary),
    known!("expect", "", Expect),
    known!("expires", "", Ordinary),
    known!("from", "", Ordinary),
    known!("host", "", Host),
    known!("if-match", "", Ordinary),
    known!("if-modified-since", "", Ordinary),
    known!("if-none-match", "", Ordinary),
    known!("if-range", "", Ordinary),
    known!("if-unmodified-since", "", Ordinary),
    known!("last-modified", "", Ordinary),
    known!("link", "", Ordinary),
    known!("location", "", Ordinary),
    known!("max-forwards", "", Ordinary),
    known!("proxy-authenticate", "", Ordinary),
    known!("proxy-authorization", "", Ordinary),
    known!("range", "", Ordinary),
    known!("referer", "", Ordinary),
    known!("refresh", "", Ordinary),
    known!("retry-after", "", Ordinary),
    known!("server", "", Ordinary),
    known!("set-cookie", "", Ordinary),
    known!("strict-transport-security", "", Ordinary),
    known!("transfer-encoding", "", Malformed),
    known!("user-agent", "", Ordinary),
    known!("vary", "", Ordinary),
    known!("via", "", Ordinary),
    known!("www-authenticate", "", Ordinary),
];

/// The first index that has `name`.
pub(super) fn index_of(name: &[u8]) -> Option<usize> {
    FIELDS.iter().position(|known| known.name() == name).map(|position| position + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_role_is_what_the_same_field_gets_as_a_literal() {
        for known in &FIELDS {
            assert_eq!(known.role, Role::of(known.name(), known.value()));
        }
    }
}
