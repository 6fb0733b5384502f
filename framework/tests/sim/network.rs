//! Names, Unix sockets, relays and UDP.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anser::net::{self, Datagram, UdpSocket};
use anser::sim::{self, SimulatedServer, Simulation};
use anser::{Conn, Server, coro, task, time};

use crate::support::{
    assert_done_or_reset, converse, crowd, echo, message, moment, read_to_end, reliable,
    round_trip, server, talk,
};

#[coro]
async fn proxy(client: Conn) -> io::Result<()> {
    let upstream = net::connect("unix:/run/backend").await.inspect_err(|_| client.abort())?;
    net::relay(client, *upstream).await?;
    drop(upstream);
    Ok(())
}

async fn proxied_echo() -> io::Result<SimulatedServer> {
    sim::start(Server::bind("unix:/run/backend").serve(echo)).await?;
    sim::start(server().serve(proxy)).await
}

#[test]
fn relay_passes_on_every_byte_and_each_half_close() {
    reliable(60).run(async || {
        let proxy = proxied_echo().await?;
        round_trip(*net::connect(proxy.local_addr()).await?, &message(19)).await?;
        crowd(&proxy, converse).await.into_iter().collect()
    });
}

#[test]
fn relay_never_turns_a_reset_into_a_clean_end() {
    Simulation::new().seeds(150).run(async || {
        crowd(&proxied_echo().await?, converse).await.into_iter().for_each(assert_done_or_reset);
        Ok(())
    });
}

#[test]
fn forwarding_that_is_given_up_loses_no_byte() {
    async fn fitful(conn: Conn) -> io::Result<()> {
        loop {
            if let Ok(outcome) = time::timeout(moment(), net::forward(conn, conn)).await {
                return outcome.map(drop);
            }
        }
    }

    reliable(60).run(async || {
        let server = sim::start(server().serve(fitful)).await?;
        let conn = net::connect(server.local_addr()).await?;
        round_trip(*conn, &sim::random_bytes(300_000)).await?;
        talk(*conn).await
    });
}

#[test]
fn idle_timeout_ends_a_half_closed_relay() {
    const MINUTE: Duration = Duration::from_mins(1);
    reliable(20).run(async || {
        let mute = async |_: Conn| time::sleep(MINUTE * 5).await;
        sim::start(Server::bind("unix:/run/backend").serve(mute)).await?;
        let proxy = sim::start(server().idle_timeout(Some(MINUTE)).serve(proxy)).await?;
        let (conn, began) = (net::connect(proxy.local_addr()).await?, time::now());
        conn.shutdown();
        assert_eq!(read_to_end(*conn).await.unwrap_err().kind(), ErrorKind::ConnectionReset);
        assert!((MINUTE..MINUTE * 3).contains(&began.elapsed()));
        Ok(())
    });
}

#[test]
fn name_leads_to_its_one_live_address_and_connects_that_are_given_up_leak_nothing() {
    reliable(100).run(async || {
        let ips = [[10, 0, 0, 1], [10, 0, 0, 2], [10, 0, 0, 3]].map(IpAddr::from);
        sim::set_host("db.internal", &ips);
        let live = SocketAddr::new(ips[sim::random(..3)], 5432);
        sim::start(Server::bind(live).serve(echo)).await?;
        for _ in 0..5 {
            _ = net::connect_timeout("db.internal:5432", moment()).await;
        }
        assert_eq!(net::connect("db.internal:5432").await?.peer_addr()?, live);
        assert!(net::connect("other.internal:5432").await.is_err());
        assert_eq!(net::connect("unix:/none").await.unwrap_err().kind(), ErrorKind::NotFound);
        Ok(())
    });
}

#[coro]
async fn answer_late(socket: UdpSocket, datagram: Datagram) -> io::Result<()> {
    time::sleep(moment()).await?;
    let Datagram { bytes, peer } = datagram;
    socket.send_to(bytes, peer).await
}

#[test]
fn datagrams_all_come_back_though_receives_are_given_up() {
    reliable(100).run(async || {
        let server = sim::start(server().serve_udp(answer_late)).await?;
        let socket = UdpSocket::bind("0.0.0.0:0".parse().unwrap())?;
        socket.connect(server.local_addr())?;
        let receive = async |socket: UdpSocket| loop {
            if let Ok(datagram) = time::timeout(moment(), socket.recv()).await {
                return datagram.unwrap().bytes.len();
            }
        };
        let receivers: Vec<_> = (0..20).map(|_| task::spawn(receive(socket.clone()))).collect();
        for size in 0..20 {
            socket.send(vec![0; size]).await?;
        }
        let mut sizes = Vec::new();
        for receiver in receivers {
            sizes.push(receiver.await?);
        }
        sizes.sort_unstable();
        assert!(sizes.into_iter().eq(0..20));

        server.drain();
        server.join().await?;
        socket.send("anyone?").await?;
        assert_eq!(socket.recv().await.unwrap_err().kind(), ErrorKind::ConnectionRefused);
        Ok(())
    });
}
