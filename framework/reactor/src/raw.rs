//! The calls that never wait, from which `anser::fs` and `anser::net` make their operations.

use std::io;
use std::time::Duration;

use crate::conn::on_loop;
use crate::core::{Core, try_with_core};
use crate::driver::{Host, Kernel, Resolver};
pub use crate::socket::Proxied;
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

/// Waits until the kernel may have input for `conn`, without receiving it.
pub fn readable(conn: Conn) -> Until {
    Until(Wait::Watch { conn, condition: Condition::Readable })
}

/// Whether the next input of `from` is still with the kernel, and could be [spliced](splice).
pub fn can_splice(from: Conn, to: Conn) -> bool {
    try_with_core(|core| core.splice_slots(from, to)).flatten().is_some()
}

/// Has the kernel move input of `from` to `to`, and counts it. What `to` has no room for joins
/// its queue. After 0, a receive finds out why.
pub fn splice(from: Conn, to: Conn) -> usize {
    try_with_core(|core| core.splice(from, to)).flatten().unwrap_or(0)
}

/// Whether `conn` is open both ways, with no input here or in the kernel.
pub fn is_quiet(conn: Conn) -> bool {
    conn.with(Core::is_quiet).unwrap_or(false)
}

/// Consumes a proxy's header of `size` bytes, and gives `conn` the addresses that it named.
/// The next receive counts whatever came behind it.
pub fn end_proxy_header(conn: Conn, size: usize, addresses: Option<Proxied>) {
    conn.with(|core, slot| {
        core.sockets.take_input(slot, size);
        core.sockets.report_input_again(slot);
        core.sockets.set_proxied(slot, addresses);
    });
}

/// The [idle timeout](crate::Limits::idle_timeout) of `conn`.
pub fn idle_timeout(conn: Conn) -> Option<Duration> {
    conn.with(|core, slot| core.sockets.limits(slot).idle_timeout)?
}

/// How this thread's loop looks names up; as the system does, if there is no loop.
pub fn resolver() -> Resolver {
    try_with_core(|core| core.host.resolver()).unwrap_or_else(|| Kernel::default().resolver())
}
