//! What a field of a request is, judged on its own (RFC 9113, sections 8.2 and 8.3).

use crate::syntax;

/// A field as it lies in a table, or as a literal was decoded.
#[derive(Clone, Copy)]
pub(super) struct Decoded<'a> {
    /// The name, with the value directly behind it.
    pub(super) text: &'a [u8],
    pub(super) name_len: u32,
    pub(super) role: Role,
}

impl<'a> Decoded<'a> {
    #[inline]
    pub(super) fn name(self) -> &'a [u8] {
        &self.text[..self.name_len as usize]
    }

    #[inline]
    pub(super) fn value(self) -> &'a [u8] {
        &self.text[self.name_len as usize..]
    }
}

/// The verdict on a field. The tables keep it, so an indexed field is never judged again.
#[derive(Clone, Copy, Debug, PartialEq)]
// Padding in `Decoded` would be copied piecemeal, for each field.
#[repr(u32)]
pub(super) enum Role {
    // The pseudo-fields come first, as `is_pseudo` counts on.
    Get,
    OtherMethod,
    Scheme,
    Path,
    Authority,
    Ordinary,
    Host,
    Cookie,
    ContentLength,
    Expect,
    Malformed,
}

impl Role {
    pub(super) fn of(name: &[u8], value: &[u8]) -> Self {
        let (role, is_valid) = match name {
            b":path" => (Self::Path, is_target(value)),
            b":method" if value == b"GET" => (Self::Get, true),
            b":method" => (Self::OtherMethod, syntax::is_token(value)),
            b":scheme" => (Self::Scheme, syntax::is_token(value)),
            b":authority" => (Self::Authority, syntax::HOST.contains_all(value)),
            b"host" => (Self::Host, syntax::HOST.contains_all(value)),
            b"cookie" => (Self::Cookie, is_value(value)),
            b"content-length" => (Self::ContentLength, true),
            b"expect" => (Self::Expect, is_value(value)),
            b"te" => (Self::Ordinary, value.eq_ignore_ascii_case(b"trailers")),
            _ => (Self::Ordinary, is_name(name) && is_value(value)),
        };
        if is_valid { role } else { Self::Malformed }
    }

    #[inline]
    pub(super) fn is_pseudo(self) -> bool {
        (self as u8) < Self::Ordinary as u8
    }
}

/// Whether the field is about one hop of HTTP/1, which no HTTP/2 message may be.
pub(super) fn is_about_connection(name: &[u8]) -> bool {
    matches!(
        name,
        b"connection"
            | b"keep-alive"
            | b"proxy-connection"
            | b"te"
            | b"transfer-encoding"
            | b"upgrade"
    )
}

fn is_name(name: &[u8]) -> bool {
    syntax::is_token(name)
        && all(name, |byte| !byte.is_ascii_uppercase())
        && !is_about_connection(name)
}

fn is_value(value: &[u8]) -> bool {
    all(value, syntax::is_value_byte) && value.trim_ascii().len() == value.len()
}

fn is_target(target: &[u8]) -> bool {
    let is_visible = |byte| byte > b' ' && byte != 0x7f;
    matches!(target, [b'/', ..] | b"*")
        && (all(target, |byte| byte.is_ascii_graphic())
            || all(target, is_visible) && str::from_utf8(target).is_ok())
}

/// Without an early exit, this compiles to wide instructions.
#[inline]
fn all(bytes: &[u8], holds: impl Fn(u8) -> bool) -> bool {
    bytes.iter().fold(true, |all, &byte| all & holds(byte))
}
