//! Connecting, adopting, pooling and forwarding on real sockets.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener};
use std::os::unix::net::UnixStream;
use std::thread;

use anser::net::{self, Pool, Readiness, SocketOption, Stream};
use anser::{Conn, Driver, ServerHandle, task, time};
use socket2::{Domain, SockRef, Socket, Type};

use crate::support::{
    PATIENCE, alone, connect, echo, eventually, millis, noise, open_descriptors, read_to_end,
    reset, round_trip, run, server,
};

on_both_drivers!(
    every_address_is_tried_and_names_resolve,
    connects_that_time_out_leak_no_descriptor,
    adopted_stream_is_read_and_written_by_two_tasks,
    options_reach_the_socket,
    pool_hands_on_only_connections_that_are_still_quiet,
    any_descriptor_can_be_watched_again_and_again,
    relay_carries_bulk_and_half_closes_both_ways,
    relay_stops_reading_while_the_other_side_does,
    relay_passes_a_reset_on,
);

async fn ask(conn: Conn, message: &[u8]) -> io::Result<()> {
    conn.write(message);
    while conn.input().len() < message.len() {
        assert!(conn.recv().await? > 0);
    }
    assert!(conn.take_input() == message);
    Ok(())
}

/// A port that is taken, and on which nothing listens yet.
fn reserve() -> (Socket, SocketAddr) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, address)
}

/// A listener whose backlog is full, so that it answers no further client.
fn silent() -> (impl Sized, SocketAddr) {
    let (socket, address) = reserve();
    socket.listen(0).unwrap();
    ((socket, connect(address)), address)
}

fn every_address_is_tried_and_names_resolve(driver: Driver) {
    let server = server(driver).serve(echo).start().unwrap();
    let (good, (_reserved, refusing), (_full, silent)) = (server.local_addr(), reserve(), silent());
    run(driver, async move {
        let stream = net::connect(vec![refusing, silent, good]).await?;
        assert_eq!(stream.peer_addr()?, good);
        ask(*net::connect(("localhost", good.port())).await?, b"by name").await?;
        let refused = net::connect(refusing).await.unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::ConnectionRefused);
        for bad in ["localhost", "localhost:port", "unix:", ""] {
            let error = net::connect(bad).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidInput, "{bad}: {error}");
        }
        Ok(())
    });
}

fn connects_that_time_out_leak_no_descriptor(driver: Driver) {
    alone(|| {
        let (_full, silent) = silent();
        run(driver, async move {
            let before = open_descriptors();
            for wait in (0..20).map(millis) {
                let late = net::connect_timeout(vec![silent; 3], wait).await.unwrap_err();
                assert_eq!(late.kind(), ErrorKind::TimedOut);
            }
            let cancelled = task::spawn_now(net::connect(vec![silent; 2]));
            cancelled.cancel();
            assert_eq!(cancelled.await?.unwrap_err().raw_os_error(), Some(libc::ECANCELED));
            time::timeout(PATIENCE, async {
                while open_descriptors() > before {
                    time::sleep(millis(5)).await?;
                }
                Ok(())
            })
            .await?
        });
    });
}

fn adopted_stream_is_read_and_written_by_two_tasks(driver: Driver) {
    let (ours, theirs) = UnixStream::pair().unwrap();
    let mirror = thread::spawn(move || io::copy(&mut &theirs, &mut &theirs).unwrap());
    run(driver, async move {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        assert_eq!(Stream::adopt(listener).unwrap_err().kind(), ErrorKind::InvalidInput);
        let stream = Stream::adopt(ours)?;
        let conn = *stream;
        assert_eq!(conn.peer_addr().unwrap_err().kind(), ErrorKind::Unsupported);
        let writer = task::spawn(async move {
            for seed in 0..4 {
                conn.write(noise(seed, 1 << 20));
                conn.flush().await?;
            }
            conn.shutdown();
            io::Result::Ok(())
        });
        let mut received = Vec::new();
        while conn.recv().await? > 0 {
            received.extend_from_slice(&conn.take_input());
        }
        assert!(received.chunks(1 << 20).eq((0..4).map(|seed| noise(seed, 1 << 20))));
        writer.await?
    });
    assert_eq!(mirror.join().unwrap(), 4 << 20);
}

fn options_reach_the_socket(driver: Driver) {
    let server = server(driver).serve(echo).start().unwrap();
    let address = server.local_addr();
    run(driver, async move {
        let stream = net::connect(address).await?;
        let socket = Socket::from(stream.duplicate_fd()?);
        assert!(socket.tcp_nodelay()? && socket.keepalive()?);
        stream.set_option(SocketOption::NoDelay(false))?;
        stream.set_option(SocketOption::KeepAlive(Some(millis(7000))))?;
        stream.set_option(SocketOption::Hops(9))?;
        assert_eq!(socket.tcp_keepalive_time()?, millis(7000));
        assert_eq!((socket.tcp_nodelay()?, socket.ttl_v4()?), (false, 9));
        Ok(())
    });
}

