//! An open file.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use anser_reactor::storage::{self, OpenFile};

use super::{Metadata, Operation, operation};
use crate::task::{Gate, Job, spawn_blocking};
use crate::{Bytes, Lease, Polled};

/// A longer read goes to the pool even if it is cached, since the copy would hold up the loop.
const ON_LOOP_MAX: usize = 1 << 20;
const READ_MAX: usize = 1 << 30;

/// An open file. Clones share it, on any thread.
///
/// It has no position, and its operations borrow nothing. It closes once its clones are
/// dropped and their operations have ended.
#[derive(Clone, Debug)]
pub struct File(pub(super) Arc<dyn OpenFile>);

impl File {
    /// Its kind, size and time of change. This never waits.
    pub fn metadata(&self) -> io::Result<Metadata> {
        self.0.metadata()
    }

    /// Reads `len` bytes, and fewer only at the end of the file. `len` is at most 1 GiB.
    pub fn read_at(&self, offset: u64, len: usize) -> Polled<Read> {
        Polled(Read { file: self.clone(), offset, len, gate: Gate::default(), job: None })
    }

    /// Writes all of `bytes`. A write that is given up goes on, and a drain waits for it.
    pub fn write_at(&self, offset: u64, bytes: impl Into<Bytes>) -> Operation<()> {
        let bytes = bytes.into();
        operation(self.clone().on_pool(move |file| file.write(offset, &bytes)))
    }

    /// Waits until the writes that have ended, and all metadata, are on the disk.
    pub fn sync_all(&self) -> Operation<()> {
        operation(self.clone().on_pool(|file| file.sync(false)))
    }

    /// Like [`sync_all`](Self::sync_all), with only the metadata that reading needs.
    pub fn sync_data(&self) -> Operation<()> {
        operation(self.clone().on_pool(|file| file.sync(true)))
    }

    async fn on_pool<T: Send + 'static>(
        self,
        call: impl FnOnce(&dyn OpenFile) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        spawn_blocking(move || call(&*self.0)).await?
    }
}

impl From<std::fs::File> for File {
    fn from(file: std::fs::File) -> Self {
        Self(storage::adopt(file))
    }
}

/// The future behind [`File::read_at`]. A cached read allocates nothing.
#[derive(Debug)]
pub struct Read {
    file: File,
    offset: u64,
    len: usize,
    gate: Gate,
    job: Option<Job<io::Result<Vec<u8>>>>,
}

impl Future for Read {
    type Output = io::Result<Lease>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let &mut Self { ref file, offset, len, ref mut gate, ref mut job } = self.get_mut();
        let job = match job {
            Some(job) => job,
            None => match ready!(gate.poll(cx, |_| Poll::Ready(read_here(file, offset, len)))) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    let file = file.clone();
                    job.insert(spawn_blocking(move || file.0.read(offset, len)).0)
                }
                read => return Poll::Ready(read),
            },
        };
        Pin::new(job).poll(cx).map(|read| Ok(read??[..].into()))
    }
}

/// Fails with `WouldBlock` if the read is for the pool.
fn read_here(file: &File, offset: u64, len: usize) -> io::Result<Lease> {
    match len {
        ..=ON_LOOP_MAX => file.0.read_cached(offset, len).map(Lease::from),
        _ if len <= READ_MAX => Err(ErrorKind::WouldBlock.into()),
        _ => Err(io::Error::new(ErrorKind::InvalidInput, "one read takes at most 1 GiB")),
    }
}
