//! What a server and its heir say to each other. The two may be of different releases.
//!
//! They talk over a packet socket, which is the heir's standard input. Each packet to the heir
//! carries one listener and two bytes: its [`Origin`], and 1 if it is the first of its group.
//! A half-close ends the list. The heir answers with its process id, in decimal, once it accepts.

use std::fs::File;
use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, process};

use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use socket2::{Domain, Socket, Type};

use crate::server::estate::{Group, Origin};

/// Holds the predecessor's process id. The heir's own children see it too, but have no channel.
pub(super) const PREDECESSOR: &str = "ANSER_PREDECESSOR";
/// How often a wait for the heir asks whether to go on.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);
const ROOM_FOR_ONE: usize = rustix::cmsg_space!(ScmRights(1));

pub(super) struct ToHeir(Socket);

/// Whether the other end has gone.
pub(super) fn is_broken(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset)
}

impl ToHeir {
    /// Returns the heir's end too.
    pub(super) fn open() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = Socket::pair(Domain::UNIX, Type::SEQPACKET, None)?;
        ours.set_read_timeout(Some(CHECK_INTERVAL))?;
        ours.set_write_timeout(Some(CHECK_INTERVAL))?;
        Ok((Self(ours), theirs.into()))
    }

    /// Sends `groups`, and waits until the heir is ready or `check` fails. Returns its process id.
    pub(super) fn bequeath(
        &self,
        groups: &[Group],
        mut check: impl FnMut() -> io::Result<()>,
    ) -> io::Result<u32> {
        for group in groups {
            for (index, socket) in group.sockets.iter().enumerate() {
                let label = [group.origin as u8, u8::from(index == 0)];
                persist(&mut check, || self.send(label, socket))?;
            }
        }
        self.0.shutdown(Shutdown::Write)?;
        let mut answer = [0; 16];
        match persist(&mut check, || (&self.0).read(&mut answer))? {
            0 => Err(ErrorKind::BrokenPipe.into()),
            size => (String::from_utf8_lossy(&answer[..size]).parse())
                .map_err(|_| io::Error::other("the new process gave an unknown answer")),
        }
    }

    fn send(&self, label: [u8; 2], socket: &Socket) -> io::Result<usize> {
        let (mut room, descriptors) = ([MaybeUninit::uninit(); ROOM_FOR_ONE], [socket.as_fd()]);
        let mut rights = SendAncillaryBuffer::new(&mut room);
        rights.push(SendAncillaryMessage::ScmRights(&descriptors));
        Ok(net::sendmsg(&self.0, &[IoSlice::new(&label)], &mut rights, SendFlags::NOSIGNAL)?)
    }
}

fn persist(
    mut check: impl FnMut() -> io::Result<()>,
    mut attempt: impl FnMut() -> io::Result<usize>,
) -> io::Result<usize> {
    loop {
        match attempt() {
            Err(it) if matches!(it.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                check()?;
            }
            outcome => return outcome,
        }
    }
}

/// The process that started this one as its heir.
///
/// Dropping this leaves the channel open, so that a failing heir can say why before it is killed.
pub(in crate::server) struct Predecessor(());

impl Predecessor {
    /// Only the first server of a process finds one.
    pub(in crate::server) fn find() -> Option<Self> {
        static ASKED: AtomicBool = AtomicBool::new(false);
        let named = env::var(PREDECESSOR).ok()?.parse::<i32>().ok()?;
        let opener = net::sockopt::socket_peercred(io::stdin()).ok()?.pid.as_raw_pid();
        (opener == named && !ASKED.swap(true, Ordering::Relaxed)).then_some(Self(()))
    }

    pub(in crate::server) fn listeners(&self) -> io::Result<Vec<Group>> {
        let mut groups = Vec::<Group>::new();
        while let Some(([origin, is_first], socket)) = self.receive()? {
            let mut origins = [Origin::Named, Origin::Picked, Origin::Activated].into_iter();
            let origin = origins.find(|it| *it as u8 == origin).unwrap_or(Origin::Named);
            match groups.last_mut().filter(|_| is_first == 0) {
                Some(group) => group.sockets.push(socket),
                None => groups.push(Group::new(origin, vec![socket])?),
            }
        }
        Ok(groups)
    }

    fn receive(&self) -> io::Result<Option<([u8; 2], Socket)>> {
        let (mut room, mut label) = ([MaybeUninit::uninit(); ROOM_FOR_ONE], [0; 2]);
        let mut rights = RecvAncillaryBuffer::new(&mut room);
        let packet = rustix::io::retry_on_intr(|| {
            let into = &mut [IoSliceMut::new(&mut label)];
            net::recvmsg(io::stdin(), into, &mut rights, RecvFlags::CMSG_CLOEXEC)
        })?;
        let descriptor = rights.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        match descriptor {
            None if packet.bytes > 0 => Err(io::Error::other("no room for it; raise `ulimit -n`")),
            descriptor => Ok(descriptor.map(|descriptor| (label, descriptor.into()))),
        }
    }

    /// Tells it to drain, and leaves standard input empty.
    pub(in crate::server) fn relieve(self) {
        // If it has died, there is all the more reason to serve.
        let _ = net::send(io::stdin(), process::id().to_string().as_bytes(), SendFlags::NOSIGNAL);
        // If this fails, the channel reads as empty too.
        let _ = File::open("/dev/null").map(rustix::stdio::dup2_stdin);
    }
}
