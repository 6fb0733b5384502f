//! The seam between `anser::fs` and a file system, which is the kernel's or the simulator's.
//!
//! A call that could wait for a disk either refuses with `WouldBlock` or says that it waits.
//! The caller decides on which thread to make it.

use std::fmt::Debug;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use anser_pool::Buffer;
pub use rustix::fs::OFlags;

use crate::core::try_with_core;
use crate::driver::{Disk, KernelFile};

/// The file system of this thread's loop; the kernel's if there is no loop.
pub fn file_system() -> &'static dyn Directory {
    try_with_core(|core| core.host.file_system()).unwrap_or(&Disk)
}

/// Takes over one of the kernel's open files.
pub fn adopt(file: std::fs::File) -> Arc<dyn OpenFile> {
    Arc::new(KernelFile::new(file))
}

/// How to open a file.
#[derive(Clone, Copy, Debug)]
pub struct How {
    /// As for `open(2)`.
    pub flags: OFlags,
    /// The permissions of a file that is created.
    pub mode: u32,
    /// Whether the call may wait for a disk.
    pub may_wait: bool,
}

/// Where paths start.
pub trait Directory: Send + Sync {
    /// Opens `path`.
    fn open(&self, path: &Path, how: How) -> io::Result<Arc<dyn OpenFile>>;
}

/// An open file. As a [`Directory`], it opens only what lies beneath it.
pub trait OpenFile: Directory + Debug {
    /// Never waits.
    fn metadata(&self) -> io::Result<Metadata>;
    /// Reads `len` bytes, or up to the end of the file, if all are in memory. Never waits.
    fn read_cached(&self, offset: u64, len: usize) -> io::Result<Buffer>;
    /// How many of these bytes, from the first on, look to be in memory. Never waits.
    fn cached(&self, offset: u64, len: usize) -> usize;
    /// Reads `len` bytes, or up to the end of the file.
    fn read(&self, offset: u64, len: usize) -> io::Result<Vec<u8>>;
    /// Writes all of `bytes`.
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Waits until the file's bytes, and all its metadata unless `only_data`, are on its disk.
    fn sync(&self, only_data: bool) -> io::Result<()>;
    /// The kernel's descriptor, if this is one of its files.
    fn descriptor(&self) -> Option<BorrowedFd<'_>>;
}

/// What is known about a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metadata {
    /// What kind of file it is.
    pub kind: FileKind,
    /// Its size in bytes.
    pub len: u64,
    /// When its bytes last changed.
    pub modified: SystemTime,
    /// Its number within its file system.
    pub inode: u64,
    /// Its permission bits, such as `0o644`.
    pub mode: u32,
}

/// The kinds of file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// A file of bytes.
    Regular,
    /// A directory.
    Directory,
    /// A device, a named pipe or a socket.
    Special,
}
