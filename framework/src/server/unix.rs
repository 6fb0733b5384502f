//! Listening on a Unix socket, whose file outlives a process that is killed.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::{fs, io};

use socket2::{Domain, Socket, Type};

use super::bind::BACKLOG;
use crate::net::Address;

pub(super) fn listen(path: &Path) -> io::Result<Socket> {
    let address = Address::Unix(path.to_owned()).to_kernel()?;
    remove_if_stale(path);
    let socket = Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None)?;
    socket.bind(&address)?;
    socket.listen(BACKLOG)?;
    Ok(socket)
}

/// Removes a socket's file if nothing listens behind it. Any other file stays.
pub(super) fn remove_if_stale(path: &Path) {
    let knock = || {
        let address = Address::Unix(path.to_owned()).to_kernel()?;
        Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None)?.connect(&address)
    };
    if !path.as_os_str().as_bytes().starts_with(b"@")
        && fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket())
        && knock().is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
    {
        // If it stays, the next bind says that the address is in use.
        let _ = fs::remove_file(path);
    }
}
