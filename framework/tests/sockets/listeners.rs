//! Unix sockets, adopted listeners and UDP.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Barrier, mpsc};

use anser::net::{self, Address, Datagram};
use anser::{Driver, Server, task, time};

use crate::support::{PATIENCE, connect, echo, millis, noise, round_trip, run, server};

on_both_drivers!(
    unix_socket_replaces_only_a_stale_file_and_removes_its_own,
    connect_waits_for_room_in_a_unix_backlog,
    adopted_sockets_are_served_by_all_workers,
    proxy_header_gives_addresses_to_tcp_and_unix_connections,
    datagrams_of_every_size_come_back_whole,
    each_datagram_of_a_batch_reaches_one_of_the_waiting_tasks,
    drain_handles_every_datagram_that_left_the_socket,
);

fn two_workers(driver: Driver) -> Server {
    Server::new().driver(driver).workers(2).pin(false)
}

fn check_unix_echo(mut stream: UnixStream) {
    stream.write_all(b"ping").unwrap();
    stream.shutdown(std::net::Shutdown::Write).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    assert_eq!(answer, "ping");
}

fn unix_socket_replaces_only_a_stale_file_and_removes_its_own(driver: Driver) {
    // Alone, since a child that another test starts would keep a closed listener alive a moment.
    crate::support::alone(|| {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("socket");
        let start =
            || two_workers(driver).listen(format!("unix:{}", path.display())).serve(echo).start();

        std::fs::write(&path, "precious").unwrap();
        assert_eq!(start().unwrap_err().kind(), ErrorKind::AddrInUse);
        assert_eq!(std::fs::read(&path).unwrap(), b"precious");
        std::fs::remove_file(&path).unwrap();

        drop(UnixListener::bind(&path).unwrap());
        let server = start().unwrap();
        assert_eq!(server.addresses(), [Address::Unix(path.clone())]);
        assert_eq!(start().unwrap_err().kind(), ErrorKind::AddrInUse);
        (0..20).for_each(|_| check_unix_echo(UnixStream::connect(&path).unwrap()));
        server.drain();
        server.join().unwrap();
        assert!(!path.exists());
    });
}

fn connect_waits_for_room_in_a_unix_backlog(driver: Driver) {
    let name = format!("unix:@anser-test-{}-{driver}", std::process::id());
    run(driver, async move {
        let address = net::resolve(&name).await?.remove(0);
        let listener = socket2::Socket::new(socket2::Domain::UNIX, socket2::Type::STREAM, None)?;
        listener.bind(&address.to_kernel()?)?;
        listener.listen(0)?;
        let _first = net::connect(&name).await?;
        let second = task::spawn(net::connect(&name));
        time::sleep(millis(30)).await?;
        assert!(!second.is_finished());
        let _accepted = listener.accept()?;
        second.await?.map(drop)
    });
}

async fn echo_datagram(socket: net::UdpSocket, datagram: Datagram) -> io::Result<()> {
    assert!(datagram.bytes != "panic");
    socket.send_to(datagram.bytes, datagram.peer).await
}

fn udp_client(server: std::net::SocketAddr) -> UdpSocket {
    let client = UdpSocket::bind((server.ip(), 0)).unwrap();
    client.connect(server).unwrap();
    client.set_read_timeout(Some(PATIENCE)).unwrap();
    client
}

fn check_udp_echo(client: &UdpSocket, message: &[u8]) {
    client.send(message).unwrap();
    let mut answer = vec![0; 1 << 16];
    let len = client.recv(&mut answer).unwrap();
    assert!(answer[..len] == *message);
}

fn adopted_sockets_are_served_by_all_workers(driver: Driver) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("socket");
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let early = connect(tcp.local_addr().unwrap());
    let server = two_workers(driver).adopt(tcp).adopt(UnixListener::bind(&path).unwrap());
    let server = server.serve(echo).adopt(UdpSocket::bind("127.0.0.1:0").unwrap());
    let server = server.serve_udp(echo_datagram).start().unwrap();
    round_trip(&early, b"from the backlog");
    check_unix_echo(UnixStream::connect(&path).unwrap());
    check_udp_echo(&udp_client(server.local_addrs()[1]), b"datagram");
    drop(server);
    assert!(path.exists(), "the file is its maker's");

    let refused = two_workers(driver).adopt(early).serve(echo).start().unwrap_err();
    assert!(refused.to_string().ends_with("not a listening stream socket"), "{refused}");
}

