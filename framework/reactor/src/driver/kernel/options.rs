//! Setting options on the kernel's sockets.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use socket2::{Socket, TcpKeepalive};

use crate::SocketOption;

pub(super) fn set(socket: &Socket, option: SocketOption) -> io::Result<()> {
    let size = |bytes: u32| bytes.min(i32::MAX as u32) as usize;
    match option {
        SocketOption::NoDelay(on) => socket.set_tcp_nodelay(on),
        SocketOption::KeepAlive(None) => socket.set_keepalive(false),
        SocketOption::KeepAlive(Some(silence)) => {
            let silence = silence.max(Duration::from_secs(1));
            socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(silence))
        }
        SocketOption::UserTimeout(timeout) => socket.set_tcp_user_timeout(timeout),
        SocketOption::SendBuffer(bytes) => socket.set_send_buffer_size(size(bytes)),
        SocketOption::UnsentMax(bytes) => socket.set_tcp_notsent_lowat(bytes),
        SocketOption::RecvBuffer(bytes) => socket.set_recv_buffer_size(size(bytes)),
        SocketOption::Hops(hops) => {
            // An IPv6 socket may carry IPv4 too.
            if socket.local_addr()?.is_ipv6() {
                socket.set_unicast_hops_v6(hops.into())?;
            }
            socket.set_ttl_v4(hops.into())
        }
        SocketOption::Broadcast(on) => socket.set_broadcast(on),
        SocketOption::JoinMulticast(IpAddr::V4(group)) => {
            socket.join_multicast_v4(&group, &Ipv4Addr::UNSPECIFIED)
        }
        SocketOption::LeaveMulticast(IpAddr::V4(group)) => {
            socket.leave_multicast_v4(&group, &Ipv4Addr::UNSPECIFIED)
        }
        SocketOption::JoinMulticast(IpAddr::V6(group)) => socket.join_multicast_v6(&group, 0),
        SocketOption::LeaveMulticast(IpAddr::V6(group)) => socket.leave_multicast_v6(&group, 0),
    }
}
