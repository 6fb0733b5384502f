//! `anser-http` and the example's routes, under the simulator.

mod websocket;

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anser::sim::{self, Faults, SimulatedServer, Simulation};
use anser::{Conn, Lease, Server, join, net, task, time};

#[test]
fn pipelined_requests_are_answered_whole_and_in_order() {
    reliable(600).run(async || {
        let address = start().await?.local_addr();
        let (first, second) =
            join(visit(address, any_exchange), visit(address, any_exchange)).await;
        first.and(second)
    });
}

#[test]
fn connections_are_rebalanced_between_requests_of_any_kind() {
    static MOVES: AtomicUsize = AtomicUsize::new(0);
    let client = async |address| {
        let (conn, mut places) = (net::connect(address).await?, Vec::new());
        for _ in 0..40 {
            let exchange = any_exchange();
            let (sent, checked) =
                join(dribble(*conn, &exchange.request), exchange.check(*conn)).await;
            sent.and(checked)?;
            conn.write(Exchange::get("/spin/0", "").request);
            places.push(read_response(*conn).await?.1);
            time::sleep(moment() * 10).await?;
        }
        places.dedup();
        MOVES.fetch_add(places.len() - 1, Ordering::Relaxed);
        io::Result::Ok(())
    };
    reliable(12).run(async move || {
        let server = sim::start(site().workers(2)).await?;
        for client in [(); 4].map(|()| task::spawn(client(server.local_addr()))) {
            client.await??;
        }
        Ok(())
    });
    assert!(MOVES.load(Ordering::Relaxed) > 0);
}

#[test]
fn reset_cuts_answers_short_and_never_changes_them() {
    Simulation::new().seeds(400).run(async || {
        let outcome = visit(start().await?.local_addr(), any_exchange).await;
        outcome.or_else(|error| match error.kind() {
            ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => Ok(()),
            _ => Err(error),
        })
    });
}

#[test]
fn panicking_handler_harms_no_other_request() {
    reliable(100).allow_panics().run(async || {
        let choose = || match sim::random(..3) {
            0 => Exchange { status: 500, body: None, ..Exchange::get("/panic", "") },
            _ => any_exchange(),
        };
        visit(start().await?.local_addr(), choose).await
    });
}

#[test]
fn client_that_leaves_at_any_point_leaks_nothing() {
    Simulation::new().seeds(400).run(async || {
        let conn = match net::connect(start().await?.local_addr()).await {
            Err(error) if error.kind() == ErrorKind::ConnectionReset => return Ok(()),
            conn => conn?,
        };
        let requests = [any_exchange(), any_exchange(), Exchange::get("/events", "")];
        let wire = requests.map(|exchange| exchange.request).concat();
        conn.write(&wire[..sim::random(..wire.len() * 2).min(wire.len())]);
        time::sleep(moment() * 4).await?;
        if sim::random(..2) == 0 {
            conn.abort();
        }
        Ok(())
    });
}

#[test]
fn drain_answers_the_request_in_progress_and_then_closes() {
    // Stalls could add up to the grace that a connection at rest is given.
    reliable(400).without(Faults::STALLS).run(async || {
        let server = start().await?;
        let conn = net::connect(server.local_addr()).await?;
        let client = task::spawn(async move {
            let exchange = any_exchange();
            let (sent, checked) =
                join(dribble(*conn, &exchange.request), exchange.check(*conn)).await;
            sent.and(checked)?;
            assert_eq!((conn.recv().await?, conn.input().len()), (0, 0));
            io::Result::Ok(())
        });
        time::sleep(moment()).await?;
        server.drain();
        time::timeout(Duration::from_secs(10), server.join()).await??;
        client.await?
    });
}

#[test]
fn request_that_stops_midway_gets_408() {
    reliable(100).run(async || {
        let conn = net::connect(start().await?.local_addr()).await?;
        let request = post("/", b"a body that never ends");
        conn.write(&request[..sim::random(1..request.len() - 6)]);
        let began = time::now();
        assert_eq!(read_response(*conn).await?.0, 408);
        assert!(matches!(began.elapsed().as_secs(), 10 | 30), "{:?}", began.elapsed());
        Ok(())
    });
}

fn reliable(seeds: u64) -> Simulation {
    Simulation::new().seeds(seeds).without(Faults::RESETS)
}

fn site() -> Server {
    Server::bind("127.0.0.1:80").serve(http_server::router())
}

async fn start() -> io::Result<SimulatedServer> {
    sim::start(site()).await
}

/// About as long as a few packets take, so that it races with them.
fn moment() -> Duration {
    Duration::from_micros(sim::random(..4000) as u64)
}

/// Up to `2^bits`, and often far less.
fn size(bits: usize) -> usize {
    sim::random(..=1 << sim::random(..=bits))
}

