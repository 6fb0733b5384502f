//! A body for libraries that insist on `Send`.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use futures_core::Stream;
use http::{HeaderMap, HeaderName};

use crate::{Body, Error, Headers};

pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A request's body that any thread may read.
///
/// A task on the connection's core fetches each piece when it is asked for, so
/// a slow reader slows the client.
pub struct SendBody {
    /// A body that was at hand, which needs no task.
    whole: Bytes,
    relay: Option<Relay>,
    pub(crate) remaining: Option<u64>,
    pub(crate) trailers: Option<HeaderMap>,
}

enum Piece {
    Data(Bytes),
    /// The body's end, and its trailers.
    End(Option<HeaderMap>),
}

/// One end of a hand-over. Dropping it tells the other.
struct Relay(Arc<Mutex<Handover>>);

#[derive(Default)]
struct Handover {
    piece: Option<Result<Piece, Error>>,
    /// Set while the reader waits for a piece.
    reader: Option<Waker>,
    fetcher: Option<Waker>,
    severed: bool,
}

impl SendBody {
    pub(crate) fn new(mut body: Body) -> Self {
        let remaining = body.length();
        let (whole, relay) = match body.whole() {
            Some(chunk) => (std::mem::take(chunk).into(), None),
            None => {
                let shared = Arc::default();
                anser::task::spawn(Relay(Arc::clone(&shared)).fetch(body));
                (Bytes::new(), Some(Relay(shared)))
            }
        };
        Self { whole, relay, remaining, trailers: None }
    }
}

impl Stream for SendBody {
    type Item = Result<Bytes, BoxError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let piece = match &self.relay {
            Some(relay) => ready!(relay.poll_piece(cx))?,
            None if self.whole.is_empty() => return Poll::Ready(None),
            None => Piece::Data(std::mem::take(&mut self.whole)),
        };
        Poll::Ready(match piece {
            Piece::Data(data) => {
                self.remaining = self.remaining.map(|remaining| remaining - data.len() as u64);
                Some(Ok(data))
            }
            Piece::End(trailers) => {
                (self.relay, self.trailers) = (None, trailers);
                None
            }
        })
    }
}

impl Relay {
    fn poll_piece(&self, cx: &Context<'_>) -> Poll<Result<Piece, Error>> {
        let mut handover = self.lock();
        if let Some(piece) = handover.piece.take() {
            return Poll::Ready(piece);
        }
        if handover.severed {
            return Poll::Ready(Err(super::cut_short()));
        }
        handover.reader = Some(cx.waker().clone());
        handover.fetcher.take().into_iter().for_each(Waker::wake);
        Poll::Pending
    }

    /// Answers the reader until it is dropped.
    async fn fetch(self, mut body: Body) {
        poll_fn(|cx| {
            let mut handover = self.lock();
            handover.fetcher = Some(cx.waker().clone());
            if handover.severed {
                return Poll::Ready(());
            }
            if handover.reader.is_some() {
                let next = ready!(body.poll_chunk(cx));
                handover.piece = Some(next.and_then(|next| match next {
                    Some(chunk) => Ok(Piece::Data(chunk.into())),
                    None => body.take_trailers().map(to_map).transpose().map(Piece::End),
                }));
                handover.reader.take().into_iter().for_each(Waker::wake);
            }
            Poll::Pending
        })
        .await;
    }

    fn lock(&self) -> MutexGuard<'_, Handover> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        let mut handover = self.lock();
        handover.severed = true;
        let waiting = [handover.reader.take(), handover.fetcher.take()];
        waiting.into_iter().flatten().for_each(Waker::wake);
    }
}

fn to_map(fields: Headers) -> Result<HeaderMap, Error> {
    let mut map = HeaderMap::new();
    for (name, value) in fields.iter() {
        map.try_append(HeaderName::try_from(name)?, value.try_into()?)?;
    }
    Ok(map)
}
