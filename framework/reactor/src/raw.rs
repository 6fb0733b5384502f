//! The calls that never wait, from which `anser::fs` and `anser::net` make their operations.
//!
//! Each fails with `WouldBlock` where its caller should wait and try again.

use std::io;

use crate::conn::on_loop;
use crate::storage::OpenFile;
use crate::{Condition, Conn, Until, Wait};

/// Waits until `conn` may have room for output.
pub fn writable(conn: Conn) -> Until {
    Until(Wait::Watch { conn, condition: Condition::Writable })
}

/// Has the kernel send up to `len` bytes of `file`, behind all output so far, and counts them.
/// They should be in memory, or the loop waits for the disk.
///
/// After `WouldBlock`, flush and wait until `conn` is [`writable`]. After `Unsupported`, the
/// bytes must be read and written.
pub fn send_file(conn: Conn, file: &dyn OpenFile, offset: u64, len: usize) -> io::Result<usize> {
    on_loop(|core| core.send_file(conn, file, offset, len))
}
