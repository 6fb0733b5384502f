//! The kernel's UDP sockets.

use std::collections::VecDeque;
use std::io;
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::RawFd;

use anser_pool::Buffer;
use rustix::net::SocketAddrAny;

use super::canonical;
use crate::Datagram;

const BATCH_MAX: usize = 32;
/// No datagram is longer, so none is cut short. Only the pages that they fill are touched.
const ROOM: usize = 64 << 10;

/// Takes a batch with one system call; true if it was full.
pub(super) fn recv_batch(fd: RawFd, into: &mut VecDeque<Datagram>) -> io::Result<bool> {
    let mut scratch = Buffer::with_capacity(BATCH_MAX * ROOM);
    let rooms = scratch.spare_capacity_mut().as_mut_ptr().cast::<u8>();
    let mut vectors: [libc::iovec; BATCH_MAX] = std::array::from_fn(|index| libc::iovec {
        iov_base: rooms.wrapping_add(index * ROOM).cast(),
        iov_len: ROOM,
    });
    let mut peers = [MaybeUninit::<libc::sockaddr_storage>::uninit(); BATCH_MAX];
    // SAFETY: All zeros are a valid `mmsghdr`.
    let mut headers: [libc::mmsghdr; BATCH_MAX] = unsafe { std::mem::zeroed() };
    for ((header, vector), peer) in headers.iter_mut().zip(&mut vectors).zip(&mut peers) {
        let header = &mut header.msg_hdr;
        (header.msg_iov, header.msg_iovlen) = (vector, 1);
        (header.msg_name, header.msg_namelen) = (peer.as_mut_ptr().cast(), size_of_val(peer) as _);
    }
    let (count_max, flags) = (BATCH_MAX as _, libc::MSG_DONTWAIT as _);
    // SAFETY: Each header points at a room and an address of its own, which outlive the call.
    let count =
        unsafe { libc::recvmmsg(fd, headers.as_mut_ptr(), count_max, flags, std::ptr::null_mut()) };
    let count = usize::try_from(count).map_err(|_| io::Error::last_os_error())?;
    for (index, libc::mmsghdr { msg_hdr, msg_len }) in headers[..count].iter().enumerate() {
        // SAFETY: The kernel wrote the address, and that many bytes of the room.
        let (peer, bytes) = unsafe {
            (
                SocketAddrAny::read(msg_hdr.msg_name.cast(), msg_hdr.msg_namelen),
                std::slice::from_raw_parts(rooms.add(index * ROOM), ROOM.min(*msg_len as usize)),
            )
        };
        // A copy, so that a small datagram holds a small buffer.
        let peer = canonical(SocketAddr::try_from(peer)?);
        into.push_back(Datagram { bytes: bytes.into(), peer });
    }
    Ok(count == BATCH_MAX)
}
