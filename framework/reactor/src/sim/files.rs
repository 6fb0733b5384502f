//! The simulated host's files, in memory. A directory exists while a file lies beneath it.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::os::fd::BorrowedFd;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use anser_pool::Buffer;
use rustix::io::Errno;

use super::Faults;
use super::host::calendar_time;
use super::world::with_world;
use crate::storage::{Directory, FileKind, How, Metadata, OFlags, OpenFile};

const FILE_SIZE_MAX: u64 = 1 << 30;

#[derive(Default)]
pub(super) struct Files {
    by_path: BTreeMap<PathBuf, Arc<Mutex<Node>>>,
    /// Each open file holds a clone.
    census: Arc<()>,
}

#[derive(Debug)]
struct Node {
    bytes: Vec<u8>,
    metadata: Metadata,
}

#[derive(Debug)]
struct SimulatedFile {
    path: PathBuf,
    node: Arc<Mutex<Node>>,
    flags: OFlags,
    _counted: Arc<()>,
}

impl Files {
    pub(super) fn open_count(&self) -> usize {
        Arc::strong_count(&self.census) - 1
    }

    fn is_directory(&self, path: &Path) -> bool {
        path.parent().is_none()
            || self.by_path.keys().any(|file| file != path && file.starts_with(path))
    }

    fn open(&mut self, path: PathBuf, how: How, now: SystemTime) -> Result<SimulatedFile, Errno> {
        let (flags, inode) = (how.flags, self.by_path.len() as u64 + 1);
        let fresh = |kind, mode| {
            let metadata = Metadata { kind, len: 0, modified: now, inode, mode };
            Arc::new(Mutex::new(Node { bytes: Vec::new(), metadata }))
        };
        let writes = flags.intersects(OFlags::WRONLY | OFlags::RDWR);
        let node = match self.by_path.get(&path) {
            _ if path.ancestors().skip(1).any(|above| self.by_path.contains_key(above)) => {
                return Err(Errno::NOTDIR);
            }
            Some(_) if flags.contains(OFlags::EXCL) => return Err(Errno::EXIST),
            Some(_) if flags.contains(OFlags::DIRECTORY) => return Err(Errno::NOTDIR),
            Some(node) => node.clone(),
            None if self.is_directory(&path) && writes => return Err(Errno::ISDIR),
            None if self.is_directory(&path) => fresh(FileKind::Directory, 0o755),
            None if flags.contains(OFlags::CREATE) => {
                let node = fresh(FileKind::Regular, how.mode & 0o755);
                self.by_path.entry(path.clone()).or_insert(node).clone()
            }
            None => return Err(Errno::NOENT),
        };
        let file = SimulatedFile { path, node, flags, _counted: self.census.clone() };
        if flags.contains(OFlags::TRUNC) {
            file.node().bytes.clear();
            file.node().metadata.modified = now;
        }
        Ok(file)
    }
}

fn is_cold() -> bool {
    with_world(|world| world.dice.strikes(Faults::COLD_FILES))
}

/// Opens `path`, which may not leave `base` if it is `confined`.
fn open(base: &Path, confined: bool, path: &Path, how: How) -> io::Result<Arc<dyn OpenFile>> {
    if !how.may_wait && (how.flags.intersects(OFlags::CREATE | OFlags::TRUNC) || is_cold()) {
        return Err(ErrorKind::WouldBlock.into());
    }
    let mut resolved = base.to_owned();
    for component in path.components() {
        match component {
            Component::RootDir if confined => return Err(Errno::XDEV.into()),
            Component::ParentDir if confined && resolved == base => return Err(Errno::XDEV.into()),
            Component::ParentDir => _ = resolved.pop(),
            Component::Normal(name) => resolved.push(name),
            _ => {}
        }
    }
    let now = calendar_time();
    with_world(|world| {
        world.record("open", &resolved);
        Ok(Arc::new(world.files.open(resolved, how, now)?) as _)
    })
}

pub(super) struct SimulatedDisk;

impl Directory for SimulatedDisk {
    fn open(&self, path: &Path, how: How) -> io::Result<Arc<dyn OpenFile>> {
        open(Path::new("/"), false, path, how)
    }
}

impl Directory for SimulatedFile {
    fn open(&self, path: &Path, how: How) -> io::Result<Arc<dyn OpenFile>> {
        open(&self.path, true, path, how)
    }
}

impl SimulatedFile {
    fn node(&self) -> MutexGuard<'_, Node> {
        self.node.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The bytes of a range that exist.
    fn view<T>(&self, offset: u64, len: usize, view: impl FnOnce(&[u8]) -> T) -> io::Result<T> {
        let node = self.node();
        if self.flags.intersects(OFlags::WRONLY | OFlags::PATH) {
            return Err(Errno::BADF.into());
        } else if node.metadata.kind == FileKind::Directory {
            return Err(Errno::ISDIR.into());
        }
        let rest = node.bytes.get(offset as usize..).unwrap_or_default();
        Ok(view(&rest[..len.min(rest.len())]))
    }
}

impl OpenFile for SimulatedFile {
    fn metadata(&self) -> io::Result<Metadata> {
        let node = self.node();
        Ok(Metadata { len: node.bytes.len() as u64, ..node.metadata })
    }

    fn read_cached(&self, offset: u64, len: usize) -> io::Result<Buffer> {
        if is_cold() {
            return Err(ErrorKind::WouldBlock.into());
        }
        self.view(offset, len, |bytes| bytes.into())
    }

    fn cached(&self, offset: u64, len: usize) -> usize {
        let len = self.view(offset, len, <[u8]>::len).unwrap_or(0);
        if is_cold() { 0 } else { with_world(|world| world.dice.cut(Faults::COLD_FILES, len)) }
    }

    fn read(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        self.view(offset, len, <[u8]>::to_vec)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let end = offset.saturating_add(bytes.len() as u64);
        if !self.flags.intersects(OFlags::WRONLY | OFlags::RDWR) {
            return Err(Errno::BADF.into());
        } else if end > FILE_SIZE_MAX {
            return Err(Errno::FBIG.into());
        } else if !bytes.is_empty() {
            let mut node = self.node();
            let len = node.bytes.len().max(end as usize);
            node.bytes.resize(len, 0);
            node.bytes[offset as usize..end as usize].copy_from_slice(bytes);
            node.metadata.modified = calendar_time();
        }
        Ok(())
    }

    /// No simulated machine loses power, so all that is written lasts.
    fn sync(&self, _: bool) -> io::Result<()> {
        Ok(())
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}
