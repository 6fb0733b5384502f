//! A PROXY protocol header gives a connection its addresses, however it arrives.

use std::io::{self, ErrorKind};
use std::time::Duration;

use anser::net::{self, Stream};
use anser::sim::{self, Faults};
use anser::{Conn, Server, coro, time, worker};

use crate::support::{echo, expect, message, moment, reliable, round_trip, server, talk};

const V1: &[u8] = b"PROXY TCP4 192.0.2.1 198.51.100.2 5000 443\r\n";
const V4_ADDRESSES: [u8; 12] = [192, 0, 2, 1, 198, 51, 100, 2, 0x13, 0x88, 1, 0xbb];
const V4_TEXT: &str = "192.0.2.1:5000 198.51.100.2:443";

fn v2(command: u8, family: u8, rest: &[u8]) -> Vec<u8> {
    let length = u16::try_from(rest.len()).unwrap().to_be_bytes();
    [&b"\r\n\r\n\0\r\nQUIT\n"[..], &[0x20 | command, family], &length, rest].concat()
}

/// A header of version 2 that an extension fills up to `size`.
fn padded(size: usize) -> Vec<u8> {
    let padding = vec![0; size - 31];
    let length = u16::try_from(padding.len()).unwrap().to_be_bytes();
    v2(1, 0x11, &[&V4_ADDRESSES[..], &[4], &length, &padding].concat())
}

/// Each header, and the addresses that it names, if any.
fn headers() -> Vec<(Vec<u8>, Option<&'static str>)> {
    let v6 = [&1u128.to_be_bytes()[..], &2u128.to_be_bytes(), &[0, 3, 0, 4]].concat();
    vec![
        (V1.into(), Some(V4_TEXT)),
        (b"PROXY TCP6 ::1 ::2 3 4\r\n".into(), Some("[::1]:3 [::2]:4")),
        (b"PROXY UNKNOWN\r\n".into(), None),
        (b"PROXY UNKNOWN ::1 ::2 3 4\r\n".into(), None),
        (v2(1, 0x11, &V4_ADDRESSES), Some(V4_TEXT)),
        (v2(1, 0x21, &v6), Some("[::1]:3 [::2]:4")),
        (v2(1, 0x31, &[0; 216]), None),
        (v2(0, 0, &[]), None),
        (v2(0, 0x11, &V4_ADDRESSES), None),
        (padded(4096), Some(V4_TEXT)),
    ]
}

fn addresses(conn: Conn) -> io::Result<String> {
    Ok(format!("{} {}", conn.peer_addr()?, conn.local_addr()?))
}

/// Answers each byte with the addresses, and then moves on to the next worker.
#[coro]
async fn tell_addresses(conn: Conn) -> io::Result<()> {
    while conn.recv().move_to((worker().index + 1) % worker().count).await? > 0 {
        conn.write(addresses(conn)?.repeat(conn.take_input().len()));
    }
    Ok(())
}

fn proxied() -> Server {
    server().proxy_protocol(true)
}

async fn connect(server: Server) -> io::Result<Stream> {
    net::connect(sim::start(server).await?.local_addr()).await
}

#[test]
fn header_split_at_any_byte_names_the_addresses_on_every_core() {
    reliable(1).run(async || {
        let server = sim::start(proxied().workers(3).serve_movable(tell_addresses)).await?;
        for (header, named) in headers() {
            let opening = [&header[..], b"?"].concat();
            for cut in (0..opening.len()).filter(|cut| !(64..header.len() - 2).contains(cut)) {
                let conn = net::connect(server.local_addr()).await?;
                let own = format!("{} {}", conn.local_addr()?, conn.peer_addr()?);
                conn.write(&opening[..cut]);
                time::sleep(Duration::from_millis(100)).await?;
                conn.write(&opening[cut..]);
                for _ in 0..3 {
                    expect(*conn, named.unwrap_or(&own).as_bytes()).await?;
                    conn.write("?");
                }
            }
        }
        Ok(())
    });
}

#[test]
fn bytes_behind_the_header_all_reach_the_handler() {
    reliable(100).run(async || {
        let conn = connect(proxied().serve(echo)).await?;
        conn.write(headers().swap_remove(sim::random(..headers().len())).0);
        if sim::random(..2) == 0 {
            time::sleep(moment()).await?;
        }
        round_trip(*conn, &message(14)).await?;
        // The header's deadline is not the handler's.
        time::sleep(Duration::from_secs(60)).await?;
        talk(*conn).await
    });
}

#[test]
fn wrong_or_long_header_is_refused_at_once_and_a_slow_one_in_time() {
    let cases = [
        (b"GET / HTTP/1.1\r\n\r\n".to_vec(), 0),
        (b"PROXY TCP4 ::1 ::2 3 4\r\n".to_vec(), 0),
        ([&b"PROXY UNKNOWN "[..], &[b'x'; 100]].concat(), 0),
        (v2(2, 0x11, &V4_ADDRESSES), 0),
        ([v2(1, 0x21, &V4_ADDRESSES), vec![0; 24]].concat(), 0),
        (padded(4097), 0),
        (V1[..V1.len() - 1].to_vec(), 5),
        (Vec::new(), 5),
    ];
    reliable(5).without(Faults::STALLS).run(async move || {
        let server = sim::start(proxied().serve(async |conn: Conn| conn.write("served"))).await?;
        for (opening, seconds) in &cases {
            let began = time::now();
            let conn = net::connect(server.local_addr()).await?;
            conn.write(opening);
            assert_eq!(conn.recv().await.unwrap_err().kind(), ErrorKind::ConnectionReset);
            assert_eq!(began.elapsed().as_secs(), *seconds);
        }
        Ok(())
    });
}

#[test]
fn header_is_required_only_on_the_addresses_of_the_next_serve() {
    reliable(1).run(async || {
        let server = sim::start(proxied().serve(echo).listen("127.0.0.1:7001").serve(echo)).await?;
        round_trip(*net::connect(server.local_addrs()[1]).await?, V1).await?;
        let too_late = Server::bind("127.0.0.1:7002").serve(echo).proxy_protocol(true);
        assert_eq!(sim::start(too_late).await.unwrap_err().kind(), ErrorKind::InvalidInput);
        Ok(())
    });
}

#[cfg(feature = "self-signed")]
#[test]
fn header_comes_before_tls() {
    use anser::tls::{Acceptor, Connector, self_signed};

    let (identity, roots) = self_signed(&["localhost"]).unwrap();
    reliable(20).run(async move || {
        let server = proxied().tls(Acceptor::new([identity.clone()])?).workers(2);
        let conn = connect(server.serve_movable(tell_addresses)).await?;
        conn.write(V1);
        Connector::trusting(roots.clone())?.handshake(*conn, "localhost").await?;
        for _ in 0..3 {
            conn.write("?");
            expect(*conn, V4_TEXT.as_bytes()).await?;
        }
        Ok(())
    });
}