fn pool_hands_on_only_connections_that_are_still_quiet(driver: Driver) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    run(driver, async move {
        let pool = Pool::new(listener.local_addr()?).idle_max(1);
        let borrow = || {
            let pool = pool.clone();
            task::spawn(async move {
                let stream = pool.get().await.unwrap();
                let conn = *stream;
                pool.put(stream);
                conn
            })
        };
        let first = borrow().await?;
        assert_eq!(borrow().await?, first);
        drop(listener.accept()?);
        first.closed().await?;
        let second = borrow().await?;
        assert_ne!(second, first);
        let (mut backend, _) = listener.accept()?;
        backend.write_all(b"unasked")?;
        Readiness::new(second.duplicate_fd()?)?.readable().await?;
        assert!(pool.take().is_none());
        Ok(())
    });
}

fn any_descriptor_can_be_watched_again_and_again(driver: Driver) {
    run(driver, async {
        let (mut reader, mut writer) = io::pipe()?;
        for _ in 0..3 {
            let readiness = Readiness::new(&reader)?;
            assert!(time::timeout(millis(20), readiness.readable()).await.is_err());
            writer.write_all(b"x")?;
            readiness.readable().await?;
            readiness.readable().await?;
            reader.read_exact(&mut [0])?;
            drop(readiness);
            time::sleep(millis(2)).await?;
        }
        rustix::io::ioctl_fionbio(&writer, true)?;
        while writer.write(&[0; 4096]).is_ok() {}
        let room = Readiness::new(&writer)?;
        assert!(time::timeout(millis(20), room.writable()).await.is_err());
        reader.read_exact(&mut [0; 4096])?;
        room.writable().await
    });
}

/// A proxy, and the listener behind it.
fn proxy(driver: Driver) -> (ServerHandle, TcpListener) {
    let backend = TcpListener::bind("127.0.0.1:0").unwrap();
    let upstream = backend.local_addr().unwrap();
    let relay = move |client| async move {
        net::relay(client, *net::connect(upstream).await?).await.map(drop)
    };
    (server(driver).serve(relay).start().unwrap(), backend)
}

fn relay_carries_bulk_and_half_closes_both_ways(driver: Driver) {
    let (proxy, backend) = proxy(driver);
    let mirror = thread::spawn(move || {
        let (mut stream, _) = backend.accept().unwrap();
        io::copy(&mut &stream, &mut &stream).unwrap();
        stream.write_all(b"after the end").unwrap();
    });
    let client = connect(proxy.local_addr());
    for (seed, size) in [1, 70_000, 70_000, 5, 5, 5, 5, 5, 5, 40_000].into_iter().enumerate() {
        round_trip(&client, noise(seed, size));
    }
    let bulk: Vec<u8> = (0..24).map(|seed| noise(seed, 1 << 20)).collect::<Vec<_>>().concat();
    let received = thread::scope(|scope| {
        scope.spawn(|| {
            (&client).write_all(&bulk).unwrap();
            client.shutdown(Shutdown::Write).unwrap();
        });
        thread::sleep(millis(100));
        read_to_end(&client)
    });
    assert!(received.strip_suffix(b"after the end") == Some(&bulk));
    mirror.join().unwrap();
}

fn relay_stops_reading_while_the_other_side_does(driver: Driver) {
    let (proxy, backend) = proxy(driver);
    let ends = [connect(proxy.local_addr()), backend.accept().unwrap().0];
    let sent = ends.each_ref().map(|mut end| {
        end.set_write_timeout(Some(millis(200))).unwrap();
        let (block, mut sent) = (noise(0, 1 << 20), 0);
        while let Ok(count) = end.write(&block[sent % block.len()..]) {
            sent += count;
            assert!(sent < 200 << 20, "the proxy takes without end");
        }
        end.shutdown(Shutdown::Write).unwrap();
        sent
    });
    for (end, sent) in ends.iter().rev().zip(sent) {
        let received = read_to_end(end);
        assert_eq!(received.len(), sent);
        assert!(received.chunks(1 << 20).all(|block| block == noise(0, block.len())));
    }
}

fn relay_passes_a_reset_on(driver: Driver) {
    let (proxy, backend) = proxy(driver);
    for size in [1, 1 << 20] {
        let (mut client, mut upstream) = (connect(proxy.local_addr()), backend.accept().unwrap().0);
        thread::scope(|scope| {
            scope.spawn(|| upstream.write_all(noise(0, size)).unwrap());
            client.read_exact(&mut vec![0; size]).unwrap();
        });
        reset(upstream);
        let reset = || SockRef::from(&client).take_error().unwrap().is_some();
        eventually("the client is reset", reset);
    }
}
