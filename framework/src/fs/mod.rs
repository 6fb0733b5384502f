//! Files, without stalling the loop.
//!
//! What the kernel has in memory is opened and read on the loop. All that would wait for a disk
//! goes to the [blocking pool](crate::task::spawn_blocking).
//!
//! ```no_run
//! use anser::{Conn, fs};
//!
//! async fn download(conn: Conn) -> std::io::Result<()> {
//!     let file = fs::open("report.pdf").await?;
//!     file.send(conn, 0..file.metadata()?.len).await
//! }
//! ```

mod file;
mod open;
mod send;

use std::io;
use std::path::Path;
use std::pin::Pin;

use anser_reactor::storage::OFlags;
pub use anser_reactor::storage::{FileKind, Metadata};

pub use self::file::{File, Read};
pub use self::open::{Dir, Options};
use crate::{Bytes, Polled};

/// The most that [`read`] takes in one piece.
const PIECE_SIZE_MAX: u64 = 1 << 20;

/// An operation on a file. It borrows nothing, and frames and futures alike can await it.
pub type Operation<T> = Polled<Pin<Box<dyn Future<Output = io::Result<T>> + Send>>>;

fn operation<T>(work: impl Future<Output = io::Result<T>> + Send + 'static) -> Operation<T> {
    Polled(Box::pin(work))
}

/// Opens a file for reading.
pub fn open(path: impl AsRef<Path>) -> Operation<File> {
    Options::read().open(path)
}

/// Opens a file for reading and writing, and creates or empties it.
pub fn create(path: impl AsRef<Path>) -> Operation<File> {
    Options::read_write().create().truncate().open(path)
}

/// Looks a file up, following symbolic links. The file itself need not be readable.
pub fn metadata(path: impl AsRef<Path>) -> Operation<Metadata> {
    let opening = Options::with(OFlags::PATH).open(path);
    operation(async { opening.await?.metadata() })
}

/// Reads a whole file.
pub fn read(path: impl AsRef<Path>) -> Operation<Vec<u8>> {
    let opening = open(path);
    operation(async {
        let file = opening.await?;
        // The size is only a hint: a file may grow, and those in /proc claim to be empty.
        let size = (file.metadata()?.len + 1).clamp(4096, PIECE_SIZE_MAX) as usize;
        let mut bytes = Vec::new();
        loop {
            let piece = file.read_at(bytes.len() as u64, size).await?;
            bytes.try_reserve(piece.len())?;
            bytes.extend_from_slice(&piece);
            if piece.len() < size {
                return Ok(bytes);
            }
        }
    })
}

/// Makes `bytes` the contents of a file, which is created if need be.
pub fn write(path: impl AsRef<Path>, bytes: impl Into<Bytes>) -> Operation<()> {
    let (opening, bytes) = (Options::write().create().truncate().open(path), bytes.into());
    operation(async { opening.await?.write_at(0, bytes).await })
}
