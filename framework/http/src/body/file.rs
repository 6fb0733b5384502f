//! Bodies that are part of a file.

use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use anser::fs::File;
use anser::{Lease, PooledFuture};

use super::Source;
use crate::{Body, Chunk, Result};

const PIECE_SIZE: u64 = 64 << 10;

impl Body {
    /// That range of `file`. Where it can, the kernel sends it without a copy.
    ///
    /// If the file ends early, the client sees the body cut short.
    pub fn file(file: File, range: Range<u64>) -> Self {
        let length = range.end.saturating_sub(range.start);
        Self::from_source(FileRange { file, range, read: None }).with_length(length)
    }
}

struct FileRange {
    file: File,
    /// What has yet to be yielded.
    range: Range<u64>,
    read: Option<PooledFuture<'static, std::io::Result<Lease>>>,
}

impl Source for FileRange {
    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Chunk>>> {
        if self.range.is_empty() {
            return Poll::Ready(Ok(None));
        }
        let read = self.read.get_or_insert_with(|| {
            let size = PIECE_SIZE.min(self.range.end - self.range.start) as usize;
            PooledFuture::new(self.file.read_at(self.range.start, size).into_future())
        });
        let piece = ready!(Pin::new(read).poll(cx));
        self.read = None;
        let piece = piece?;
        self.range.start += piece.len() as u64;
        Poll::Ready(Ok((!piece.is_empty()).then(|| piece.into())))
    }

    fn as_file(&self) -> Option<(&File, Range<u64>)> {
        Some((&self.file, self.range.clone()))
    }
}
