//! Each limit lets through what is within it, and refuses the rest at once.

use std::thread;
use std::time::Duration;

use anser_http::{Handler, Method};

use crate::client::{Site, chunked, get, pause, post, wire};

fn head_of_size(size: usize) -> String {
    let with_cookie = |cookie: &str| format!("GET / HTTP/1.1~Host: a~Cookie: {cookie}~~");
    with_cookie(&"c".repeat(size - wire(&with_cookie("")).len()))
}

fn head_with_fields(count: usize) -> String {
    format!("GET / HTTP/1.1~Host: a~{}~", "A: b~".repeat(count - 1))
}

#[test]
fn head_may_have_32_kib_whole_or_split() {
    let site = Site::example();
    for size in [10_000, 32 << 10] {
        let head = head_of_size(size);
        let mut client = site.send(&head);
        assert_eq!(client.reply().status, 200);
        client.send(&head[..size / 2]);
        pause();
        client.send(&head[size / 2..]);
        assert_eq!(client.reply().status, 200);
    }
    assert_eq!(site.send(&head_of_size((32 << 10) + 1)).last_reply().status, 431);
    assert_eq!(site.send(&head_of_size(40_000)[..33_000]).last_reply().status, 431);
    assert_eq!(site.send(&get(&"/a".repeat(20_000))).last_reply().status, 414);
}

#[test]
fn head_may_have_128_fields() {
    let site = Site::example();
    assert_eq!(site.send(&head_with_fields(128)).reply().status, 200);
    assert_eq!(site.send(&head_with_fields(129)).last_reply().status, 431);
}

#[test]
fn head_limits_are_adjustable() {
    let site = Site::of(http_server::router().limits(|limits| {
        (limits.head_max, limits.fields_max) = (100_000, 200);
    }));
    assert_eq!(site.send(&head_of_size(100_000)).reply().status, 200);
    assert_eq!(site.send(&head_with_fields(200)).reply().status, 200);
    assert_eq!(site.send(&head_with_fields(201)).last_reply().status, 431);
}

#[test]
fn buffered_body_may_have_2_mib() {
    let site = Site::example();
    let most = "x".repeat(2 << 20);
    assert_eq!(site.send(&post("/", &most)).reply().status, 200);
    let mut declared = site.send("POST / HTTP/1.1~Host: a~Content-Length: 2097153~~");
    assert_eq!(declared.last_reply().status, 413);
    let mut unending = site.send(&chunked("/", &format!("200001~{most}x")));
    assert_eq!(unending.reply().status, 413);
}

#[test]
fn route_sets_its_own_body_limit() {
    let tiny = Handler::new_async(async |request| request.bytes().await).body_max(2);
    let site = Site::of(http_server::router().route(Method::POST, "/tiny", tiny));
    assert_eq!(site.send(&post("/tiny", "ab")).reply().ok(), "ab");
    assert_eq!(site.send(&post("/tiny", "abc")).reply().status, 413);
    assert_eq!(site.send(&chunked("/tiny", "3~abc~0~~")).reply().status, 413);
}

#[test]
fn chunk_extensions_and_trailers_are_bounded() {
    let site = Site::example();
    let padded = format!("1;{}~x~", "e".repeat(4000)).repeat(20);
    let cases = [
        (400, padded),
        (400, format!("1;{}", "e".repeat(5000))),
        (431, format!("0~{}~", "a: b~".repeat(129))),
        (431, format!("0~a: {}", "b".repeat(40_000))),
    ];
    for (status, body) in cases {
        assert_eq!(site.send(&chunked("/", &body)).last_reply().status, status);
    }
}

const TIMEOUT: Duration = Duration::from_millis(600);

fn impatient() -> Site {
    Site::of(http_server::router().limits(|limits| {
        (limits.head_timeout, limits.body_timeout) = (TIMEOUT, TIMEOUT);
    }))
}

#[test]
fn dripping_does_not_extend_the_head_timeout() {
    let site = impatient();
    let mut client = site.send("GET / HTTP/1.1~A: ");
    let mut writer = client.writer();
    thread::spawn(move || {
        while std::io::Write::write_all(&mut writer, b"a").is_ok() {
            pause();
        }
    });
    assert_eq!(client.last_reply().status, 408);
}

#[test]
fn head_and_body_timeouts_end_with_their_request() {
    let site = impatient();
    let mut client = site.connect();
    for piece in ["POST / HTTP/1.1~Ho", "st: a~Content-Length: 1~~", "x"] {
        client.send(piece);
        pause();
    }
    assert_eq!(client.reply().status, 200);
    thread::sleep(TIMEOUT * 2);
    client.assert_still_served();
}

#[test]
fn request_that_waits_behind_a_blocked_core_is_not_timed_out() {
    let site = impatient();
    let mut patient = site.send("GET / HTTP/1.1~Ho");
    pause();
    let mut blocker = site.send(&get("/spin/900000"));
    pause();
    patient.send("st: a~~");
    assert_eq!((blocker.reply().status, patient.reply().status), (200, 200));
}

#[test]
fn body_times_out_only_without_progress() {
    let site = impatient();
    let head = "POST / HTTP/1.1~Host: a~Content-Length: 30~~";
    let (mut stalled, mut slow) = (site.send(head), site.send(head));
    for _ in 0..30 {
        pause();
        slow.send("x");
    }
    assert_eq!(slow.reply().status, 200);
    assert_eq!(stalled.last_reply().status, 408);
}
