//! How a session begins and ends, and what it costs meanwhile.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr};
use std::sync::mpsc;
use std::time::Instant;
use std::{iter, thread};

use anser::tls::Connector;
use anser::tls::rustls::NamedGroup;
use anser::{Conn, Driver, ServerHandle, block_on_driver, net, task};

use super::support::*;
use crate::support as plain;

on_both_drivers!(
    stream_that_is_cut_is_told_from_a_clean_end,
    forged_record_fails_the_connection_after_what_was_authentic,
    plain_http_is_closed_at_once_and_reaches_no_handler,
    client_that_stalls_in_the_handshake_is_closed,
    drain_does_not_wait_for_a_client_that_never_begins,
    tls_begins_after_plaintext_and_takes_none_of_it_for_its_own,
    key_update_and_single_bytes_lose_nothing,
    key_exchange_is_post_quantum,
    file_is_sent_encrypted,
    idle_connection_is_small_again_after_a_large_message,
    storm_of_handshakes_is_spread_over_turns,
);

type Ending = (Vec<u8>, Result<usize, ErrorKind>);

/// A server that reports its input and how that ended, and then says goodbye.
fn listener(driver: Driver) -> (ServerHandle, mpsc::Receiver<Ending>) {
    let (report, reports) = mpsc::channel();
    let handler = async |conn: Conn, report: mpsc::Sender<Ending>| {
        conn.write("hello");
        let mut ending = Ok(1);
        while let Ok(1..) = ending {
            ending = conn.recv().await.map_err(|error| error.kind());
        }
        report.send((conn.input().to_vec(), ending)).unwrap();
        conn.write("goodbye");
    };
    (server(driver).serve(move |conn| handler(conn, report.clone())).start().unwrap(), reports)
}

fn stream_that_is_cut_is_told_from_a_clean_end(driver: Driver) {
    let (server, reports) = listener(driver);
    for (clean, ending) in [(true, Ok(0)), (false, Err(ErrorKind::UnexpectedEof))] {
        let mut client = connect(server.local_addr());
        expect(&client, b"hello");
        client.write_all(b"all of it").unwrap();
        match clean {
            true => client.send(|session| session.send_close_notify()).unwrap(),
            false => client.socket.shutdown(Shutdown::Write).unwrap(),
        }
        assert_eq!(reports.recv_timeout(PATIENCE).unwrap(), (b"all of it".to_vec(), ending));
        assert_eq!(read_to_end(&client), b"goodbye");
    }
}

fn forged_record_fails_the_connection_after_what_was_authentic(driver: Driver) {
    let (server, reports) = listener(driver);
    let mut client = connect(server.local_addr());
    expect(&client, b"hello");
    let record = |text| client.records(|session| session.writer().write_all(text).unwrap());
    let mut records = [record(b"authentic").unwrap(), record(b"forged").unwrap()].concat();
    *records.last_mut().unwrap() ^= 1;
    client.socket.write_all(&records).unwrap();
    let expected = (b"authentic".to_vec(), Err(ErrorKind::InvalidData));
    assert_eq!(reports.recv_timeout(PATIENCE).unwrap(), expected);
    assert_eq!(
        client.read(&mut [0]).unwrap_err().to_string(),
        "received fatal alert: BadRecordMac"
    );
}

fn plain_http_is_closed_at_once_and_reaches_no_handler(driver: Driver) {
    let server = plain::server(driver).tls(acceptor().handshake_timeout(PATIENCE * 10));
    let server = server.serve(async |conn: Conn| conn.write("secret")).start().unwrap();
    let mut client = plain::connect(server.local_addr());
    client.write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    assert!(matches!(read_to_end(&client)[..], [21, _, _, 0, 2, 2, _]), "expected a fatal alert");
}

fn client_that_stalls_in_the_handshake_is_closed(driver: Driver) {
    let server = plain::server(driver).tls(acceptor().handshake_timeout(millis(100)));
    let server = server.serve(echo).start().unwrap();
    for opening in [&[][..], &[22, 3, 1, 2, 0, 1]] {
        let start = Instant::now();
        let mut client = plain::connect(server.local_addr());
        client.write_all(opening).unwrap();
        assert_eq!(read_to_end(&client), b"");
        assert!(start.elapsed() >= millis(100));
    }
}

