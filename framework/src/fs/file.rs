//! An open file.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use anser_reactor::storage::{self, OpenFile};

use super::{Metadata, Operation, operation};
use crate::task::{checkpoint, spawn_blocking};
use crate::{Bytes, Lease};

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
    pub fn read_at(&self, offset: u64, len: usize) -> Operation<Lease> {
        operation(self.clone().read(offset, len))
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

    pub(super) async fn read(self, offset: u64, len: usize) -> io::Result<Lease> {
        if len > READ_MAX {
            return Err(io::Error::new(ErrorKind::InvalidInput, "one read takes at most 1 GiB"));
        }
        checkpoint().await?;
        if len <= ON_LOOP_MAX {
            match self.0.read_cached(offset, len) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                read => return read.map(Lease::from),
            }
        }
        Ok(self.on_pool(move |file| file.read(offset, len)).await?[..].into())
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
