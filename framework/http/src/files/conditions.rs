//! Validators, preconditions and ranges (RFC 9110, sections 13 and 14).

use std::io::Write;
use std::ops::Range;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anser::fs::Metadata;
use anser::{Buffer, time};
use http::Method;
use http_range_header::{RangeUnsatisfiableError, parse_range_header};

use crate::wire::date;
use crate::{Headers, Request, syntax};

/// What tells one version of a file from another.
pub(super) struct Validators {
    tag: Buffer,
    /// Since the epoch, in whole seconds.
    modified: Duration,
}

/// What a request's conditions and range leave to be sent.
pub(super) enum Selection {
    Whole,
    Part(Range<u64>),
    NotModified,
    Failed,
    OutOfRange,
}

impl Validators {
    pub(super) fn of(metadata: &Metadata) -> Self {
        let modified = metadata.modified.duration_since(UNIX_EPOCH).unwrap_or_default();
        let mut tag = Buffer::new();
        _ = write!(tag, "\"{:x}-{:x}\"", modified.as_nanos() as u64, metadata.len);
        // No date may lie ahead of the response's own.
        let modified = Duration::from_secs(modified.min(time::unix_time()).as_secs());
        Self { tag, modified }
    }

    pub(super) fn describe(&self, headers: &mut Headers) {
        headers.append("etag", &self.tag);
        headers.append("last-modified", date::format(self.modified));
        headers.append("accept-ranges", "bytes");
    }

    /// Follows the order of section 13.2.2.
    pub(super) fn select(&self, request: &Request, size: u64) -> Selection {
        let modified = UNIX_EPOCH + self.modified;
        let unchanged = self.is_listed(request, "if-match", |tag| tag);
        let unchanged =
            unchanged.or_else(|| Some(modified <= date(request, "if-unmodified-since")?));
        if unchanged == Some(false) {
            return Selection::Failed;
        }
        let cached =
            self.is_listed(request, "if-none-match", |tag| tag.strip_prefix(b"W/").unwrap_or(tag));
        if cached.or_else(|| Some(modified <= date(request, "if-modified-since")?)) == Some(true) {
            return Selection::NotModified;
        }

        let Some(range) = request.header("range") else {
            return Selection::Whole;
        };
        let same =
            |version: &str| self.tag == version || date(request, "if-range") == Some(modified);
        if request.method() != Method::GET || !request.header("if-range").is_none_or(same) {
            return Selection::Whole;
        }
        let ranges = parse_range_header(range).and_then(|ranges| ranges.validate(size));
        match ranges.as_deref() {
            Ok([range]) => Selection::Part(*range.start()..range.end() + 1),
            Err(RangeUnsatisfiableError::Unsatisfiable) => Selection::OutOfRange,
            // A server may ignore a range, and so we do with several or a malformed one.
            _ => Selection::Whole,
        }
    }

    /// Whether our tag is among those of the field, or `None` if there is no such field.
    fn is_listed(&self, request: &Request, name: &str, bare: fn(&[u8]) -> &[u8]) -> Option<bool> {
        let mut values = request.head.values(name).peekable();
        values.peek()?;
        let mut tags = values.flat_map(syntax::list);
        Some(tags.any(|tag| tag == b"*" || self.tag == bare(tag)))
    }
}

fn date(request: &Request, name: &str) -> Option<SystemTime> {
    httpdate::parse_http_date(request.header(name)?).ok()
}
