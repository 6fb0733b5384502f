//! Queues, closing and moving work through TLS as they do without it.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::LazyLock;

use anser::net::Stream;
use anser::sim::{self, Simulation};
use anser::tls::{Acceptor, Connector, Identity, Roots, self_signed};
use anser::{Conn, Server, net, time};

use crate::moving::hop;
use crate::rebalancing::count_moves;
use crate::support::{
    assert_done_or_reset, crowd, echo, message, moment, read_to_end, reliable, server, talk,
};

static KEY: LazyLock<(Identity, Roots)> = LazyLock::new(|| self_signed(&["localhost"]).unwrap());

fn secure_server() -> Server {
    server().tls(Acceptor::new([KEY.0.clone()]).unwrap())
}

async fn connect(address: SocketAddr) -> io::Result<Stream> {
    let stream = net::connect(address).await?;
    Connector::trusting(KEY.1.clone())?.handshake(*stream, "localhost").await?;
    Ok(stream)
}

async fn converse(server: Server) -> io::Result<Vec<io::Result<()>>> {
    Ok(crowd(&sim::start(server).await?, async |address| talk(*connect(address).await?).await)
        .await)
}

async fn check_hopping_echo() -> io::Result<()> {
    converse(secure_server().workers(3).serve_movable(hop)).await?.into_iter().collect()
}

#[test]
fn connections_keep_every_byte_as_they_move() {
    reliable(60).run(check_hopping_echo);
}

#[test]
fn rebalanced_connections_keep_every_byte() {
    assert!(count_moves(8, secure_server, connect) > 8);
}

#[test]
fn reset_is_never_taken_for_a_clean_end() {
    Simulation::new().seeds(60).run(async || {
        converse(secure_server().serve(echo)).await?.into_iter().for_each(assert_done_or_reset);
        Ok(())
    });
}

#[test]
fn flush_counts_plaintext_and_close_delivers_it_despite_unread_input() {
    reliable(60).run(async || {
        let pieces: Vec<_> = (0..4).map(|_| message(18)).collect();
        let expected = pieces.concat();
        let answer = async |conn: Conn, pieces: Vec<Vec<u8>>| {
            for piece in pieces {
                conn.write(piece);
                if let queued @ 1.. = conn.queued() * sim::random(..2) {
                    assert_eq!((conn.flush().await.unwrap(), conn.queued()), (queued, 0));
                }
            }
        };
        let server = secure_server().serve(move |conn| answer(conn, pieces.clone()));
        let conn = connect(sim::start(server).await?.local_addr()).await?;
        conn.write(message(16));
        assert!(read_to_end(*conn).await? == expected);
        Ok(())
    });
}

#[test]
fn server_that_stops_at_any_point_never_makes_a_part_look_whole() {
    reliable(60).run(async || {
        let whole = message(19);
        let size = whole.len();
        let answer = move |conn: Conn| {
            conn.write(&whole);
            async {}
        };
        let server = sim::start(secure_server().serve(answer)).await?;
        let client = async { read_to_end(*connect(server.local_addr()).await?).await };
        let stop = async { time::sleep(moment() * 3).await.map(|()| server.stop()) };
        let (received, stopped) = anser::join(client, stop).await;
        match received {
            Ok(received) => assert_eq!(received.len(), size),
            Err(error) => assert_ne!(error.kind(), ErrorKind::InvalidData),
        }
        stopped
    });
}

#[test]
fn seed_replays_although_the_keys_are_random() {
    for seed in 0..5 {
        let run = || reliable(1).try_seed(seed, check_hopping_echo).unwrap();
        assert_eq!(run(), run());
    }
}

#[test]
fn relayed_bulk_is_decrypted_one_way_and_encrypted_the_other() {
    reliable(10).run(async || {
        let backend = sim::start(Server::bind("10.0.0.2:80").serve(echo)).await?.local_addr();
        let relay = move |client| async move {
            net::relay(client, *net::connect(backend).await?).await.map(drop)
        };
        let conn = connect(sim::start(secure_server().serve(relay)).await?.local_addr()).await?;
        crate::support::round_trip(*conn, &sim::random_bytes(300_000)).await?;
        talk(*conn).await
    });
}
