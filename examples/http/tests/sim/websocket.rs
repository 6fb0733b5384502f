//! `/ws` and `/chat` under the simulator.

#[path = "../http/websocket/frames.rs"]
mod frames;

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use anser::net::{self, Stream};
use anser::sim::{self, Faults, Simulation};
use anser::{Conn, join, task, time};

use self::frames::{BINARY, CLOSE, Frame, PING, PONG, TEXT, close_code, handshake, masked, parse};
use crate::{dribble, moment, read_line, read_more, reliable, size, start};

#[test]
fn fragments_and_pings_are_answered_exactly_however_they_arrive() {
    reliable(200).run(async || converse(start().await?.local_addr()).await);
}

#[test]
fn reset_cuts_a_conversation_short_and_never_changes_it() {
    Simulation::new().seeds(150).run(async || {
        converse(start().await?.local_addr()).await.or_else(|error| match error.kind() {
            ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => Ok(()),
            _ => Err(error),
        })
    });
}

#[test]
fn client_that_leaves_or_falls_silent_at_any_point_leaks_nothing() {
    reliable(150).run(async || {
        let conn = net::connect(start().await?.local_addr()).await?;
        let path = ["/ws", "/chat"][sim::random(..2)];
        let wire = [handshake(path, "").into_bytes(), conversation().0].concat();
        conn.write(&wire[..sim::random(1..wire.len())]);
        time::sleep(moment() * 4).await?;
        match sim::random(..3) {
            0 => conn.abort(),
            1 => conn.close(),
            _ => while read_more(*conn).await.is_ok() {},
        }
        Ok(())
    });
}

#[test]
fn member_is_pinged_on_time_while_the_room_is_busy() {
    reliable(10).without(Faults::STALLS).run(async || {
        let address = start().await?.local_addr();
        let (talker, member) = (open(address, "/chat").await?, open(address, "/chat").await?);
        let began = time::now();
        task::spawn(async move {
            for _ in 0..100 {
                talker.write(masked(TEXT, b"chatter"));
                time::sleep(Duration::from_secs(1)).await?;
            }
            io::Result::Ok(())
        });
        let mut events = Vec::new();
        while let Ok((first, _)) = read_frame(*member).await {
            events.extend(
                (first != TEXT).then(|| (first, (began.elapsed().as_millis() + 500) / 1000)),
            );
        }
        assert_eq!(events, [(PING, 30), (CLOSE, 60)]);
        Ok(())
    });
}

#[test]
fn members_on_any_cores_hear_the_same_talk() {
    reliable(100).run(async || {
        let (address, count) = (start().await?.local_addr(), sim::random(1..6));
        let mut members = Vec::new();
        for _ in 0..count {
            members.push(open(address, "/chat").await?);
        }
        let talk = async move |(name, conn): (u8, Stream)| {
            let wire: Vec<_> = (0..5).flat_map(|line| masked(BINARY, &[name, line])).collect();
            dribble(*conn, &wire).await?;
            let mut heard = Vec::new();
            while heard.len() < count * 5 {
                heard.push(read_frame(*conn).await?.1);
            }
            let own = heard.iter().filter(|said| said[0] == name);
            assert!(own.map(|said| said[1]).eq(0..5));
            io::Result::Ok(heard)
        };
        let tasks: Vec<_> = (0..)
            .zip(members)
            .map(|member| task::spawn(async move { talk(member).await }))
            .collect();
        let mut first = None;
        for task in tasks {
            let heard = task.await??;
            assert_eq!(first.get_or_insert(heard.clone()), &heard);
        }
        Ok(())
    });
}