fn drain_does_not_wait_for_a_client_that_never_begins(driver: Driver) {
    let server = plain::server(driver).tls(acceptor().handshake_timeout(PATIENCE * 10));
    let server = server.drain_timeout(PATIENCE * 10).serve(echo).start().unwrap();
    let (silent, idle) = (plain::connect(server.local_addr()), connect(server.local_addr()));
    round_trip(&idle, b"once");
    server.drain();
    assert_eq!((read_to_end(&silent), read_to_end(&idle)), (vec![], vec![]));
    server.join().unwrap();
}

fn tls_begins_after_plaintext_and_takes_none_of_it_for_its_own(driver: Driver) {
    let handler = async |conn: Conn| {
        conn.recv().await?;
        conn.consume("STARTTLS".len());
        assert_eq!(conn.tls(), None);
        conn.write("go");
        acceptor().handshake(conn).await?;
        echo(conn).await
    };
    let server = plain::server(driver).serve(handler).start().unwrap();
    let [honest, injecting] = ["STARTTLS", "STARTTLSinjected"].map(|opening| {
        let mut socket = plain::connect(server.local_addr());
        socket.write_all(opening.as_bytes()).unwrap();
        expect(&socket, b"go");
        Client::on(socket)
    });
    round_trip(&honest, b"secret");
    assert!((&injecting).write_all(b"secret").is_err());
}

fn key_update_and_single_bytes_lose_nothing(driver: Driver) {
    let server = server(driver).serve(echo).start().unwrap();
    let client = connect(server.local_addr());
    for round in 0..3 {
        let records = client.records(|session| {
            session.refresh_traffic_keys().unwrap();
            session.writer().write_all(noise(round, 100)).unwrap();
        });
        records.unwrap().chunks(1).for_each(|byte| (&client.socket).write_all(byte).unwrap());
        expect(&client, noise(round, 100));
    }
}

fn key_exchange_is_post_quantum(driver: Driver) {
    let (server, mut group) = (server(driver).serve(echo).start().unwrap(), None);
    let client = connect(server.local_addr());
    client.send(|session| group = session.negotiated_key_exchange_group()).unwrap();
    assert_eq!(group.unwrap().name(), NamedGroup::X25519MLKEM768);
}

fn file_is_sent_encrypted(driver: Driver) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, noise(1, 1 << 20)).unwrap();
    let path = file.path().to_owned();
    let send = async |conn: Conn, path| anser::fs::open(path).await?.send(conn, 5..900_000).await;
    let server = server(driver).serve(move |conn| send(conn, path.clone())).start().unwrap();
    assert!(read_to_end(&connect(server.local_addr())) == noise(1, 1 << 20)[5..900_000]);
}

fn idle_connection_is_small_again_after_a_large_message(driver: Driver) {
    const COUNT: usize = 100;
    alone(|| {
        let server = server(driver).serve(echo).start().unwrap();
        // The client's session is dropped, so that only the server's is counted.
        let open = || {
            let client = connect(server.local_addr());
            round_trip(&client, noise(0, 20_000));
            client.socket
        };
        let mut sockets = Vec::with_capacity(2 * COUNT);
        let [before, after] = [(); 2].map(|()| {
            sockets.extend(iter::repeat_with(open).take(COUNT));
            // Time for the pools to let go of what the messages needed.
            thread::sleep(millis(2500));
            heap_size()
        });
        let each = after.saturating_sub(before) / COUNT;
        assert!(each <= 4000, "{each} bytes");
    });
}

fn storm_of_handshakes_is_spread_over_turns(driver: Driver) {
    async fn shake_hands(connector: Connector, address: SocketAddr) -> io::Result<()> {
        let stream = net::connect(address).await?;
        connector.handshake(*stream, "localhost").await
    }

    let server = server(driver).serve(echo).start().unwrap();
    let address = server.local_addr();
    let count_by_turn = async move {
        let connector = Connector::trusting(roots()).unwrap().handshake_timeout(PATIENCE);
        let spawn = |_| task::spawn(shake_hands(connector.clone(), address));
        let mut storm: Vec<_> = (0..40).map(spawn).collect();
        while !storm.is_empty() {
            // The server's answers pile up meanwhile.
            thread::sleep(millis(10));
            task::yield_now().await.unwrap();
            let before = storm.len();
            let unfinished = |it: task::JoinHandle<io::Result<()>>| {
                it.try_join().map(|outcome| outcome.flatten().unwrap()).err()
            };
            storm = storm.into_iter().filter_map(unfinished).collect();
            assert!(before - storm.len() <= 4, "{} in one turn", before - storm.len());
        }
    };
    block_on_driver(driver, count_by_turn).unwrap();
}