/// Sends a few requests without waiting for the answers, and checks those.
async fn visit(address: SocketAddr, choose: impl Fn() -> Exchange) -> io::Result<()> {
    let conn = net::connect(address).await?;
    let exchanges: Vec<_> = (0..sim::random(1..=6)).map(|_| choose()).collect();
    let wire = exchanges.iter().map(|exchange| &exchange.request[..]).collect::<Vec<_>>().concat();
    let checking = async {
        for exchange in &exchanges {
            exchange.check(*conn).await?;
        }
        conn.shutdown();
        assert_eq!((conn.recv().await?, conn.input().len()), (0, 0));
        Ok(())
    };
    let (sent, checked) = join(dribble(*conn, &wire), checking).await;
    sent.and(checked)
}

/// Writes in a few pieces, with pauses.
async fn dribble(conn: Conn, mut bytes: &[u8]) -> io::Result<()> {
    for _ in 0..sim::random(..4) {
        conn.write(bytes.split_off(..sim::random(..bytes.len())).unwrap());
        time::sleep(moment()).await?;
    }
    conn.write(bytes);
    Ok(())
}

/// A request, and the answer that it must get.
struct Exchange {
    request: Vec<u8>,
    status: u16,
    body: Option<Vec<u8>>,
}

impl Exchange {
    fn new(request: Vec<u8>, body: impl Into<Vec<u8>>) -> Self {
        Self { request, status: 200, body: Some(body.into()) }
    }

    fn get(target: &str, body: impl Into<Vec<u8>>) -> Self {
        Self::new(format!("GET {target} HTTP/1.1\r\nHost: a\r\n\r\n").into(), body)
    }

    async fn check(&self, conn: Conn) -> io::Result<()> {
        let (status, body) = read_response(conn).await?;
        let line = self.request.split(|&byte| byte == b'\r').next().unwrap().escape_ascii();
        assert_eq!(status, self.status, "{line}");
        assert!(self.body.as_ref().is_none_or(|expected| *expected == body), "{line}");
        Ok(())
    }
}

fn any_exchange() -> Exchange {
    let (upload, count) = (sim::random_bytes(size(16)), size(6));
    match sim::random(..8) {
        0 => Exchange::get("/", "Hello, World!"),
        1 => Exchange::get(&format!("/sleep/{}", sim::random(..4)), "slept"),
        2 => {
            let lines: String = (0..count).map(|number| format!("{number}\n")).collect();
            Exchange::get(&format!("/stream/{count}"), lines)
        }
        3 => {
            let (period, size): (Vec<u8>, _) = ((0..251).collect(), size(18));
            Exchange::get(&format!("/bytes/{size}"), &period.repeat(size / 251 + 1)[..size])
        }
        4 => Exchange::new(post("/", &upload), "Hello, World!"),
        5 => {
            let numbers = format!("{:?}", vec![1; count]);
            Exchange::new(post("/sum", numbers.as_bytes()), format!(r#"{{"sum":{count}}}"#))
        }
        _ => Exchange::new(post("/echo", &upload), upload),
    }
}

/// With a length or in chunks.
fn post(target: &str, mut body: &[u8]) -> Vec<u8> {
    let start = format!("POST {target} HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\n");
    if sim::random(..2) == 0 {
        return [format!("{start}Content-Length: {}\r\n\r\n", body.len()).as_bytes(), body]
            .concat();
    }
    let mut request = format!("{start}Transfer-Encoding: chunked\r\n\r\n").into_bytes();
    while !body.is_empty() {
        let chunk = body.split_off(..sim::random(1..=body.len())).unwrap();
        request.extend([format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
    }
    [&request[..], b"0\r\n\r\n"].concat()
}

async fn read_response(conn: Conn) -> io::Result<(u16, Vec<u8>)> {
    let status = read_line(conn).await?["HTTP/1.1 ".len()..][..3].parse().unwrap();
    let mut length = None;
    while let Some((name, value)) = read_line(conn).await?.split_once(": ") {
        length = length.or((name == "content-length").then(|| value.parse().unwrap()));
    }
    if let Some(length) = length {
        return Ok((status, read(conn, length).await?.to_vec()));
    }
    let mut body = Vec::new();
    loop {
        let size = usize::from_str_radix(&read_line(conn).await?, 16).unwrap();
        body.extend_from_slice(&read(conn, size).await?);
        assert_eq!(read_line(conn).await?, "");
        if size == 0 {
            return Ok((status, body));
        }
    }
}

async fn read_line(conn: Conn) -> io::Result<String> {
    loop {
        if let Some(end) = conn.input().windows(2).position(|pair| pair == b"\r\n") {
            return Ok(str::from_utf8(&read(conn, end + 2).await?[..end]).unwrap().to_owned());
        }
        read_more(conn).await?;
    }
}

async fn read(conn: Conn, count: usize) -> io::Result<Lease> {
    while conn.input().len() < count {
        read_more(conn).await?;
    }
    let bytes = conn.input().slice(..count);
    conn.consume(count);
    Ok(bytes)
}

async fn read_more(conn: Conn) -> io::Result<()> {
    if conn.recv().await? == 0 { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
}
