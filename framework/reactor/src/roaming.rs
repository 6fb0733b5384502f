//! Owning a connection from a value that may stray to another thread.

use std::mem::ManuallyDrop;
use std::ops::Deref;

use crate::core::{Core, try_with_core};
use crate::mailbox::{Mailbox, Stray};
use crate::{Conn, Stream};

/// A [`Stream`] that is `Send`. The connection stays on its core, and is of no use elsewhere,
/// but it closes wherever this is dropped.
#[derive(Debug)]
pub struct Roaming {
    conn: Conn,
    /// The serial and the mailbox of the loop that has the connection.
    home: Option<(u32, u16)>,
}

impl From<Stream> for Roaming {
    fn from(stream: Stream) -> Self {
        let conn = **ManuallyDrop::new(stream);
        Self { conn, home: conn.with(|core, _| (core.scheduler.serial, core.seat.number())) }
    }
}

impl Deref for Roaming {
    type Target = Conn;

    fn deref(&self) -> &Conn {
        &self.conn
    }
}

impl Drop for Roaming {
    fn drop(&mut self) {
        let Some((serial, home)) = self.home else { return };
        if try_with_core(|core| core.disown_roaming(serial, self.conn)) != Some(true) {
            Mailbox::of(home).abandon(serial, Stray::Stream(self.conn));
        }
    }
}

impl Core {
    /// False unless this is the loop with that serial.
    pub(crate) fn disown_roaming(&mut self, serial: u32, conn: Conn) -> bool {
        let here = serial == self.scheduler.serial;
        if let Some(slot) = self.sockets.find(conn).filter(|_| here) {
            self.disown(slot);
        }
        here
    }
}
