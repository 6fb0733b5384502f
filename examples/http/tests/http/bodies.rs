//! Bodies that are withheld, ignored, streamed and broken.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use anser_http::{Body, Error, Headers, Request, Result};

use crate::client::{Site, chunked, get, pause, post};

fn expecting(target: &str, length: usize) -> String {
    format!("POST {target} HTTP/1.1~Host: a~Expect: 100-Continue~Content-Length: {length}~~")
}

#[test]
fn withheld_body_is_invited_before_the_response_head() {
    let site = Site::example();
    for (target, answer) in [("/echo", "[7]"), ("/sum", r#"{"sum":7}"#)] {
        let mut client = site.send(&expecting(target, 3));
        assert_eq!(client.reply().status, 100);
        client.send("[7]");
        assert_eq!(client.reply().ok(), answer);
        client.assert_still_served();
    }
}

#[test]
fn withheld_body_that_nobody_reads_gets_the_final_status_and_a_close() {
    let site = Site::example();
    for (target, length, status) in
        [("/none", 3, 404), ("/status/401", 3, 401), ("/", 3 << 20, 413)]
    {
        assert_eq!(site.send(&expecting(target, length)).last_reply().status, status);
    }
}

#[test]
fn expectation_is_ignored_on_http_1_0() {
    let site = Site::example();
    let mut client = site.send("POST /echo HTTP/1.0~Expect: 100-continue~Content-Length: 2~~");
    pause();
    client.send("hi");
    assert_eq!(client.last_reply().ok(), "hi");
}

#[test]
fn small_ignored_body_that_comes_late_is_skipped() {
    let site = Site::example();
    let by_length = "POST /status/200 HTTP/1.1~Host: a~Content-Length: 2~~";
    for (head, body) in [(by_length, "hi"), (&chunked("/status/200", ""), "2~hi~0~~")] {
        let mut client = site.send(head);
        assert_eq!(client.reply().header("connection"), None);
        client.send(body);
        client.assert_still_served();
    }
}

#[test]
fn large_upload_to_an_unknown_path_gets_its_404_and_no_reset() {
    let site = Site::example();
    let megabytes = "x".repeat(2_000_000);
    assert_eq!(site.send(&post("/none", &megabytes)).last_reply().status, 404);
    let mut client = site.send(&chunked("/none", &format!("1e8480~{megabytes}~0~~")));
    assert_eq!((client.reply().status, client.rest()), (404, Vec::new()));
}

#[test]
fn body_cut_short_is_a_400_and_never_passes_for_whole() {
    let site = Site::example();
    let mut client = site.send("POST /sum HTTP/1.1~Host: a~Content-Length: 9~~[1]");
    client.half_close();
    assert_eq!(client.last_reply().status, 400);

    let mut client = site.send(&chunked("/echo", "2~hi~"));
    client.head();
    assert_eq!(client.chunk().unwrap(), b"hi");
    client.half_close();
    assert_eq!(client.rest(), b"");
}

#[test]
fn echo_streams_both_ways_with_every_byte_in_order() {
    let site = Site::example();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut sent = vec![0; 8 << 20];
    rng.fill(&mut sent);
    let mut client = site.send(&chunked("/echo", ""));
    let mut writer = client.writer();
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut rest = &sent[..];
            while !rest.is_empty() {
                let magnitude = 1 << rng.u8(1..18);
                let piece;
                (piece, rest) = rest.split_at(rng.usize(1..magnitude).min(rest.len()));
                let size = format!("{:x}\r\n", piece.len());
                writer.write_all(&[size.as_bytes(), piece, b"\r\n"].concat()).unwrap();
            }
            writer.write_all(b"0\r\n\r\n").unwrap();
        });
        pause();
        assert!(client.reply().body == sent);
    });
    client.assert_still_served();
}

#[test]
fn empty_piece_does_not_end_a_stream_and_trailers_follow_it() {
    let site = Site::of(http_server::router().get("/pieces", |_| {
        Body::stream(async |out| {
            for piece in ["a", "", "b"] {
                out.send(piece).await;
                anser::task::yield_now().await?;
            }
            let mut trailers = Headers::new();
            trailers.append("X-Sum", "2");
            out.set_trailers(trailers);
            Ok(())
        })
    }));
    let reply = site.get("/pieces");
    assert_eq!(reply.ok(), "ab");
    assert_eq!(reply.trailers, [("x-sum".into(), "2".into())]);
}

#[test]
fn broken_stream_is_seen_to_be_cut_short() {
    let site = Site::of(http_server::router().get("/broken/{how}", |request| {
        let how: String = request.param("how").unwrap();
        let length = how.parse();
        let body = Body::stream(async move |out| {
            out.send("abc").await;
            match &*how {
                "error" => Err(Error::internal("on purpose")),
                "panic" => panic!("on purpose"),
                _ => Ok(()),
            }
        });
        match length {
            Ok(length) => body.with_length(length),
            Err(_) => body,
        }
    }));
    for (how, sent) in [("error", "3\r\nabc\r\n"), ("panic", ""), ("4", "abc"), ("2", "")] {
        let mut client = site.send(&(get(&format!("/broken/{how}")) + &get("/")));
        client.head();
        assert_eq!(client.rest(), sent.as_bytes(), "{how}");
    }
    site.send("GET /broken/error HTTP/1.0~~").assert_reset();
}

#[test]
fn producer_waits_for_a_client_that_does_not_read() {
    let produced = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&produced);
    let site = Site::of(http_server::router().get("/endless", move |_| {
        let counter = Arc::clone(&counter);
        Body::stream(async move |out| {
            while counter.fetch_add(8192, Relaxed) < 1 << 30 {
                out.write([0; 8192]).await;
            }
            Ok(())
        })
    }));
    let mut client = site.send(&get("/endless"));
    client.head();
    for _ in 0..10 {
        pause();
        site.connect().assert_still_served();
    }
    // The kernel's socket buffers take a few megabytes.
    assert!(produced.load(Relaxed) < 32 << 20);
}

#[test]
fn head_and_trailers_are_readable_after_a_streamed_body() {
    async fn measure(request: &mut Request) -> Result<String> {
        let mut size = 0;
        while let Some(chunk) = request.body_mut().chunk().await? {
            size += chunk.len();
        }
        let trailers = request.body_mut().take_trailers().unwrap();
        let (host, sum) = (request.host().unwrap(), trailers.get("x-sum").unwrap());
        Ok(format!("{host} {size} {sum} {:?}", request.header("x-sum")))
    }
    let site = Site::of(http_server::router().post_async("/measure", measure));
    let body = format!("300000~{}~0~X-Sum: 1~~", "x".repeat(3 << 20));
    let reply = site.send(&chunked("/measure", &body)).reply();
    assert_eq!(reply.ok(), "a 3145728 1 None");
}
