//! Pipelining, closing, draining and upgrading.

use std::io::{self, Write};
use std::thread;
use std::time::Duration;

use anser::Conn;
use anser_http::Response;

use crate::client::{Site, get, pause, wire};

#[test]
fn pipelined_requests_are_answered_in_order_around_slow_ones() {
    let site = Site::example();
    let targets = ["/users/1", "/sleep/50", "/users/2", "/stream/1", "/sleep/0", "/"];
    let mut client = site.send(&targets.map(get).concat());
    for answer in [r#"{"id":"1"}"#, "slept", r#"{"id":"2"}"#, "0\n", "slept", "Hello, World!"] {
        assert_eq!(client.reply().ok(), answer);
    }
}

#[test]
fn one_read_of_requests_is_answered_in_one_write() {
    let site = Site::example();
    let batch = [get("/"), crate::client::post("/", "async"), get("/spin/2000")].concat();
    let mut client = site.send(&batch.repeat(4));
    let first_read = io::BufRead::fill_buf(&mut client.0).unwrap();
    assert_eq!(String::from_utf8_lossy(first_read).matches("200 OK").count(), 12);
}

#[test]
fn long_pipeline_to_a_late_reader_loses_nothing() {
    let site = Site::example();
    let mut client = site.connect();
    let mut writer = client.writer();
    let pair = |id| get(&format!("/users/{id}")) + &get("/bytes/2000");
    let requests = wire(&(0..10_000).map(pair).collect::<String>());
    let writing = thread::spawn(move || writer.write_all(&requests).unwrap());
    pause();
    site.connect().assert_still_served();
    for id in 0..10_000 {
        assert_eq!(client.reply().ok(), format!(r#"{{"id":"{id}"}}"#));
        assert_eq!(client.reply().body.len(), 2000);
    }
    writing.join().unwrap();
}

#[test]
fn client_that_half_closes_gets_every_response_and_then_a_close() {
    let site = Site::example();
    let mut client = site.send(&["/sleep/50", "/bytes/5000000", "/"].map(get).concat());
    client.half_close();
    assert_eq!(client.reply().ok(), "slept");
    assert_eq!(client.reply().body.len(), 5_000_000);
    assert_eq!(client.reply().ok(), "Hello, World!");
    assert_eq!(client.rest(), b"");
}

#[test]
fn slow_reader_gets_every_byte_before_the_close() {
    let site = Site::example();
    let mut client = site.send("GET /bytes/16000000 HTTP/1.1~Host: a~Connection: close~~");
    client.head();
    for _ in 0..8 {
        pause();
        client.bytes(1_900_000);
    }
    assert_eq!(client.rest().len(), 800_000);
}

#[test]
fn nothing_is_answered_after_either_side_says_close() {
    let last = |_: &mut _| Response::text("bye").with_header("Connection", "Close");
    let site = Site::of(http_server::router().get("/last", last));
    for request in [
        "GET / HTTP/1.1~Host: a~Connection: TE, Close~~",
        "GET /sleep/1 HTTP/1.1~Host: a~Connection: close~~",
        &get("/last"),
    ] {
        assert_eq!(site.send(&format!("{request}{}", get("/"))).last_reply().status, 200);
    }
}

#[test]
fn idle_time_starts_when_a_download_ends() {
    let idle = Duration::from_millis(500);
    let site = Site::with(http_server::router(), |server| server.idle_timeout(Some(idle)));
    let mut client = site.send(&[get("/sleep/700"), get("/bytes/30000000")].concat());
    assert_eq!(client.reply().ok(), "slept");
    client.head();
    for _ in 0..3 {
        thread::sleep(idle / 2);
        client.bytes(10_000_000);
    }
    assert_eq!(client.rest(), b"");
}

#[test]
fn drain_answers_what_has_begun_and_closes_what_is_silent() {
    let site = Site::example();
    let mut silent = site.connect();
    let mut half_sent = site.send("GET / HTTP/1.1~Ho");
    let mut busy = site.send(&get("/sleep/1000"));
    let mut listening = site.send(&get("/events"));
    listening.head();
    site.0.drain();
    assert_eq!(silent.rest(), b"");
    half_sent.send(&format!("st: a~~{}", get("/json")));
    assert_eq!(half_sent.reply().ok(), "Hello, World!");
    assert_eq!(half_sent.last_reply().status, 200);
    assert_eq!(busy.last_reply().ok(), "slept");
    assert!(listening.rest().ends_with(b"0\r\n\r\n"));
}

async fn shout(conn: Conn) -> io::Result<()> {
    loop {
        conn.write(&conn.take_input().to_ascii_uppercase()[..]);
        if conn.recv().await? == 0 {
            return Ok(());
        }
    }
}

#[test]
fn upgrade_hands_on_the_bytes_behind_the_request() {
    let router = http_server::router()
        .get("/now", |request| request.upgrade("shout", shout))
        .get_async("/later", async |request| {
            anser::time::sleep(Duration::from_millis(1)).await.unwrap();
            request.upgrade("shout", shout)
        });
    let site = Site::of(router);
    for target in ["/now", "/later"] {
        let offer = "Connection: keep-alive, Upgrade~Upgrade: other, Shout";
        let mut client = site.send(&format!("GET {target} HTTP/1.1~Host: a~{offer}~~early"));
        let head = client.head();
        assert_eq!((head.status, head.header("upgrade")), (101, Some("shout")));
        let connection = head.headers.iter().filter(|field| field.0 == "connection");
        assert!(connection.map(|field| &field.1).eq(["upgrade"]));
        assert_eq!(client.bytes(5), b"EARLY");
        client.send("late");
        client.half_close();
        assert_eq!(client.rest(), b"LATE");

        let refusal = site.get(target);
        assert_eq!((refusal.status, refusal.header("upgrade")), (426, Some("shout")));
    }
}

#[test]
fn last_response_arrives_whole_though_stray_bytes_come_while_it_is_made() {
    let site = Site::example();
    let mut client = site.send("GET /spin/200000 HTTP/1.1~Host: a~Connection: close~~");
    pause();
    client.send("~");
    assert_eq!(client.reply().ok(), "0");
    for size in [0, 1000, 100_000] {
        let reply = site.send(&format!("GET /bytes/{size} HTTP/1.0~~")).last_reply();
        assert_eq!(reply.body.len(), size);
    }
}
