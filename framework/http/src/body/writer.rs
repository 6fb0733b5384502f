//! Bodies that an async function writes.

use std::future::poll_fn;
use std::task::{Context, Poll};

use anser::PooledFuture;
use std::pin::Pin;

use super::Source;
use super::pipe::{Receiver, Sender, pipe};
use crate::{Chunk, Headers, Result};

/// Where the function given to [`Body::stream`](crate::Body::stream) puts its bytes.
///
/// Each call waits while the client is behind. Small pieces that are written
/// with no wait between them leave together.
pub struct BodyWriter(Sender);

impl BodyWriter {
    /// Sends a copy of `bytes`.
    pub async fn write(&mut self, bytes: impl AsRef<[u8]>) {
        for piece in bytes.as_ref().chunks(32 << 10) {
            self.0.push_copy(piece);
            poll_fn(|cx| self.0.poll_room(cx)).await;
        }
    }

    /// Sends `chunk`, without a copy unless it is small.
    pub async fn send(&mut self, chunk: impl Into<Chunk>) {
        self.0.push(chunk.into());
        poll_fn(|cx| self.0.poll_room(cx)).await;
    }

    /// Sets the fields that follow the body, where the protocol can carry them.
    pub fn set_trailers(&mut self, trailers: Headers) {
        self.0.set_trailers(trailers);
    }
}

/// Runs the writing function whenever its reader finds the pipe empty.
pub(super) struct Written {
    function: Option<PooledFuture<'static, ()>>,
    pipe: Receiver,
}

impl Written {
    pub(super) fn new(write: impl AsyncFnOnce(&mut BodyWriter) -> Result<()> + 'static) -> Self {
        let (sender, pipe) = pipe();
        let function = Some(PooledFuture::new(async move {
            let mut writer = BodyWriter(sender);
            let ending = write(&mut writer).await;
            writer.0.finish(ending);
        }));
        Self { function, pipe }
    }
}

impl Source for Written {
    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Chunk>>> {
        if let next @ Poll::Ready(_) = self.pipe.try_next() {
            return next;
        }
        if let Some(function) = &mut self.function
            && Pin::new(function).poll(cx).is_ready()
        {
            self.function = None;
        }
        self.pipe.try_next()
    }

    fn take_trailers(&mut self) -> Option<Headers> {
        self.pipe.take_trailers()
    }
}