#[test]
fn drain_ends_a_conversation_between_echoes_with_1001() {
    reliable(150).run(async || {
        let server = start().await?;
        let conn = open(server.local_addr(), ["/ws", "/chat"][sim::random(..2)]).await?;
        let client = task::spawn(async move {
            loop {
                let message = sim::random_bytes(size(14));
                conn.write(masked(BINARY, &message));
                let frame = read_frame(*conn).await?;
                if frame != (BINARY, message) {
                    conn.write(masked(CLOSE, &frame.1));
                    return io::Result::Ok(close_code(&frame));
                }
            }
        });
        time::sleep(moment() * 2).await?;
        server.drain();
        time::timeout(Duration::from_secs(4), server.join()).await??;
        assert_eq!(client.await??, 1001);
        Ok(())
    });
}

#[test]
fn spread_drain_sends_sockets_away_all_through_its_window() {
    const QUARTER: Duration = Duration::from_secs(5);
    reliable(5).run(async || {
        let server = anser::Server::bind("127.0.0.1:8080").drain_spread(QUARTER * 4);
        let server = sim::start(server.serve(http_server::router())).await?;
        let mut closings = Vec::new();
        for path in ["/ws", "/chat"].repeat(20) {
            let conn = open(server.local_addr(), path).await?;
            closings.push(task::spawn(async move {
                assert_eq!(close_code(&read_frame(*conn).await?), 1001);
                io::Result::Ok(time::now())
            }));
        }
        let began = time::now();
        server.drain();
        let mut quarters = [0; 4];
        for closing in closings {
            quarters[((closing.await?? - began).div_duration_f64(QUARTER) as usize).min(3)] += 1;
        }
        assert!(quarters.iter().all(|count| (4..=16).contains(count)), "{quarters:?}");
        server.join().await
    });
}

/// Sends a handshake and a conversation without waiting for the answers, and checks those.
async fn converse(address: SocketAddr) -> io::Result<()> {
    let conn = net::connect(address).await?;
    let (frames, expected) = conversation();
    let wire = [handshake("/ws", "").into_bytes(), frames].concat();
    let checking = async {
        read_switch(*conn).await?;
        for frame in expected {
            assert!(read_frame(*conn).await? == frame);
        }
        assert_eq!((conn.recv().await?, conn.input().len()), (0, 0));
        Ok(())
    };
    let (sent, checked) = join(dribble(*conn, &wire), checking).await;
    sent.and(checked)
}

/// Messages in fragments with pings between, then a close; and the answers to them.
fn conversation() -> (Vec<u8>, Vec<Frame>) {
    let (mut wire, mut expected) = (Vec::new(), Vec::new());
    for _ in 0..sim::random(..5) {
        let (kind, message) = match sim::random(..2) {
            0 => (TEXT, "aé€🪿".repeat(size(8)).into_bytes()),
            _ => (BINARY, sim::random_bytes(size(17))),
        };
        let (mut rest, mut opcode) = (&message[..], kind & 0x0f);
        while sim::random(..3) == 0 {
            wire.extend(masked(opcode, rest.split_off(..sim::random(..=rest.len())).unwrap()));
            let ping = sim::random_bytes(sim::random(..=125));
            wire.extend(masked(PING, &ping));
            expected.push((PONG, ping));
            opcode = 0;
        }
        wire.extend(masked(0x80 | opcode, rest));
        expected.push((kind, message));
    }
    wire.extend(masked(CLOSE, b"\x03\xe8"));
    expected.push((CLOSE, b"\x03\xe8".to_vec()));
    (wire, expected)
}

async fn open(address: SocketAddr, path: &str) -> io::Result<Stream> {
    let conn = net::connect(address).await?;
    conn.write(handshake(path, ""));
    read_switch(*conn).await.map(|()| conn)
}

async fn read_switch(conn: Conn) -> io::Result<()> {
    assert_eq!(read_line(conn).await?, "HTTP/1.1 101 Switching Protocols");
    while !read_line(conn).await?.is_empty() {}
    Ok(())
}

async fn read_frame(conn: Conn) -> io::Result<Frame> {
    loop {
        if let Some((frame, size)) = parse(&conn.input()) {
            conn.consume(size);
            return Ok(frame);
        }
        read_more(conn).await?;
    }
}
