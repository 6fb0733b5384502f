//! The kernel's files.

use std::ffi::c_long;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use anser_pool::Buffer;
use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, StatxFlags};
use rustix::io::Errno;

use crate::storage::{Directory, FileKind, How, Metadata, OpenFile};

/// `cachestat` and `mincore` answer only a file's writers, so the page cache is sampled. At
/// 64 KiB that took a sixth of a large download's CPU.
const PROBE_STRIDE: usize = 512 << 10;
/// A rename anywhere can keep the kernel from proving that a `..` stayed beneath.
const RACE_RETRIES_MAX: usize = 64;

/// The process's own view of the file system.
pub(crate) struct Disk;

#[derive(Debug)]
pub(crate) struct KernelFile {
    file: File,
    /// Set once its file system has refused `RWF_NOWAIT`: whether that one lives in memory.
    diskless: OnceLock<bool>,
}

impl Directory for Disk {
    fn open(&self, path: &Path, how: How) -> io::Result<Arc<dyn OpenFile>> {
        open(CWD, path, how, ResolveFlags::empty())
    }
}

impl Directory for KernelFile {
    fn open(&self, path: &Path, how: How) -> io::Result<Arc<dyn OpenFile>> {
        open(self.file.as_fd(), path, how, ResolveFlags::BENEATH | ResolveFlags::NO_MAGICLINKS)
    }
}

fn open(
    base: BorrowedFd<'_>,
    path: &Path,
    how: How,
    resolve: ResolveFlags,
) -> io::Result<Arc<dyn OpenFile>> {
    let mut flags = how.flags | OFlags::CLOEXEC;
    if !flags.contains(OFlags::PATH) {
        // Or a named pipe would wait for its other end.
        flags |= OFlags::NONBLOCK | OFlags::NOCTTY;
    }
    let mode = Mode::from_raw_mode(if flags.contains(OFlags::CREATE) { how.mode } else { 0 });
    let attempt = |resolve| fs::openat2(base, path, flags, mode, resolve);
    let opened = if how.may_wait {
        let mut attempts = (0..RACE_RETRIES_MAX).map(|_| attempt(resolve));
        attempts.find(|opened| !matches!(opened, Err(Errno::AGAIN))).unwrap_or(Err(Errno::AGAIN))
    } else {
        attempt(resolve | ResolveFlags::CACHED)
    };
    Ok(Arc::new(KernelFile::new(opened?.into())))
}

impl KernelFile {
    pub(crate) fn new(file: File) -> Self {
        Self { file, diskless: OnceLock::new() }
    }

    /// Appends up to `len` bytes to `buffer` without waiting for a disk, and counts them.
    fn append_cached(&self, buffer: &mut Buffer, offset: u64, len: usize) -> io::Result<usize> {
        let flags = match self.diskless.get() {
            None => libc::RWF_NOWAIT,
            Some(true) => 0,
            Some(false) => return Err(ErrorKind::WouldBlock.into()),
        };
        // The kernel takes -1 for the file's own position.
        let at = i64::try_from(offset).map_err(|_| Errno::INVAL)?;
        let room = libc::iovec {
            iov_base: buffer.spare_capacity_mut()[..len].as_mut_ptr().cast(),
            iov_len: len,
        };
        let (fd, flags) = (c_long::from(self.file.as_raw_fd()), c_long::from(flags));
        // The C library's wrapper is a cancellation point, which costs two atomic operations.
        // SAFETY: The vector names `len` spare bytes of the buffer. On 64-bit machines the
        // offset is one argument, and the next is ignored.
        let read = unsafe {
            libc::syscall(libc::SYS_preadv2, fd, &raw const room, 1_usize, at, 0_usize, flags)
        };
        if let Ok(count) = usize::try_from(read) {
            // SAFETY: The kernel wrote that many bytes, within the room given.
            unsafe { buffer.set_len(buffer.len() + count) };
            return Ok(count);
        }
        let error = io::Error::last_os_error();
        if flags == 0 || error.raw_os_error() != Some(libc::EOPNOTSUPP) {
            return Err(error);
        }
        self.diskless.get_or_init(|| {
            fs::fstatfs(&self.file).is_ok_and(|system| system.f_type == libc::TMPFS_MAGIC)
        });
        self.append_cached(buffer, offset, len)
    }
}

impl OpenFile for KernelFile {
    fn metadata(&self) -> io::Result<Metadata> {
        let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
        let status = fs::statx(&self.file, c"", flags, StatxFlags::BASIC_STATS)?;
        let seconds = Duration::from_secs(status.stx_mtime.tv_sec.unsigned_abs());
        let modified = match status.stx_mtime.tv_sec {
            0.. => SystemTime::UNIX_EPOCH.checked_add(seconds),
            _ => SystemTime::UNIX_EPOCH.checked_sub(seconds),
        };
        let nanos = Duration::from_nanos(status.stx_mtime.tv_nsec.into());
        Ok(Metadata {
            kind: match FileType::from_raw_mode(status.stx_mode.into()) {
                FileType::RegularFile => FileKind::Regular,
                FileType::Directory => FileKind::Directory,
                _ => FileKind::Special,
            },
            len: status.stx_size,
            modified: modified.and_then(|time| time.checked_add(nanos)).ok_or(Errno::OVERFLOW)?,
            inode: status.stx_ino,
            mode: u32::from(status.stx_mode) & 0o7777,
        })
    }

    fn read_cached(&self, offset: u64, len: usize) -> io::Result<Buffer> {
        let mut buffer = Buffer::with_capacity(len);
        // A read is short at the end of the file, and also where the cache ends.
        while let done = buffer.len()
            && done < len
            && self.append_cached(&mut buffer, offset + done as u64, len - done)? > 0
        {}
        Ok(buffer)
    }

    fn cached(&self, offset: u64, len: usize) -> usize {
        let mut byte = Buffer::with_capacity(1);
        let ends = (1..len).step_by(PROBE_STRIDE).chain([len]);
        let held = ends.take_while(|&end| {
            byte.clear();
            let last = offset.saturating_add(end.saturating_sub(1) as u64);
            self.append_cached(&mut byte, last, 1).is_ok_and(|count| count == 1)
        });
        held.last().unwrap_or(0)
    }

    fn read(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let (mut bytes, mut done) = (vec![0; len], 0);
        while done < len {
            match self.file.read_at(&mut bytes[done..], offset + done as u64) {
                Ok(0) => break,
                Ok(count) => done += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        bytes.truncate(done);
        Ok(bytes)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, offset)
    }

    fn sync(&self, only_data: bool) -> io::Result<()> {
        if only_data { self.file.sync_data() } else { self.file.sync_all() }
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.file.as_fd())
    }
}
