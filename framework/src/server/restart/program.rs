//! How this program was started, so that whatever is in its place later can be started alike.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fmt, fs, io};

/// Both paths keep their symbolic links, which a deployment may point elsewhere.
pub(super) struct Program {
    path: PathBuf,
    directory: PathBuf,
}

impl Program {
    pub(super) fn this() -> io::Result<Self> {
        let directory = working_directory()?;
        // What `execve` was given. `argv[0]` may be anything, and `/proc/self/exe` follows the
        // old file wherever it goes.
        let given = Path::new(OsStr::from_bytes(rustix::param::linux_execfn().to_bytes()));
        let names_a_descriptor = given.starts_with("/dev/fd") || given.starts_with("/proc");
        let path = if names_a_descriptor { env::current_exe()? } else { directory.join(given) };
        Ok(Self { path, directory })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn directory(&self) -> &Path {
        // A deployment may have removed it, which matters only to relative paths.
        if self.directory.is_dir() { &self.directory } else { Path::new("/") }
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}

/// By the name under which a shell entered it, if one did.
fn working_directory() -> io::Result<PathBuf> {
    let identity = |path: &Path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
    let real = env::current_dir()?;
    let named = env::var_os("PWD").map(PathBuf::from).filter(|named| named.is_absolute());
    let is_real = |named: &PathBuf| identity(named).is_some_and(|it| Some(it) == identity(&real));
    Ok(named.filter(is_real).unwrap_or(real))
}
