//! Taking sockets from systemd, and telling it how the server does.

use std::io;

use listenfd::ListenFd;
use sd_notify::NotifyState;
use socket2::{Socket, Type};

use super::bind::Place;
use super::datagrams::UdpEndpoint;
use super::estate::{Group, Origin};
use super::{Endpoint, Server};
use crate::net::Address;

impl Server {
    /// Has [`run`](Self::run) serve the sockets that systemd passes to this process, if any.
    ///
    /// Each stands for the server's address that equals it. The others are served as the first
    /// address of their kind is, in place of that one unless it was passed too.
    pub fn socket_activation(self, socket_activation: bool) -> Self {
        Self { socket_activation, ..self }
    }

    /// Gives an endpoint to each of systemd's sockets that has none.
    pub(super) fn place_activated(&mut self, inherited: &[Group]) -> io::Result<()> {
        let activated = || inherited.iter().filter(|group| group.origin == Origin::Activated);
        let was_passed = |place: &Place, kind| activated().any(|group| group.is_at(place, kind));
        for group in activated() {
            let mut streams = self.endpoints.iter().map(|it| &it.place).chain(&self.admin);
            if streams.any(|place| group.is_at(place, Type::STREAM))
                || self.udp.iter().any(|it| group.is_at(&it.place, Type::DGRAM))
            {
                continue;
            }
            let place = match &group.address {
                Address::Ip(ip) => Place::Ips(vec![*ip]),
                Address::Unix(path) => Place::Unix(path.clone()),
            };
            match (group.kind, &mut self.endpoints[..], &mut self.udp[..]) {
                (Type::STREAM, [Endpoint { place: first, .. }, ..], _)
                | (Type::DGRAM, _, [UdpEndpoint { place: first, .. }, ..])
                    if !was_passed(first, group.kind) =>
                {
                    *first = place;
                }
                (Type::STREAM, [first, ..], _) => {
                    let endpoint = first.at(place);
                    self.endpoints.push(endpoint);
                }
                (Type::DGRAM, _, [first, ..]) => {
                    let endpoint = first.at(place);
                    self.udp.push(endpoint);
                }
                _ => {
                    let address = &group.address;
                    let message = format!("systemd passed {address}, but nothing serves its kind");
                    return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
                }
            }
        }
        Ok(())
    }
}

/// Takes the sockets that `LISTEN_FDS` counts.
pub(super) fn activated_sockets() -> io::Result<Vec<Group>> {
    let (mut passed, mut groups) = (ListenFd::from_env(), Vec::<Group>::new());
    for index in 0..passed.len() {
        let socket = (passed.take_tcp_listener(index).map(|it| it.map(Socket::from)))
            .or_else(|_| passed.take_unix_listener(index).map(|it| it.map(Socket::from)))
            .or_else(|_| passed.take_udp_socket(index).map(|it| it.map(Socket::from)));
        let socket = socket.ok().flatten().ok_or_else(|| {
            let message = "systemd passed a descriptor that is no TCP, UDP or Unix stream socket";
            io::Error::new(io::ErrorKind::InvalidInput, message)
        })?;
        let new = Group::new(Origin::Activated, vec![socket])?;
        // With `ReusePort=`, a unit may list one address several times.
        match groups.iter_mut().find(|it| (&it.address, it.kind) == (&new.address, new.kind)) {
            Some(group) => group.sockets.extend(new.sockets),
            None => groups.push(new),
        }
    }
    Ok(groups)
}

/// Does nothing unless `NOTIFY_SOCKET` is set.
pub(super) fn notify(states: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(states) {
        super::signals::complain(format_args!("cannot notify systemd: {error}"));
    }
}
