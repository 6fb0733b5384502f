//! Output that goes past a socket's queue, so that its bytes never enter user space.
//!
//! Such a send is a call that never waits, made only when nothing is queued before it. Its
//! result takes the path of any send's, so stalls, idling and failures are treated alike.

use std::io::{self, ErrorKind};

use super::Flags;
use crate::core::Core;
use crate::driver::Interest;
use crate::storage::OpenFile;
use crate::{Conn, Failure};

impl Core {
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
