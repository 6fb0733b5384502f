//! Host names, and the paths of Unix sockets.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use super::world::with_world;

/// A Unix socket is simulated as TCP, at an address of its own from this reserved block.
const UNIX_BLOCK: Ipv4Addr = Ipv4Addr::new(250, 0, 0, 0);

pub(super) struct Names {
    hosts: BTreeMap<String, Vec<IpAddr>>,
    paths: BTreeMap<PathBuf, SocketAddr>,
}

impl Names {
    pub(super) fn new() -> Self {
        let hosts = [("localhost".into(), vec![Ipv4Addr::LOCALHOST.into()])].into();
        Self { hosts, paths: BTreeMap::new() }
    }

    pub(super) fn claim_path(&mut self, path: &Path) -> SocketAddr {
        let next = Ipv4Addr::from_bits(UNIX_BLOCK.to_bits() + self.paths.len() as u32);
        *self.paths.entry(path.to_owned()).or_insert((next, 1).into())
    }

    pub(super) fn find_path(&self, path: &Path) -> Option<SocketAddr> {
        self.paths.get(path).copied()
    }

    pub(super) fn is_path(&self, address: SocketAddr) -> bool {
        self.paths.values().any(|&claimed| claimed == address)
    }
}

/// Makes `name` resolve to `addresses`, in that order. At first only `localhost` resolves.
/// Panics outside a simulation.
pub fn set_host(name: &str, addresses: &[IpAddr]) {
    with_world(|world| world.names.hosts.insert(name.to_ascii_lowercase(), addresses.to_vec()));
}

pub(super) fn resolve(name: &str) -> io::Result<Vec<SocketAddr>> {
    let parts = name.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
    let (host, port) = parts.ok_or(ErrorKind::InvalidInput)?;
    let found = with_world(|world| world.names.hosts.get(&host.to_ascii_lowercase()).cloned());
    let addresses = found.ok_or_else(|| io::Error::other("the simulator knows no such host"))?;
    Ok(addresses.into_iter().map(|ip| SocketAddr::new(ip, port)).collect())
}
