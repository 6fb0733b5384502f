//! axum's extractors and tower-http's timeout, through real sockets.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anser::{Server, ServerHandle};

struct Client {
    socket: BufReader<TcpStream>,
    _server: ServerHandle,
}

impl Client {
    /// Starts a server and sends it `text`, in which `~` is CRLF.
    fn send(text: &str) -> Self {
        let server = axum_example::serve(Server::bind("127.0.0.1:0").workers(1)).start().unwrap();
        let mut socket = TcpStream::connect(server.local_addr()).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
        socket.write_all(text.replace('~', "\r\n").as_bytes()).unwrap();
        Self { socket: BufReader::new(socket), _server: server }
    }

    /// Reads on until `expected` has come, and returns all that was read.
    #[track_caller]
    fn expect(&mut self, expected: &str) -> String {
        let (expected, mut read) = (expected.replace('~', "\r\n"), Vec::new());
        while !read.ends_with(expected.as_bytes()) {
            let more = self.socket.read_until(*expected.as_bytes().last().unwrap(), &mut read);
            assert!(more.is_ok_and(|n| n > 0), "no {expected:?} in {}", read.escape_ascii());
        }
        String::from_utf8(read).unwrap()
    }
}

fn post(target: &str, content_type: &str, body: &str) -> String {
    let length = body.replace('~', "\r\n").len();
    let fields = format!("Host: a~Content-Type: {content_type}~Content-Length: {length}");
    format!("POST {target} HTTP/1.1~{fields}~~{body}")
}

#[test]
fn json_goes_both_ways_and_axums_refusals_come_through() {
    let requests = [
        post("/sort", "application/json", "[3,1,2]"),
        post("/sort", "text/plain", "[]"),
        "HEAD /json HTTP/1.1~Host: a~~GET http://a?q HTTP/1.1~Host: a~~".into(),
    ];
    let mut client = Client::send(&requests.concat());
    client.expect("content-type: application/json~content-length: 7~~[1,2,3]HTTP/1.1 415");
    client.expect("content-length: 27~~HTTP/1.1 404");
}

#[test]
fn multipart_larger_than_any_buffer_is_read() {
    let part = |size| format!("--B~Content-Disposition: form-data; name=a~~{}~", "x".repeat(size));
    let body = format!("{}{}--B--~", part(2), part(1_000_000));
    Client::send(&post("/upload", "multipart/form-data; boundary=B", &body)).expect("[2,1000000]");
}

#[test]
fn connect_info_is_the_clients_address() {
    let mut client = Client::send("GET /peer HTTP/1.1~Host: a~~");
    let address = client.socket.get_ref().local_addr().unwrap();
    client.expect(&format!("~~{address}"));
}

#[test]
fn events_arrive_as_tokios_timer_fires() {
    let mut client = Client::send("GET /events HTTP/1.1~Host: a~~");
    client.expect("text/event-stream");
    client.expect("data: 0\n\n");
    client.expect("data: 1\n\n");
}

#[test]
fn tower_https_timeout_ends_a_slow_handler() {
    let mut client =
        Client::send("GET /sleep/1 HTTP/1.1~Host: a~~GET /sleep/60000 HTTP/1.1~Host: a~~");
    client.expect("sleptHTTP/1.1 504");
}

#[test]
fn websocket_echoes_a_frame_that_came_with_the_handshake() {
    let fields = "Host: a~Connection: keep-alive, Upgrade~Upgrade: websocket~\
                  Sec-WebSocket-Version: 13~Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==";
    let mut client = Client::send("");
    let handshake = format!("GET /ws HTTP/1.1~{fields}~~").replace('~', "\r\n");
    let frame = b"\x81\x82\0\0\0\0hi";
    client.socket.get_ref().write_all(&[handshake.as_bytes(), frame].concat()).unwrap();
    let head = client.expect("~~");
    assert!(head.starts_with("HTTP/1.1 101") && head.contains("connection: upgrade"), "{head}");
    assert!(head.contains("s3pPLMBiTxaQ9kYGzzhZRbK+xOo="), "{head}");
    let mut echo = [0; 4];
    client.socket.read_exact(&mut echo).unwrap();
    assert_eq!(&echo, b"\x81\x02hi");

    client.socket.get_ref().write_all(b"\x88\x80\0\0\0\0").unwrap();
    client.socket.read_to_end(&mut Vec::new()).unwrap();
}

#[test]
fn offer_of_an_upgrade_that_the_route_ignores_is_answered_as_usual() {
    let offer = "GET /json HTTP/1.1~Host: a~Connection: Upgrade~Upgrade: h2c~~";
    let mut client = Client::send(&offer.repeat(2));
    client.expect("World!\"}HTTP/1.1 200");
}

#[test]
fn body_is_invited_only_when_axum_reads_it_and_keeps_its_trailers() {
    let fields = "Host: a~Expect: 100-continue~Transfer-Encoding: chunked";
    let refusal = Client::send(&format!("POST /none HTTP/1.1~{fields}~~")).expect("~~");
    assert!(refusal.starts_with("HTTP/1.1 404"), "{refusal}");

    let mut client = Client::send(&format!("POST /echo HTTP/1.1~{fields}~~2~hi~0~X-Sum: 1~~"));
    client.expect("100 Continue~~HTTP/1.1 200");
    client.expect("2~hi~0~x-sum: 1~~");
}

#[test]
fn client_that_sends_and_never_reads_is_held_back() {
    let client = Client::send("POST /echo HTTP/1.1~Host: a~Content-Length: 1000000000~~");
    let mut socket = client.socket.get_ref();
    socket.set_write_timeout(Some(Duration::from_millis(500))).unwrap();
    // The kernel's buffers take some tens of megabytes at most.
    let stalled = (0..2000).find_map(|_| socket.write_all(&[0; 64 << 10]).err());
    assert_eq!(stalled.map(|error| error.kind()), Some(ErrorKind::WouldBlock));
}
