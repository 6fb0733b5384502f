//! Sending part of a file to a connection.

use std::io::{self, ErrorKind};
use std::ops::Range;

use anser_reactor::raw;

use super::{File, Operation, operation};
use crate::Conn;
use crate::task::yield_now;

/// Up to this size, a copy that joins the turn's other output is cheaper than `sendfile`.
const COPIED_MAX: usize = 16 << 10;
/// How much is read at a time, where the kernel cannot send it.
const PIECE_SIZE: usize = 256 << 10;
/// How much is sent in one turn of the loop.
const BURST_SIZE: usize = 2 << 20;

impl File {
    /// Sends `range` of the file to `conn`, behind the output so far, in constant memory.
    ///
    /// The kernel sends what it has cached without a copy. The last bytes may still be queued
    /// when this ends. If it is given up, some front part of the range has been sent. It fails
    /// with `UnexpectedEof` if the file ends before the range does.
    pub fn send(&self, conn: Conn, range: Range<u64>) -> Operation<()> {
        operation(self.clone().send_range(conn, range))
    }

    async fn send_range(self, conn: Conn, mut range: Range<u64>) -> io::Result<()> {
        let mut direct = true;
        while !range.is_empty() {
            let len = (range.end - range.start).min(BURST_SIZE as u64) as usize;
            let worthwhile = direct && len > COPIED_MAX;
            let cached = if worthwhile { self.0.cached(range.start, len) } else { 0 };
            let sent = if cached > 0 {
                raw::send_file(conn, &*self.0, range.start, cached)
            } else {
                let piece = self.read_at(range.start, len.min(PIECE_SIZE)).await?;
                let count = piece.len();
                conn.write(piece);
                Ok(count)
            };
            match sent {
                Ok(0) => {
                    let message = "the file ends before the range to send";
                    return Err(io::Error::new(ErrorKind::UnexpectedEof, message));
                }
                Ok(count) if range.start + count as u64 == range.end => break,
                Ok(count) => {
                    range.start += count as u64;
                    if count < cached {
                        raw::writable(conn).await?;
                    }
                }
                Err(error) if error.kind() == ErrorKind::Unsupported => direct = false,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    raw::writable(conn).await?;
                }
                Err(error) => return Err(error),
            }
            if conn.flush().await? == 0 {
                yield_now().await?;
            }
        }
        Ok(())
    }
}
