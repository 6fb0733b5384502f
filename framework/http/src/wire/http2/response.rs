//! A response's head and trailers as field blocks.

use anser::Buffer;
use http::StatusCode;

use super::fields::is_about_connection;
use super::frame::write_block;
use super::{Encoder, StreamId};
use crate::{Headers, Response};

#[inline(always)]
pub(crate) fn write_head(
    out: &mut Buffer,
    encoder: &mut Encoder,
    stream: StreamId,
    response: &Response,
    ends_stream: bool,
) {
    write_block(
        out,
        stream,
        ends_stream,
        #[inline(always)]
        |out| {
            encoder.start(out);
            Encoder::status(out, response.status);
            if !response.headers.notes().has_date {
                encoder.date(out);
            }
            write_fields(out, encoder, &response.headers);
            if let Some(length) = response.body.length().filter(|_| response.may_have_content()) {
                encoder.content_length(out, length);
            }
        },
    );
}

pub(crate) fn write_continue(out: &mut Buffer, encoder: &mut Encoder, stream: StreamId) {
    write_block(out, stream, false, |out| {
        encoder.start(out);
        Encoder::status(out, StatusCode::CONTINUE);
    });
}

pub(crate) fn write_trailers(
    out: &mut Buffer,
    encoder: &mut Encoder,
    stream: StreamId,
    trailers: &Headers,
) {
    write_block(out, stream, true, |out| {
        encoder.start(out);
        write_fields(out, encoder, trailers);
    });
}

#[inline(always)]
fn write_fields(out: &mut Buffer, encoder: &mut Encoder, headers: &Headers) {
    let (content_type, lines) = headers.stored();
    if let Some(content_type) = content_type {
        encoder.content_type(out, content_type);
    }
    if !lines.is_empty() {
        write_lines(out, encoder, headers.iter().skip(content_type.iter().len()));
    }
}

#[inline(never)]
fn write_lines<'a>(
    out: &mut Buffer,
    encoder: &mut Encoder,
    fields: impl Iterator<Item = (&'a str, &'a [u8])>,
) {
    for (name, value) in fields.filter(|field| !is_about_connection(field.0.as_bytes())) {
        encoder.field(out, name.as_bytes(), value);
    }
}
