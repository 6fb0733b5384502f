//! Input and output that go past a socket's queues, so that their bytes never enter user space.
//!
//! Such a send is a call that never waits, made only when nothing is queued before it. Its
//! result takes the path of any send's, so stalls, idling and failures are treated alike.

use std::io::{self, ErrorKind};

use super::{Flags, Phase, Socket};
use crate::core::Core;
use crate::driver::{Interest, Spliced};
use crate::storage::OpenFile;
use crate::time::Instant;
use crate::{Conn, Failure};

impl Socket {
    /// Whether it is open both ways, and the loop holds no input of it.
    fn is_at_ease(&self) -> bool {
        self.phase == Phase::Open
            && self.failure().is_none()
            && !self.flags.contains(Flags::INPUT_ENDED)
            && self.peek(|traffic| traffic.input.len()) == 0
    }
}

impl Core {
    /// See [`crate::raw::is_quiet`].
    pub(crate) fn is_quiet(&mut self, slot: u32) -> bool {
        let socket = &self.sockets.slots[slot];
        socket.is_at_ease()
            && !socket.flags.contains(Flags::SHUTDOWN_WANTED)
            && !self.host.has_input(socket.fd)
    }

    /// The slots of `from` and `to`, if input could go from one to the other past the loop.
    pub(crate) fn splice_slots(&self, from: Conn, to: Conn) -> Option<(u32, u32)> {
        let (from, to) = (self.sockets.find(from)?, self.sockets.find(to)?);
        let (source, sink) = (&self.sockets.slots[from], &self.sockets.slots[to]);
        let unread = source.is_at_ease() && !source.flags.contains(Flags::RECEIVING);
        let plain = source.layer().is_none() && sink.layer().is_none();
        (unread && plain && sink.phase == Phase::Open).then_some((from, to))
    }

    /// See [`crate::raw::splice`].
    pub(crate) fn splice(&mut self, from: Conn, to: Conn) -> Option<usize> {
        let (from, to) = self.splice_slots(from, to)?;
        self.clear_the_way(to).ok()?;
        let spliced = self.host.splice(self.sockets.slots[from].fd, self.sockets.slots[to].fd);
        let Spliced { sent, rest } =
            spliced.inspect_err(|&code| self.on_received_nothing(from, Some(code))).ok()?;
        let source = self.sockets.touch(from);
        source.idle_since = Instant::NEVER;
        source.flags.remove(Flags::EMPTIED);
        let taken = sent.unwrap_or(0) + rest.len();
        self.tally.bytes_received += taken as u64;
        // A failure stays with the socket, for the next flush.
        let _ = self.on_sent_directly(to, sent);
        if let Ok(output) = self.sockets.output(to) {
            output.push_lease(rest);
        }
        Some(taken)
    }

    /// See [`crate::raw::send_file`].
    pub(crate) fn send_file(
        &mut self,
        conn: Conn,
        file: &dyn OpenFile,
        offset: u64,
        len: usize,
    ) -> io::Result<usize> {
        let slot = self.sockets.find(conn).ok_or(Failure::Gone)?;
        self.clear_the_way(slot)?;
        match self.host.send_file(self.sockets.slots[slot].fd, file, offset, len) {
            Err(libc::EINVAL) => Err(ErrorKind::Unsupported.into()),
            Ok(count) if (1..len).contains(&count) => {
                // The buffer is full. Topping it up as each bit of room appears costs far more
                // than waiting until there is plenty.
                self.on_sent(slot, Ok(count));
                _ = self.on_sent_directly(slot, Err(libc::EAGAIN));
                Ok(count)
            }
            sent => self.on_sent_directly(slot, sent),
        }
    }

    /// See [`Conn::hang_up`].
    pub(crate) fn hang_up(&mut self, slot: u32) {
        let sent = self.clear_the_way(slot).is_ok();
        self.close_socket(slot);
        if sent {
            let socket = &mut self.sockets.slots[slot];
            // This pushes the output, which a close that finds input would discard.
            self.host.shut_output(socket.fd);
            socket.flags.insert(Flags::SHUTDOWN_WANTED | Flags::SHUT_DOWN);
            if !self.host.has_input(socket.fd) {
                self.end_socket(slot, false);
            }
        }
    }

    /// Succeeds if a direct send would be next in order. What is queued, such as a response's
    /// head, is sent now to share a packet with it.
    fn clear_the_way(&mut self, slot: u32) -> io::Result<()> {
        self.sockets.output(slot)?;
        let socket = &self.sockets.slots[slot];
        if socket.layer().is_some() {
            // The kernel would send the bytes in the clear.
            return Err(ErrorKind::Unsupported.into());
        }
        if socket.flags.intersects(Flags::SENDING | Flags::BLOCKED) {
            return Err(ErrorKind::WouldBlock.into());
        }
        if let Some(head) = socket.traffic.as_ref().and_then(|it| it.output.only_segment()) {
            let sent = self.host.send_with_more(socket.fd, head);
            self.on_sent_directly(slot, sent)?;
        }
        if self.sockets.queued(slot) > 0 { Err(ErrorKind::WouldBlock.into()) } else { Ok(()) }
    }

    fn on_sent_directly(&mut self, slot: u32, sent: Result<usize, i32>) -> io::Result<usize> {
        self.on_sent(slot, sent);
        let socket = &mut self.sockets.slots[slot];
        if !socket.flags.contains(Flags::BLOCKED) {
            return sent.map_err(io::Error::from_raw_os_error);
        }
        // With an empty queue, nothing else would notice that the peer has made room.
        if !socket.flags.contains(Flags::POLLING_WRITABLE) {
            socket.flags.insert(Flags::POLLING_WRITABLE);
            self.driver.poll(socket.target(slot), Interest::Writable);
        }
        Err(ErrorKind::WouldBlock.into())
    }
}
