//! The body of a request or a response: bytes at hand, or a stream of them.

mod chunk;
mod file;
pub(crate) mod pipe;
#[cfg(any(feature = "multipart", feature = "tower"))]
mod send;
mod writer;

use std::future::poll_fn;
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use anser::fs::File;
use anser::{Buffer, Conn};
use futures_core::Stream;
use http::StatusCode;

pub use chunk::Chunk;
#[cfg(feature = "tower")]
pub(crate) use send::BoxError;
#[cfg(any(feature = "multipart", feature = "tower"))]
pub use send::SendBody;
pub use writer::BodyWriter;

use crate::{Error, Headers, Result};

/// The content of a request or a response.
///
/// Any kind of bytes converts into one. A streamed body is produced only as
/// fast as it is read, and is dropped when its reader goes.
#[derive(Default)]
pub struct Body(Kind);

enum Kind {
    Whole(Chunk),
    Streamed(Streamed),
    /// No content: the connection itself is handed on.
    Upgrade(Upgrade),
}

/// Takes a connection from its loop, and starts the task that serves it from then on.
pub(crate) type Upgrade = Box<dyn FnOnce(Conn)>;

struct Streamed {
    origin: Origin,
    /// Bytes still to come, if that is known.
    remaining: Option<u64>,
}

enum Origin {
    Pipe(pipe::Receiver),
    Source(Box<dyn Source>),
}

/// Something that yields the pieces of a body.
pub(crate) trait Source {
    /// The next piece, or `None` at the end and ever after.
    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Chunk>>>;

    fn take_trailers(&mut self) -> Option<Headers> {
        None
    }

    /// The part of a file that all the remaining pieces would come from.
    fn as_file(&self) -> Option<(&File, Range<u64>)> {
        None
    }
}

impl Body {
    /// No bytes.
    #[inline]
    pub fn empty() -> Self {
        Self::default()
    }

    /// A body that `write` produces. If it fails, the client sees the body cut short.
    ///
    /// ```
    /// let body = anser_http::Body::stream(async |out| {
    ///     for line in 0..1000 {
    ///         out.write(format!("{line}\n")).await;
    ///     }
    ///     Ok(())
    /// });
    /// ```
    pub fn stream(write: impl AsyncFnOnce(&mut BodyWriter) -> Result<()> + 'static) -> Self {
        Self::from_source(writer::Written::new(write))
    }