fn proxy_header_gives_addresses_to_tcp_and_unix_connections(driver: Driver) {
    fn check(mut stream: impl Read + Write) {
        stream.write_all(b"PROXY TCP6 ::1 ::2 3 4\r\nhello").unwrap();
        assert_eq!(crate::support::read_to_end(stream), b"[::1]:3 [::2]:4 5");
    }
    let describe = async |conn: anser::Conn| {
        let count = conn.recv().await?;
        conn.write(format!("{} {} {count}", conn.peer_addr()?, conn.local_addr()?));
        io::Result::Ok(())
    };
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("socket");
    let server = server(driver).listen(format!("unix:{}", path.display())).proxy_protocol(true);
    let server = server.serve(describe).start().unwrap();
    check(connect(server.local_addr()));
    check(UnixStream::connect(path).unwrap());
}

fn datagrams_of_every_size_come_back_whole(driver: Driver) {
    let server = server(driver).listen("[::1]:0").workers(2).serve_udp(echo_datagram);
    let server = server.start().unwrap();
    for &address in server.local_addrs() {
        let client = udp_client(address);
        client.send(b"panic").unwrap();
        for size in [0, 1, 0, 1500, 65_507, 0] {
            check_udp_echo(&client, noise(size, size));
        }
    }
    let rival = two_workers(driver).listen(server.local_addr()).serve_udp(echo_datagram);
    assert_eq!(rival.start().unwrap_err().kind(), ErrorKind::AddrInUse);
    server.drain();
    server.join().unwrap();
}

/// The first handler holds the core while the rest arrive and the drain is ordered. The receiving
/// task then uses up its turn in the middle of a batch, and the drain begins.
fn drain_handles_every_datagram_that_left_the_socket(driver: Driver) {
    const COUNT: usize = 200;
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let (gate, (handled, notes)) = (Arc::new(Barrier::new(2)), mpsc::channel());
    let held = gate.clone();
    let handler = move |_, datagram: Datagram| {
        if *datagram.bytes == *b"hold" {
            (0..2).for_each(|_| _ = held.wait());
        } else {
            handled.send(()).unwrap();
        }
        async {}
    };
    let server = Server::new().adopt(socket.try_clone().unwrap()).driver(driver).workers(1);
    let server = server.serve_udp(handler).start().unwrap();
    let client = udp_client(socket.local_addr().unwrap());
    client.send(b"hold").unwrap();
    gate.wait();
    (0..COUNT).for_each(|_| _ = client.send(b"?").unwrap());
    server.drain();
    gate.wait();
    server.join().unwrap();
    let left = std::iter::from_fn(|| socket.recv(&mut [0]).ok()).count();
    assert_eq!(notes.try_iter().count() + left, COUNT);
}

fn each_datagram_of_a_batch_reaches_one_of_the_waiting_tasks(driver: Driver) {
    run(driver, async {
        let socket = net::UdpSocket::adopt(UdpSocket::bind("127.0.0.1:0")?)?;
        assert!(time::timeout(millis(5), socket.recv()).await.is_err());
        let waiting: Vec<_> = (0..70).map(|_| task::spawn_now(socket.recv())).collect();
        let sender = net::UdpSocket::bind("127.0.0.1:0".parse().unwrap())?;
        sender.connect(socket.local_addr()?)?;
        for size in 0..70 {
            sender.send(noise(0, size)).await?;
        }
        let mut sizes = Vec::new();
        for task in waiting {
            let datagram = task.await??;
            assert_eq!(datagram.peer, sender.local_addr()?);
            sizes.push(datagram.bytes.len());
        }
        sizes.sort_unstable();
        assert!(sizes.into_iter().eq(0..70));
        let too_long = sender.send(noise(0, 70_000)).await.unwrap_err();
        assert_eq!(too_long.raw_os_error(), Some(libc::EMSGSIZE));
        Ok(())
    });
}
