//! Where a stream socket listens or connects.

use std::ffi::OsStr;
use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{fmt, io};

use socket2::SockAddr;

/// The address of a socket. It prints as `127.0.0.1:80` or `unix:PATH`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Address {
    /// An IP address and a port.
    Ip(SocketAddr),
    /// A Unix socket's path. One that starts with `@` is a name in the abstract namespace.
    Unix(PathBuf),
}

impl Address {
    /// The IP address and port, unless it is a Unix socket's.
    pub fn ip(&self) -> Option<SocketAddr> {
        match self {
            Self::Ip(address) => Some(*address),
            Self::Unix(_) => None,
        }
    }

    #[doc(hidden)]
    pub fn to_kernel(&self) -> io::Result<SockAddr> {
        let path = match self {
            Self::Ip(address) => return Ok((*address).into()),
            Self::Unix(path) => path.as_os_str().as_bytes(),
        };
        match path {
            // The kernel would make a name up, or cut the path short.
            _ if path.is_empty() || path.contains(&0) => {
                Err(io::Error::new(io::ErrorKind::InvalidInput, "the path is empty or has a NUL"))
            }
            [b'@', name @ ..] => SockAddr::unix(OsStr::from_bytes(&[b"\0", name].concat())),
            _ => SockAddr::unix(OsStr::from_bytes(path)),
        }
    }

    #[doc(hidden)]
    pub fn from_kernel(address: &SockAddr) -> Option<Self> {
        let named = |name: &[u8]| OsStr::from_bytes(&[b"@", name].concat()).into();
        let path = address.as_pathname().map(PathBuf::from);
        let unix = path.or(address.as_abstract_namespace().map(named)).map(Self::Unix);
        address.as_socket().map(Self::Ip).or(unix)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip(address) => address.fmt(f),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}
