//! Our requests, responses and bodies to and from those of the `http` crates.

use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use futures_core::Stream;
use http::header::CONTENT_LENGTH;
use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use http_body::{Frame, SizeHint};

use crate::body::{BoxError, SendBody, Source};
use crate::request::Span;
use crate::{Body, Chunk, Error, Headers, Request, Response, Result, syntax};

pub(super) fn request<B>(request: &Request, body: B) -> Result<http::Request<B>> {
    let head = &request.head;
    // One copy of the head, which the target and every value then share.
    let bytes = Bytes::copy_from_slice(&head.bytes);
    let share = |span: Span| bytes.slice(span.range());
    let mut converted = http::Request::new(body);
    *converted.method_mut() = head.method.clone();
    *converted.version_mut() = head.version;
    *converted.uri_mut() = match head.get(head.target) {
        [] | [b'?', ..] => format!("/{}", head.text(head.target)).parse(),
        _ => Uri::from_maybe_shared(share(head.target)),
    }
    .map_err(invalid)?;
    let headers = converted.headers_mut();
    headers.try_reserve(head.fields.len()).map_err(invalid)?;
    for field in &head.fields {
        let name = HeaderName::from_bytes(head.get(field.name)).map_err(invalid)?;
        let value = HeaderValue::from_maybe_shared(share(field.value)).map_err(invalid)?;
        headers.append(name, value);
    }
    Ok(converted)
}

fn invalid(error: impl std::fmt::Display) -> Error {
    Error::bad_request(error.to_string())
}

pub(super) fn response<B>(response: http::Response<B>) -> Response
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + 'static,
{
    let (parts, body) = response.into_parts();
    let declared = parts.headers.get(CONTENT_LENGTH);
    let declared = declared.and_then(|length| syntax::decimal(length.as_bytes()));
    let length = declared.or(body.size_hint().exact());
    let mut foreign = Foreign { body: Box::pin(body), first: None, trailers: None };
    // Most bodies are one piece that is at hand, and those need no task to send them.
    let body = match foreign.poll_chunk(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Ok(whole))
            if foreign.body.is_end_stream()
                && foreign.trailers.is_none()
                && length == Some(whole.as_ref().map_or(0, |chunk| chunk.len() as u64)) =>
        {
            whole.unwrap_or_default().into()
        }
        first => {
            if let Poll::Ready(first) = first {
                foreign.first = Some(first);
            }
            let body = Body::from_source(foreign);
            match length {
                Some(length) => body.with_length(length),
                None => body,
            }
        }
    };
    Response { status: parts.status, headers: headers(&parts.headers), body }
}

pub(super) fn headers(map: &HeaderMap) -> Headers {
    let mut headers = Headers::new();
    for (name, value) in map {
        headers.append(name, value);
    }
    headers
}

struct Foreign<B> {
    body: Pin<Box<B>>,
    first: Option<Result<Option<Chunk>>>,
    trailers: Option<Headers>,
}

impl<B: http_body::Body<Data = Bytes, Error: Into<BoxError>>> Source for Foreign<B> {
    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Chunk>>> {
        if let Some(first) = self.first.take() {
            return Poll::Ready(first);
        }
        let frame = ready!(self.body.as_mut().poll_frame(cx)).transpose();
        let frame = frame.map_err(|error| Error::from_boxed(error.into()))?;
        Poll::Ready(Ok(frame.and_then(|frame| {
            self.trailers = frame.trailers_ref().map(headers);
            frame.into_data().ok().map(Chunk::from)
        })))
    }

    fn take_trailers(&mut self) -> Option<Headers> {
        self.trailers.take()
    }
}

impl http_body::Body for SendBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        Poll::Ready(match ready!(self.as_mut().poll_next(cx)) {
            Some(data) => Some(data.map(Frame::data)),
            None => self.trailers.take().map(|trailers| Ok(Frame::trailers(trailers))),
        })
    }

    fn size_hint(&self) -> SizeHint {
        self.remaining.map(SizeHint::with_exact).unwrap_or_default()
    }
}
