//! Opening files.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anser_reactor::storage::{How, OFlags, file_system};

use super::{File, Operation, operation};
use crate::task::{checkpoint, spawn_blocking};

/// How to open a file.
#[derive(Clone, Copy, Debug)]
#[must_use = "options do nothing until `open`"]
pub struct Options(How);

impl Options {
    /// For reading.
    pub fn read() -> Self {
        Self::with(OFlags::RDONLY)
    }

    /// For writing.
    pub fn write() -> Self {
        Self::with(OFlags::WRONLY)
    }

    /// For both.
    pub fn read_write() -> Self {
        Self::with(OFlags::RDWR)
    }

    /// Creates the file if it is missing.
    pub fn create(self) -> Self {
        self.and(OFlags::CREATE)
    }

    /// Creates the file, or fails with `AlreadyExists`.
    pub fn create_new(self) -> Self {
        self.and(OFlags::CREATE | OFlags::EXCL)
    }

    /// Empties the file, which must be opened for writing.
    pub fn truncate(self) -> Self {
        self.and(OFlags::TRUNC)
    }

    /// The permissions of a new file, before the umask. `0o666` by default.
    pub fn mode(self, mode: u32) -> Self {
        Self(How { mode, ..self.0 })
    }

    /// Opens `path`. If this is given up, a file that opens after all is closed.
    pub fn open(self, path: impl AsRef<Path>) -> Operation<File> {
        operation(self.open_from(None, path.as_ref().to_owned()))
    }

    /// Opens `path`, which must not [leave](Dir::open) `dir`.
    pub fn open_beneath(self, dir: &Dir, path: impl AsRef<Path>) -> Operation<File> {
        operation(self.open_from(Some(dir.clone()), path.as_ref().to_owned()))
    }

    pub(super) fn with(flags: OFlags) -> Self {
        Self(How { flags, mode: 0o666, may_wait: false })
    }

    fn and(self, flags: OFlags) -> Self {
        Self(How { flags: self.0.flags | flags, ..self.0 })
    }

    async fn open_from(self, dir: Option<Dir>, path: PathBuf) -> io::Result<File> {
        // Linux would empty the file.
        if self.0.flags & (OFlags::TRUNC | OFlags::WRONLY | OFlags::RDWR) == OFlags::TRUNC {
            return Err(io::Error::new(ErrorKind::InvalidInput, "`truncate` needs write access"));
        }
        checkpoint().await?;
        let system = file_system();
        let attempt = move |how| match &dir {
            Some(dir) => dir.0.0.open(&path, how).map(File),
            None => system.open(&path, how).map(File),
        };
        match attempt(self.0) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                spawn_blocking(move || attempt(How { may_wait: true, ..self.0 })).await?
            }
            opened => opened,
        }
    }
}

/// An open directory, which confines the paths that are opened through it.
/// Clones share it, on any thread.
#[derive(Clone, Debug)]
pub struct Dir(File);

impl Dir {
    /// Opens a directory. This may wait for the disk, so do it while setting up.
    pub fn new(path: impl AsRef<Path>) -> io::Result<Self> {
        let how = How { flags: OFlags::PATH | OFlags::DIRECTORY, mode: 0, may_wait: true };
        file_system().open(path.as_ref(), how).map(File).map(Self)
    }

    /// Opens a file or directory beneath this one for reading.
    ///
    /// An absolute path fails with `CrossesDevices`, as does a `..` or a symbolic link that
    /// leads outside, even while others rename things.
    pub fn open(&self, path: impl AsRef<Path>) -> Operation<File> {
        Options::read().open_beneath(self, path)
    }
}