    /// A body made of a [`Stream`]'s items.
    pub fn from_stream<T, E>(stream: impl Stream<Item = Result<T, E>> + 'static) -> Self
    where
        T: Into<Chunk>,
        E: Into<Error>,
    {
        Self::from_source(Some(Box::pin(stream)))
    }

    /// Promises that a streamed body has `length` bytes. Any other number is an error.
    #[must_use]
    pub fn with_length(mut self, length: u64) -> Self {
        if let Kind::Streamed(streamed) = &mut self.0 {
            streamed.remaining = Some(length);
        }
        self
    }

    /// How many bytes are still to be read, if that is known.
    #[inline]
    pub fn length(&self) -> Option<u64> {
        match &self.0 {
            Kind::Whole(chunk) => Some(chunk.len() as u64),
            Kind::Streamed(streamed) => streamed.remaining,
            Kind::Upgrade(_) => Some(0),
        }
    }

    /// The next piece, which is never empty, or `None` at the end. Cancelling it loses nothing.
    pub async fn chunk(&mut self) -> Result<Option<Chunk>> {
        poll_fn(|cx| self.poll_chunk(cx)).await
    }

    /// All that is left, in one piece. More than `limit` bytes is a 413.
    pub async fn collect(&mut self, limit: usize) -> Result<Chunk> {
        // The pool's largest buffer.
        let limit = limit.min(1 << 30);
        if self.length().is_some_and(|length| length > limit as u64) {
            return Err(too_large(limit as u64));
        }
        if let Kind::Whole(chunk) = &mut self.0 {
            return Ok(mem::take(chunk));
        }
        // A declared length earns only so much memory before its bytes arrive.
        let mut whole = Buffer::with_capacity(self.length().unwrap_or(0).min(64 << 10) as usize);
        while let Some(chunk) = self.chunk().await? {
            if chunk.len() > limit - whole.len() {
                return Err(too_large(limit as u64));
            }
            whole.extend_from_slice(&chunk);
        }
        Ok(whole.into())
    }

    /// Takes the fields that followed the body, once it has been read to its end.
    pub fn take_trailers(&mut self) -> Option<Headers> {
        let Kind::Streamed(streamed) = &mut self.0 else {
            return None;
        };
        match &mut streamed.origin {
            Origin::Pipe(pipe) => pipe.take_trailers(),
            Origin::Source(source) => source.take_trailers(),
        }
    }

    /// A body that arrives through the sender.
    pub(crate) fn piped(length: Option<u64>) -> (pipe::Sender, Self) {
        let (sender, receiver) = pipe::pipe();
        let streamed = Streamed { origin: Origin::Pipe(receiver), remaining: length };
        (sender, Self(Kind::Streamed(streamed)))
    }

    pub(crate) fn from_source(source: impl Source + 'static) -> Self {
        Self(Kind::Streamed(Streamed { origin: Origin::Source(Box::new(source)), remaining: None }))
    }

    pub(crate) fn upgrade(start: Upgrade) -> Self {
        Self(Kind::Upgrade(start))
    }

    #[inline]
    pub(crate) fn is_streamed(&self) -> bool {
        matches!(self.0, Kind::Streamed(_))
    }

    pub(crate) fn is_upgrade(&self) -> bool {
        matches!(self.0, Kind::Upgrade(_))
    }

    pub(crate) fn into_upgrade(self) -> Option<Upgrade> {
        match self.0 {
            Kind::Upgrade(start) => Some(start),
            _ => None,
        }
    }

    /// All of the bytes, if they are at hand.
    #[inline]
    pub(crate) fn whole(&mut self) -> Option<&mut Chunk> {
        match &mut self.0 {
            Kind::Whole(chunk) => Some(chunk),
            _ => None,
        }
    }

    /// Where the rest of the bytes lie, if a connection may send them straight from a file.
    pub(crate) fn as_file(&self) -> Option<(&File, Range<u64>)> {
        let Kind::Streamed(Streamed { origin: Origin::Source(source), remaining }) = &self.0 else {
            return None;
        };
        source.as_file().filter(|(_, range)| range.end.checked_sub(range.start) == *remaining)
    }

    /// Lets go of whatever the body holds.
    #[inline]
    pub(crate) fn clear(&mut self) {
        if !matches!(&self.0, Kind::Whole(chunk) if chunk.is_static() && chunk.is_empty()) {
            *self = Self::empty();
        }
    }

    pub(crate) fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Chunk>>> {
        match &mut self.0 {
            Kind::Streamed(streamed) => streamed.poll_chunk(cx),
            Kind::Whole(chunk) if !chunk.is_empty() => Poll::Ready(Ok(Some(mem::take(chunk)))),
            Kind::Whole(_) | Kind::Upgrade(_) => Poll::Ready(Ok(None)),
        }
    }
}

impl Streamed {
    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Chunk>>> {
        let next = loop {
            let next = ready!(match &mut self.origin {
                Origin::Pipe(pipe) => pipe.poll_next(cx),
                Origin::Source(source) => source.poll_chunk(cx),
            })?;
            // On the wire, an empty piece would end the body.
            if next.as_ref().is_none_or(|chunk| !chunk.is_empty()) {
                break next;
            }
        };
        if let Some(remaining) = &mut self.remaining {
            let left = match &next {
                Some(chunk) => remaining.checked_sub(chunk.len() as u64),
                None => (*remaining == 0).then_some(0),
            };
            *remaining = left.ok_or_else(|| Error::internal("a body broke its declared length"))?;
        }
        Poll::Ready(Ok(next))
    }
}

#[cold]
pub(crate) fn too_large(limit: u64) -> Error {
    let message = format!("the body is larger than {limit} bytes");
    Error::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}

#[cold]
pub(crate) fn cut_short() -> Error {
    Error::bad_request("the body was cut short")
}

/// A stream, until it has ended.
impl<S, T, E> Source for Option<Pin<Box<S>>>
where
    S: Stream<Item = Result<T, E>>,
    T: Into<Chunk>,
    E: Into<Error>,
{
    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Chunk>>> {
        let Some(stream) = self else {
            return Poll::Ready(Ok(None));
        };
        let item = ready!(stream.as_mut().poll_next(cx));
        if item.is_none() {
            *self = None;
        }
        Poll::Ready(Ok(item.transpose().map_err(E::into)?.map(T::into)))
    }
}

impl Stream for Body {
    type Item = Result<Chunk>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.poll_chunk(cx).map(Result::transpose)
    }
}

impl<T: Into<Chunk>> From<T> for Body {
    #[inline]
    fn from(bytes: T) -> Self {
        Self(Kind::Whole(bytes.into()))
    }
}

impl Default for Kind {
    #[inline]
    fn default() -> Self {
        Self::Whole(Chunk::default())
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").field("length", &self.length()).finish_non_exhaustive()
    }
}
