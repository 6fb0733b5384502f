//! Many streams and random windows, under the simulator's faults.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anser::sim::{self, Faults, Simulation, random};
use anser::{Server, task, time};

use super::pattern;
use super::peer::*;

#[test]
fn every_stream_finishes_within_its_windows() {
    Simulation::new().seeds(60).without(Faults::RESETS).run(async || visit().await);
}

#[test]
fn client_that_is_reset_or_leaves_at_any_point_leaks_nothing() {
    Simulation::new().seeds(100).run(async || {
        match time::timeout(Duration::from_micros(random(..30_000) as u64), visit()).await {
            Ok(Err(error)) if !is_reset(&error) => Err(error),
            _ => Ok(()),
        }
    });
}

#[test]
fn connections_are_rebalanced_with_their_tables_when_no_stream_is_open() {
    static MOVES: AtomicUsize = AtomicUsize::new(0);
    let client = async |address| {
        let (mut peer, mut places) = (Peer::connect(address).await?, Vec::new());
        for user in 0..50 {
            let [slept, named, place] =
                ["/sleep/1", &format!("/users/{}", user % 7), "/spin/0"].map(|path| peer.get(path));
            assert_eq!(peer.reply(slept).await?.body, b"slept");
            let name = format!(r#"{{"id":"{}"}}"#, user % 7);
            assert_eq!(peer.reply(named).await?.body, name.as_bytes());
            places.push(peer.reply(place).await?.body.clone());
            time::sleep(Duration::from_millis(random(..40) as u64)).await?;
        }
        places.dedup();
        MOVES.fetch_add(places.len() - 1, Ordering::Relaxed);
        io::Result::Ok(())
    };
    Simulation::new().seeds(12).without(Faults::RESETS).run(async move || {
        let server = Server::bind("127.0.0.1:80").workers(2).serve(http_server::router());
        let server = sim::start(server).await?;
        for client in [(); 4].map(|()| task::spawn(client(server.local_addr()))) {
            client.await??;
        }
        Ok(())
    });
    assert!(MOVES.load(Ordering::Relaxed) > 0);
}

#[test]
fn frames_at_random_are_answered_or_refused_and_leak_nothing() {
    Simulation::new().seeds(200).without(Faults::RESETS).run(async || {
        let mut peer = connect().await?;
        let mut ids = vec![peer.post("/echo")];
        for _ in 0..random(..40) {
            let id = ids[random(..ids.len())];
            match random(..40) {
                0..8 => ids.push(peer.post(["/", "/echo", "/none"][random(..3)])),
                8..14 => ids.push(peer.get(["/sleep/1", "/bytes/70000", "/events"][random(..3)])),
                14..24 => peer.send_data(id, &pattern(size(14)), random(..2) as u8),
                24..27 => peer.cancel(id),
                27..30 => peer.widen(id * random(..2) as u32, size(20) as u32),
                30..32 => peer.set(INITIAL_WINDOW_SIZE, size(20) as u32),
                32 => peer.send_fields(id, &[("a", "b")], random(..2) as u8),
                33 => peer.send(random(..11) as u8, random(..256) as u8, id, &pattern(size(3))),
                _ => time::sleep(Duration::from_micros(random(..2000) as u64)).await?,
            }
        }
        // Only a GOAWAY may stand in for the answer.
        assert!(peer.settle().await.is_ok() || !peer.goaways.is_empty());
        Ok(())
    });
}

fn is_reset(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe)
}

/// Up to `2^bits`, and often far less.
fn size(bits: usize) -> usize {
    random(..=1 << random(..=bits))
}

async fn connect() -> io::Result<Peer> {
    let server = sim::start(Server::bind("127.0.0.1:80").serve(http_server::router())).await?;
    Peer::connect(server.local_addr()).await
}

struct Exchange {
    /// What is left of the request's body, until it has ended.
    unsent: Option<Vec<u8>>,
    expected: Vec<u8>,
    window: usize,
}

/// Opens each window only once it is shut, so that a byte too many or a missed update shows.
async fn visit() -> io::Result<()> {
    let mut peer = connect().await?;
    let (initial_window, mut window) = (size(17), 65_535_usize);
    peer.set(INITIAL_WINDOW_SIZE, initial_window as u32);
    let (mut open, mut unopened) = (BTreeMap::new(), size(7) + 1);
    while unopened > 0 || !open.is_empty() {
        while unopened > 0 && open.len() < 128 && (open.is_empty() || random(..16) > 0) {
            let (id, unsent, expected) = open_any(&mut peer);
            open.insert(id, Exchange { unsent, expected, window: initial_window });
            unopened -= 1;
        }
        for (&id, exchange) in &mut open {
            while let Some(body) = exchange.unsent.as_mut().filter(|_| peer.room(id) > 0) {
                let piece: Vec<_> =
                    body.drain(..size(18).min(peer.room(id)).min(body.len())).collect();
                peer.send_data(id, &piece, u8::from(body.is_empty()));
                exchange.unsent.take_if(|body| body.is_empty());
            }
            reopen(&peer, id, &mut exchange.window);
        }
        reopen(&peer, 0, &mut window);

        let frame = peer.frame().await?;
        assert!(!matches!(frame.kind, RST_STREAM | GOAWAY), "{frame:?}");
        if frame.kind == DATA {
            for window in [&mut window, &mut open.get_mut(&frame.id).unwrap().window] {
                *window = window.checked_sub(frame.payload.len()).expect("the window was overrun");
            }
        }
        if peer.streams[&frame.id].has_ended
            && let Some(exchange) = open.remove(&frame.id)
        {
            let reply = &peer.streams[&frame.id].reply;
            assert!(reply.status == 200 && reply.body == exchange.expected, "stream {}", frame.id);
        }
    }
    Ok(())
}

fn reopen(peer: &Peer, id: u32, window: &mut usize) {
    if *window == 0 {
        *window = size(17) + 1;
        peer.widen(id, *window as u32);
    }
}

/// A stream's id, its request's body, and the body that must come back.
fn open_any(peer: &mut Peer) -> (u32, Option<Vec<u8>>, Vec<u8>) {
    let (bytes, greeting) = (pattern(size(18)), b"Hello, World!".to_vec());
    match random(..6) {
        0 => (peer.get("/"), None, greeting),
        1 => (peer.get(&format!("/sleep/{}", random(..5))), None, b"slept".to_vec()),
        2 => (peer.get("/stream/3"), None, b"0\n1\n2\n".to_vec()),
        3 => (peer.get(&format!("/bytes/{}", bytes.len())), None, bytes),
        4 => (peer.post("/"), Some(bytes), greeting),
        _ => (peer.post("/echo"), Some(bytes.clone()), bytes),
    }
}
