//! From a field block to a request's head, or to its trailers (RFC 9113, section 8).

use anser::Buffer;
use http::{Method, StatusCode, Version};

use super::fields::{Decoded, Role};
use super::frame::PAYLOAD_SIZE_MAX;
use super::{Decoder, ErrorCode};
use crate::request::{Field, Head, Span};
use crate::{Error, Headers, Limits, syntax};

/// What a head asks of its stream.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Terms {
    pub(crate) length: Option<u64>,
    pub(crate) expects_continue: bool,
}

/// Why a block that decoded well is not served. Only its own stream suffers.
#[derive(Debug)]
pub(crate) enum Refusal {
    Malformed,
    Answer(Error),
}

/// A block is refused politely up to this size, on the wire or decoded. Past it the
/// connection ends, since a block that is not decoded leaves the table unusable.
#[inline]
pub(crate) fn block_size_max(limits: &Limits) -> usize {
    limits.head_max.clamp(PAYLOAD_SIZE_MAX, 1 << 28) * 4
}

/// Decodes `block` into `head`. The outer error is the connection's.
///
/// Handlers see what HTTP/1.1 would have brought: one `cookie` field, and a `host`.
#[inline(always)]
pub(crate) fn read_head(
    decoder: &mut Decoder,
    block: &[u8],
    limits: &Limits,
    head: &mut Head,
) -> Result<Result<Terms, Refusal>, ErrorCode> {
    let mut text = Buffer::with_capacity(1024);
    text.extend_from_slice(b"host");
    head.fields.clear();
    let (mut seen, mut rare) = (Seen::default(), Rare::default());
    let size = decoder.decode(
        block,
        block_size_max(limits),
        #[inline(always)]
        |field| match field.role {
            Role::Get => {
                seen.note(Role::Get);
                head.method = Method::GET;
            }
            Role::Scheme => seen.note(Role::Scheme),
            Role::Path => {
                seen.note(Role::Path);
                head.target = keep(field, &mut text).value;
            }
            Role::Authority => {
                seen.note(Role::Authority);
                head.authority = keep(field, &mut text).value;
                head.fields.push(Field { name: Span::between(0, 4), value: head.authority });
            }
            Role::Ordinary => {
                seen.note(Role::Ordinary);
                head.fields.push(keep(field, &mut text));
            }
            role => {
                seen.note(role);
                rare.add(Decoded { role, ..field }, seen, &mut text, head);
            }
        },
    )?;
    if !rare.cookies.is_empty() {
        rare.join_cookies(&mut text, head);
    }
    if !seen.has(Role::Authority) && !seen.has(Role::Host) {
        head.authority = Span::default();
    }
    (head.bytes, head.version) = (text.freeze(), Version::HTTP_2);
    Ok(judge(seen, &rare, size, limits, head).map(|()| rare.terms))
}

/// Decodes the block that ends a body.
pub(crate) fn read_trailers(
    decoder: &mut Decoder,
    block: &[u8],
    limits: &Limits,
) -> Result<Result<Headers, Refusal>, ErrorCode> {
    let (mut trailers, mut count, mut is_malformed) = (Headers::new(), 0, false);
    let size = decoder.decode(block, block_size_max(limits), |field| {
        is_malformed |= field.role.is_pseudo() || field.role == Role::Malformed;
        trailers.append_bytes(field.name(), field.value());
        count += 1;
    })?;
    let checked =
        if is_malformed { Err(Refusal::Malformed) } else { check_size(size, count, limits) };
    Ok(checked.map(|()| trailers))
}

/// Copies a field into a head's text.
#[inline(always)]
fn keep(field: Decoded<'_>, text: &mut Buffer) -> Field {
    let (start, middle) = (text.len(), text.len() + field.name_len as usize);
    text.extend_from_slice(field.text);
    Field { name: Span::between(start, middle), value: Span::between(middle, text.len()) }
}

/// The roles that have come so far, a bit for each.
#[derive(Clone, Copy, Default)]
struct Seen {
    roles: u32,
    /// Those of them after which came one that must not.
    violations: u32,
}

impl Seen {
    const METHOD: u32 = bit(Role::Get) | bit(Role::OtherMethod);
    const PSEUDO: u32 = bit(Role::Ordinary) - 1;

