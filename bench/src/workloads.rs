//! What the benchmark asks of a server. To add a workload, add a row to [`ALL`].

use crate::exchange::{BROWSER_FIELDS, Exchange, Page};
use crate::tools::{Asking, Tool};

/// A load, and the servers that it applies to.
#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    pub about: &'static str,
    pub service: Service,
    /// The [protocol](crate::floor::Protocol) in which the floor answers it.
    pub floor: Option<&'static str>,
    pub connections: u32,
    pub method: Method,
}

/// What a server must offer to take part.
#[derive(Clone, Copy, PartialEq)]
pub enum Service {
    Echo,
    /// Echo with buffers for large messages.
    BulkEcho,
    Http,
    /// HTTP/1.1 with `/bytes/{n}` as well.
    HttpBytes,
    /// `/spin/{us}` on two threads.
    Spin,
    /// HTTP/1.1 that closes the connection when a request asks it to.
    HttpClose,
    /// The routes of `http-app`, but for the one with middleware.
    App,
    /// That one.
    Middleware,
    /// `/json` from the application in `examples/axum`.
    Axum,
    /// The scratch directory, under `/static`.
    Files,
    Http2,
    /// HTTP/2 with `/users/{id}`, `/bytes/1048576` and `POST /` as well.
    Http2App,
    Http2Tls,
    Https,
    /// HTTP/1.1 whose answer comes from the database that `POSTGRES_ADDR` names.
    Postgres,
    Resp,
    /// Passes TCP on to `{upstream}`, which is an echo server.
    Proxy,
    /// Echo over UDP.
    Udp,
    /// Echo that first reads 16 blocks of a file.
    FileReads,
    /// An echo at `/ws`.
    WebSocket,
    /// One room at `/chat`.
    Chat,
}

/// What is measured, and under what load.
#[derive(Clone, Copy)]
pub enum Method {
    /// Speed under our generator's closed loop.
    ClosedLoop(Exchange),
    /// The same, while as many other clients sip at long downloads.
    AmongSlowReaders(Exchange),
    /// Speed with [all connections on one of two workers](crate::skew).
    Skewed { load: Option<f64> },
    /// Speed under our generator, at half the rate that the first contender reaches in a closed loop
    /// at the start of the round.
    HalfLoad(Exchange),
    /// Speed under another program's load.
    Tool(Tool),
    /// Speed of established TLS connections, alone or during a storm of handshakes.
    TlsLoop { storm: bool },
    /// Memory for connections that have completed one exchange.
    Idle(Exchange),
    /// The same for one request over TLS.
    IdleTls,
}

const ECHO: Exchange = Exchange::Echo { size: 64 };
const BROWSER: Exchange = Exchange::Http { page: Page::HELLO, fields: BROWSER_FIELDS, depth: 1 };

/// A path of 1 KiB and 6 KiB of cookies.
const LONG: Exchange = {
    const fn padded<const N: usize>(start: &str) -> [u8; N] {
        let mut text = [b'k'; N];
        text.split_at_mut(start.len()).0.copy_from_slice(start.as_bytes());
        text
    }
    const fn text(bytes: &[u8]) -> &str {
        let Ok(text) = str::from_utf8(bytes) else { panic!("it is ASCII") };
        text
    }
    const TARGET: &str = text(&const { padded::<1024>("/?next=") });
    const COOKIE: &str = text(&const { padded::<3072>("Cookie: session=") });
    Exchange::Http { page: Page { target: TARGET, ..Page::HELLO }, fields: &[COOKIE; 2], depth: 1 }
};

const fn browse(page: Page) -> Method {
    Method::ClosedLoop(Exchange::Http { page, fields: BROWSER_FIELDS, depth: 1 })
}

const fn h2load(streams: u32, asking: Asking) -> Method {
    Method::Tool(Tool::H2load { streams, asking })
}

