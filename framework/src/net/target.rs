//! What a user may name to connect to or to listen on, and looking names up.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};
use std::path::{Path, PathBuf};

use anser_reactor::raw;

use super::{Address, Operation, operation};
use crate::task::spawn_blocking;

/// Where to connect or to listen.
///
/// It is made from text (`"db.internal:5432"`, `"[::1]:80"`, `"unix:/run/app.sock"`), from a host
/// and a port, from one or several [`SocketAddr`]s, or from a Unix socket's [`Path`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target(pub(crate) Form);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Ips(Vec<SocketAddr>),
    /// `HOST:PORT`, if it is well formed.
    Name(String),
    Unix(PathBuf),
}

/// Looks up a name's addresses with the system's resolver, on the blocking pool.
/// Addresses that are given as such come back at once.
pub fn resolve(target: impl Into<Target>) -> Operation<'static, Vec<Address>> {
    let target = target.into();
    operation(target.resolve())
}

impl Target {
    pub(super) async fn resolve(self) -> io::Result<Vec<Address>> {
        let ips = match self.0 {
            Form::Unix(path) => return Ok(vec![Address::Unix(path)]),
            Form::Ips(ips) => ips,
            Form::Name(name) => {
                let resolver = raw::resolver();
                let explain = |name: &str, error: io::Error| {
                    io::Error::new(error.kind(), format!("cannot resolve {name:?}: {error}"))
                };
                spawn_blocking(move || resolver(&name).map_err(|error| explain(&name, error)))
                    .await??
            }
        };
        Ok(ips.into_iter().map(Address::Ip).collect())
    }
}

impl From<&str> for Target {
    fn from(text: &str) -> Self {
        match (text.strip_prefix("unix:"), text.parse::<SocketAddr>()) {
            (Some(path), _) => Path::new(path).into(),
            (_, Ok(address)) => address.into(),
            _ => Self(Form::Name(text.to_owned())),
        }
    }
}

impl From<(&str, u16)> for Target {
    fn from((host, port): (&str, u16)) -> Self {
        let bare = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        match bare.parse::<IpAddr>() {
            Ok(ip) => (ip, port).into(),
            Err(_) => Self(Form::Name(format!("{host}:{port}"))),
        }
    }
}

impl From<Address> for Target {
    fn from(address: Address) -> Self {
        match address {
            Address::Ip(address) => address.into(),
            Address::Unix(path) => path.into(),
        }
    }
}

macro_rules! targets {
    ($($($from:ty),+ => |$value:ident| $target:expr;)+) => {$($(
        impl From<$from> for Target {
            fn from($value: $from) -> Self {
                $target
            }
        }
    )+)+};
}

targets! {
    SocketAddr => |address| Self(Form::Ips(vec![address]));
    SocketAddrV4, SocketAddrV6, (IpAddr, u16), (Ipv4Addr, u16), (Ipv6Addr, u16), ([u8; 4], u16) =>
        |address| SocketAddr::from(address).into();
    Vec<SocketAddr> => |addresses| Self(Form::Ips(addresses));
    &[SocketAddr] => |addresses| addresses.to_vec().into();
    String, &String => |text| text.as_str().into();
    (String, u16) => |pair| (pair.0.as_str(), pair.1).into();
    PathBuf => |path| Self(Form::Unix(path));
    &Path, &PathBuf => |path| path.to_path_buf().into();
    &Target => |target| target.clone();
}