    #[inline(always)]
    fn note(&mut self, role: Role) {
        let barring = match role {
            Role::Get | Role::OtherMethod => Self::METHOD | !Self::PSEUDO,
            Role::Scheme | Role::Path | Role::Authority => bit(role) | !Self::PSEUDO,
            Role::Host => bit(role),
            _ => 0,
        };
        self.violations |= self.roles & barring;
        self.roles |= bit(role);
    }

    #[inline]
    fn has(self, role: Role) -> bool {
        self.roles & bit(role) != 0
    }
}

const fn bit(role: Role) -> u32 {
    1 << role as u32
}

/// What the less usual fields have said.
#[derive(Default)]
struct Rare {
    terms: Terms,
    /// Each crumb of the cookie, behind a separator.
    cookies: Buffer,
    is_malformed: bool,
    expects_other: bool,
}

impl Rare {
    #[inline(never)]
    fn add(&mut self, field: Decoded<'_>, seen: Seen, text: &mut Buffer, head: &mut Head) {
        let value = field.value();
        match field.role {
            Role::OtherMethod => {
                head.method = Method::from_bytes(value).unwrap_or_default();
                return;
            }
            Role::Cookie => {
                self.cookies.extend_from_slice(b"; ");
                return self.cookies.extend_from_slice(value);
            }
            Role::Host if seen.has(Role::Authority) => {
                self.is_malformed |= !value.eq_ignore_ascii_case(&text[head.authority.range()]);
                return;
            }
            Role::ContentLength => {
                let length = syntax::decimal(value);
                let earlier = std::mem::replace(&mut self.terms.length, length);
                self.is_malformed |= length.is_none() || earlier.is_some() && earlier != length;
            }
            Role::Expect => {
                for expectation in syntax::list(value) {
                    let known = expectation.eq_ignore_ascii_case(b"100-continue");
                    self.terms.expects_continue |= known;
                    self.expects_other |= !known;
                }
            }
            _ => {}
        }
        let kept = keep(field, text);
        head.fields.push(kept);
        if field.role == Role::Host {
            head.authority = kept.value;
        }
    }

    fn join_cookies(&self, text: &mut Buffer, head: &mut Head) {
        let start = text.len();
        text.extend_from_slice(b"cookie");
        let name = Span::between(start, text.len());
        text.extend_from_slice(&self.cookies[2..]);
        head.fields.push(Field { name, value: Span::between(name.range().end, text.len()) });
    }
}

#[inline]
fn judge(
    seen: Seen,
    rare: &Rare,
    size: usize,
    limits: &Limits,
    head: &Head,
) -> Result<(), Refusal> {
    let answer = |status| Err(Refusal::Answer(Error::from_status(status)));
    if seen.violations != 0 || seen.has(Role::Malformed) || rare.is_malformed {
        return Err(Refusal::Malformed);
    }
    if seen.has(Role::OtherMethod) && head.method == Method::CONNECT {
        let is_sound = seen.roles & Seen::PSEUDO == bit(Role::OtherMethod) | bit(Role::Authority);
        return if is_sound {
            answer(StatusCode::NOT_IMPLEMENTED)
        } else {
            Err(Refusal::Malformed)
        };
    }
    let is_whole = seen.roles & Seen::METHOD != 0 && seen.has(Role::Scheme) && seen.has(Role::Path);
    if !is_whole || head.get(head.target) == b"*" && head.method != Method::OPTIONS {
        return Err(Refusal::Malformed);
    }
    check_size(size, head.fields.len(), limits)?;
    if rare.expects_other { answer(StatusCode::EXPECTATION_FAILED) } else { Ok(()) }
}

#[inline]
fn check_size(size: usize, count: usize, limits: &Limits) -> Result<(), Refusal> {
    if size <= limits.head_max && count <= limits.fields_max {
        return Ok(());
    }
    Err(too_large(limits))
}

#[cold]
fn too_large(limits: &Limits) -> Refusal {
    let Limits { head_max, fields_max, .. } = limits;
    let message = format!("the fields take more than {head_max} bytes or {fields_max} lines");
    Refusal::Answer(Error::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, message))
}