#[rustfmt::skip]
pub const ALL: &[Workload] = {
    use {Method::{ClosedLoop, HalfLoad, Idle}, Service::*};
    &[
        Workload {
            name: "echo", about: "64 B echo",
            service: Echo, floor: Some("echo"), connections: 256, method: ClosedLoop(ECHO),
        },
        Workload {
            name: "echo-10k", about: "64 B echo",
            service: Echo, floor: Some("echo"), connections: 10_000, method: ClosedLoop(ECHO),
        },
        Workload {
            name: "echo-1", about: "64 B echo",
            service: Echo, floor: Some("echo"), connections: 1, method: ClosedLoop(ECHO),
        },
        Workload {
            name: "echo-16", about: "16 B echo",
            service: Echo, floor: Some("echo"), connections: 100, method: ClosedLoop(Exchange::Echo { size: 16 }),
        },
        Workload {
            name: "echo-16k", about: "16 KiB echo",
            service: BulkEcho, floor: None, connections: 100, method: ClosedLoop(Exchange::Echo { size: 16 << 10 }),
        },
        Workload {
            name: "echo-1m", about: "1 MiB echo",
            service: BulkEcho, floor: None, connections: 4, method: Method::Tool(Tool::BulkEcho { size: 1 << 20 }),
        },
        Workload {
            name: "echo-16m", about: "16 MiB echo",
            service: BulkEcho, floor: None, connections: 4, method: Method::Tool(Tool::BulkEcho { size: 16 << 20 }),
        },
        Workload {
            name: "echo-half", about: "64 B echo at half load",
            service: Echo, floor: Some("echo"), connections: 256, method: HalfLoad(ECHO),
        },
        Workload {
            name: "echo-idle", about: "memory after one 64 B echo each",
            service: Echo, floor: None, connections: 15_000, method: Idle(ECHO),
        },
        Workload {
            name: "http", about: "HTTP/1.1 with browser headers",
            service: Http, floor: Some("http"), connections: 256, method: ClosedLoop(BROWSER),
        },
        Workload {
            name: "http-wrk", about: "HTTP/1.1 with browser headers, from wrk",
            service: Http, floor: Some("http"), connections: 256,
            method: Method::Tool(Tool::Wrk { fields: BROWSER_FIELDS, depth: 1 }),
        },
        Workload {
            name: "http-pipelined", about: "HTTP/1.1, Host only, pipelined 16 deep",
            service: Http, floor: Some("http"), connections: 256,
            method: ClosedLoop(Exchange::Http { page: Page::HELLO, fields: &[], depth: 16 }),
        },
        Workload {
            name: "http-pipelined-wrk", about: "HTTP/1.1, Host only, pipelined 16 deep, from wrk",
            service: Http, floor: Some("http"), connections: 256,
            method: Method::Tool(Tool::Wrk { fields: &[], depth: 16 }),
        },
        Workload {
            name: "http-close", about: "HTTP/1.1, one request a connection, from wrk",
            service: HttpClose, floor: Some("http-close"), connections: 64,
            method: Method::Tool(Tool::Wrk { fields: &["Connection: close"], depth: 1 }),
        },
        Workload {
            name: "http-long", about: "HTTP/1.1 with a 1 KiB target and 6 KiB of cookies",
            service: Http, floor: Some("http"), connections: 100, method: ClosedLoop(LONG),
        },
        Workload {
            name: "http-1m", about: "HTTP/1.1 responses of 1 MiB, from wrk",
            service: HttpBytes, floor: None, connections: 4, method: Method::Tool(Tool::WrkBytes { size: 1 << 20 }),
        },
        Workload {
            name: "http-16m", about: "HTTP/1.1 responses of 16 MiB, from wrk",
            service: HttpBytes, floor: None, connections: 4, method: Method::Tool(Tool::WrkBytes { size: 16 << 20 }),
        },
        Workload {
            name: "http-slow", about: "HTTP/1.1 among as many slow readers",
            service: HttpBytes, floor: None, connections: 100, method: Method::AmongSlowReaders(BROWSER),
        },
        Workload {
            name: "skew", about: "500 µs requests, all starting on one of two workers",
            service: Spin, floor: None, connections: 16, method: Method::Skewed { load: None },
        },
        Workload {
            name: "skew-fixed", about: "the same at random times, for 85% of one core",
            service: Spin, floor: None, connections: 16, method: Method::Skewed { load: Some(0.85) },
        },
        Workload {
            name: "http-half", about: "HTTP/1.1 with browser headers at half load",
            service: Http, floor: Some("http"), connections: 256, method: HalfLoad(BROWSER),
        },
        Workload {
            name: "http-idle", about: "memory after one HTTP/1.1 request each",
            service: Http, floor: None, connections: 15_000, method: Idle(BROWSER),
        },
        Workload {
            name: "app-json", about: "a JSON response",
            service: App, floor: Some("http-json"), connections: 256, method: browse(Page::JSON),
        },
        Workload {
            name: "app-route", about: "one route among 200, with two parameters",
            service: App, floor: Some("http"), connections: 256,
            method: browse(Page { target: "/api/v1/things73/48213/parts/17", ..Page::HELLO }),
        },
        Workload {
            name: "app-middleware", about: "an async handler behind two middlewares",
            service: Middleware, floor: Some("http"), connections: 256,
            method: browse(Page { target: "/layered", ..Page::HELLO }),
        },
        Workload {
            name: "app-post", about: "a 4 KiB POST",
            service: App, floor: Some("http-upload"), connections: 256,
            method: browse(Page { target: "/upload", upload_size: 4096, ..Page::HELLO }),
        },
        Workload {
            name: "axum", about: "JSON from one axum application",
            service: Axum, floor: Some("http-json"), connections: 256, method: browse(Page::JSON),
        },
        Workload {
            name: "file-1k", about: "a static file of 1 KiB, from wrk",
            service: Files, floor: None, connections: 64, method: Method::Tool(Tool::WrkFile { size: 1 << 10 }),
        },
        Workload {
            name: "file-64k", about: "a static file of 64 KiB, from wrk",
            service: Files, floor: None, connections: 64, method: Method::Tool(Tool::WrkFile { size: 64 << 10 }),
        },
        Workload {
            name: "file-10m", about: "a static file of 10 MiB, from wrk",
            service: Files, floor: None, connections: 4, method: Method::Tool(Tool::WrkFile { size: 10 << 20 }),
        },
        Workload {
            name: "http2", about: "cleartext HTTP/2, 32 streams each, from h2load",
            service: Http2, floor: Some("http2"), connections: 64, method: h2load(32, Asking::Hello),
        },
        Workload {
            name: "http2-browser", about: "HTTP/2, 32 streams each, varied paths and browser headers",
            service: Http2App, floor: Some("http2"), connections: 64, method: h2load(32, Asking::Users),
        },
        Workload {
            name: "http2-single", about: "HTTP/2, one stream at a time",
            service: Http2, floor: Some("http2"), connections: 64, method: h2load(1, Asking::Hello),
        },
        Workload {
            name: "http2-tls", about: "HTTP/2 over TLS, 32 streams each; the floor has no TLS",
            service: Http2Tls, floor: Some("http2"), connections: 64, method: h2load(32, Asking::Hello),
        },
        Workload {
            name: "http2-download", about: "HTTP/2 responses of 1 MiB, 4 streams each",
            service: Http2App, floor: None, connections: 4, method: h2load(4, Asking::Download),
        },
        Workload {
            name: "http2-upload", about: "HTTP/2 uploads of 1 MiB, 4 streams each",
            service: Http2App, floor: None, connections: 4, method: h2load(4, Asking::Upload),
        },
        Workload {
            name: "http2-idle", about: "memory after one HTTP/2 request each",
            service: Http2, floor: None, connections: 15_000, method: Idle(Exchange::Http2Opening),
        },
        Workload {
            name: "proxy", about: "64 B echo through a TCP proxy",
            service: Proxy, floor: None, connections: 256, method: ClosedLoop(ECHO),
        },
        Workload {
            name: "proxy-64k", about: "64 KiB echo through a TCP proxy",
            service: Proxy, floor: None, connections: 16, method: ClosedLoop(Exchange::Echo { size: 64 << 10 }),
        },
        Workload {
            name: "udp", about: "64 B echo over UDP",
            service: Udp, floor: None, connections: 64, method: ClosedLoop(Exchange::Datagram { size: 64 }),
        },
        Workload {
            name: "file-reads", about: "16 reads of 4 KiB from a cached file, then a 64 B echo",
            service: FileReads, floor: None, connections: 64, method: ClosedLoop(ECHO),
        },
        Workload {
            name: "https", about: "HTTPS with browser headers; the floor has no TLS",
            service: Https, floor: Some("http"), connections: 256, method: Method::TlsLoop { storm: false },
        },
        Workload {
            name: "https-1m", about: "responses of 1 MiB over TLS, from wrk",
            service: Https, floor: None, connections: 8, method: Method::Tool(Tool::WrkMebibyte),
        },
        Workload {
            name: "https-handshake", about: "a full TLS 1.3 handshake and one request",
            service: Https, floor: None, connections: 64, method: Method::Tool(Tool::Handshakes),
        },
        Workload {
            name: "https-storm", about: "HTTPS while 64 other clients begin handshakes",
            service: Https, floor: None, connections: 16, method: Method::TlsLoop { storm: true },
        },
        Workload {
            name: "https-idle", about: "memory after one HTTPS request each",
            service: Https, floor: None, connections: 6000, method: Method::IdleTls,
        },
        Workload {
            name: "postgres", about: "one Postgres query a request",
            service: Postgres, floor: None, connections: 64, method: ClosedLoop(BROWSER),
        },
        Workload {
            name: "postgres-1", about: "one Postgres query a request",
            service: Postgres, floor: None, connections: 1, method: ClosedLoop(BROWSER),
        },
        Workload {
            name: "ws", about: "64 B WebSocket echo",
            service: WebSocket, floor: Some("websocket"), connections: 256,
            method: ClosedLoop(Exchange::WebSocket { size: 64 }),
        },
        Workload {
            name: "ws-16k", about: "16 KiB WebSocket echo",
            service: WebSocket, floor: Some("websocket"), connections: 64,
            method: ClosedLoop(Exchange::WebSocket { size: 16 << 10 }),
        },
        Workload {
            name: "ws-idle", about: "memory after one 64 B WebSocket echo each",
            service: WebSocket, floor: None, connections: 15_000,
            method: Idle(Exchange::WebSocket { size: 64 }),
        },
        Workload {
            name: "ws-broadcast", about: "64 B to a whole chat room, for each delivery",
            service: Chat, floor: None, connections: 10_000,
            method: ClosedLoop(Exchange::Broadcast { size: 64 }),
        },
        Workload {
            name: "redis", about: "SET and GET from redis-benchmark",
            service: Resp, floor: Some("resp"), connections: 50,
            method: Method::Tool(Tool::RedisBenchmark { depth: 1 }),
        },
        Workload {
            name: "redis-pipelined", about: "SET and GET from redis-benchmark -P16",
            service: Resp, floor: Some("resp"), connections: 50,
            method: Method::Tool(Tool::RedisBenchmark { depth: 16 }),
        },
    ]
};
