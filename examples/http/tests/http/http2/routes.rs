//! Handlers give the same answers whichever version brings the request.

use anser_http::{Body, Request, Response, Result, Router};

use super::peer::*;
use super::{on_socket, pattern};
use crate::client::{Reply, Site};

#[test]
fn every_route_answers_as_it_does_over_http1() {
    let gets = "/ /json /users/a%2Fb%22%C3%A9+ /users/%ff /echo /headers /none /panic /sleep/1 \
        /sleep/1.5 /spin/100 /stream/0 /stream/3 /stream/20000 /status/204 /status/304 /status/418 \
        /bytes/0 /bytes/1025 /bytes/16384 /bytes/16385 /bytes/1000000 /?q={a}|^";
    let mut cases: Vec<_> = gets.split(' ').map(|path| ("GET", path, "")).collect();
    cases.extend(["/", "/none", "/stream/3", "/sleep/1"].map(|path| ("HEAD", path, "")));
    cases.extend([("POST", "/", "ignored"), ("POST", "/sum", "[1, -2]"), ("POST", "/sum", "[1,")]);
    cases.extend([("PUT", "/echo", "back"), ("DELETE", "/", ""), ("OPTIONS", "*", "")]);

    let site = Site::example();
    let over_http1 = |&(method, path, body): &(&str, &str, &str)| {
        let length = body.len();
        let mut client = site
            .send(&format!("{method} {path} HTTP/1.1~Host: a~Content-Length: {length}~~{body}"));
        if method == "HEAD" { client.head() } else { client.reply() }
    };
    let expected: Vec<_> = cases.iter().map(over_http1).collect();
    on_socket(&site, async move |mut peer| {
        peer.open_all_windows();
        let mut ids = Vec::new();
        for (method, path, body) in &cases {
            let (length, flags) = (body.len().to_string(), u8::from(body.is_empty()));
            ids.push(peer.open(method, path, &[("content-length", &length)], flags));
            if !body.is_empty() {
                peer.send_data(ids[ids.len() - 1], body.as_bytes(), END_STREAM);
            }
        }
        for ((id, expected), case) in ids.into_iter().zip(&expected).zip(cases) {
            assert!(essence(peer.reply(id).await?) == essence(expected), "{case:?}");
        }
        Ok(())
    });
}

fn essence(reply: &Reply) -> impl PartialEq {
    let kept = |field: &&(String, String)| !matches!(&*field.0, "date" | "transfer-encoding");
    let fields: Vec<_> = reply.headers.iter().filter(kept).collect();
    (reply.status, reply.header("date").is_some(), fields, &reply.body)
}

#[test]
fn cookie_crumbs_are_one_field_and_the_authority_is_the_host() {
    on_socket(&Site::example(), async |mut peer| {
        let crumbs = [("cookie", "a=1"); 200];
        let id =
            peer.open("GET", "/headers", &[&[("host", "A")], &crumbs[..]].concat(), END_STREAM);
        let expected = format!(r#"{{"cookie":"{}","host":"a"}}"#, ["a=1"; 200].join("; "));
        assert_eq!(peer.reply(id).await?.ok(), expected);
        Ok(())
    });
}

#[test]
fn trailers_pass_both_ways_around_a_large_body() {
    let mirror = |request: &mut Request| {
        let mut body = request.take_body();
        Body::stream(async move |out| {
            while let Some(chunk) = body.chunk().await? {
                out.send(chunk).await;
            }
            out.set_trailers(body.take_trailers().unwrap_or_default());
            Ok(())
        })
    };
    on_socket(&Site::of(Router::new().post("/", mirror)), async |mut peer| {
        peer.open_all_windows();
        let (short, long, body) = (peer.post("/"), peer.post("/"), pattern(3_000_000));
        peer.send_data(short, b"hi", 0);
        peer.send_fields(short, &[("x-sum", "1")], END_STREAM);
        peer.upload(long, &body).await?;
        let reply = peer.reply(short).await?;
        assert_eq!((reply.ok(), &reply.trailers[..]), ("hi", &[("x-sum".into(), "1".into())][..]));
        assert!(peer.reply(long).await?.body == body);
        Ok(())
    });
}

#[test]
fn large_heads_are_continued_both_ways_and_fields_of_one_hop_are_left_out() {
    let copy = |request: &mut Request| -> Result<Response> {
        let value = request.header("x-large").unwrap_or_default();
        Ok(Response::text("hi").with_header("x-large", value).with_header("upgrade", "other"))
    };
    on_socket(&Site::of(Router::new().get("/", copy)), async |mut peer| {
        let value = "v".repeat(30_000);
        let id = peer.open("GET", "/", &[("x-large", &value)], END_STREAM);
        let reply = peer.reply(id).await?;
        assert_eq!((reply.header("x-large"), reply.header("upgrade")), (Some(&*value), None));
        Ok(())
    });
}

#[test]
fn continue_is_sent_only_for_a_body_that_will_be_read() {
    on_socket(&Site::example(), async |mut peer| {
        let expect = [("expect", "100-continue")];
        for path in ["/", "/echo"] {
            let id = peer.open("POST", path, &expect, 0);
            peer.until(id, |heard| heard.is_invited).await?;
            peer.send_data(id, b"Hello, World!", END_STREAM);
            assert_eq!(peer.reply(id).await?.ok(), "Hello, World!");
        }
        let id = peer.open("POST", "/none", &expect, 0);
        assert_eq!(peer.reply(id).await?.status, 404);
        assert!(!peer.streams[&id].is_invited);
        Ok(())
    });
}

#[test]
fn table_size_of_zero_is_confirmed_at_the_start_of_the_next_block() {
    on_socket(&Site::example(), async |mut peer| {
        peer.assert_still_served().await?;
        peer.set(HEADER_TABLE_SIZE, 0);
        peer.get("/");
        let head = loop {
            let frame = peer.frame().await?;
            if frame.kind == HEADERS {
                break frame;
            }
        };
        assert_eq!(head.payload[..2], [0x20, 0x88]);
        peer.assert_still_served().await
    });
}

#[test]
fn requests_that_are_answered_at_once_allocate_nothing() {
    let count = |_: &mut Request| Response::json(&crate::allocation::ALLOCATIONS.get());
    on_socket(&Site::of(http_server::router().get("/count", count)), async |mut peer| {
        let mut counts = Vec::new();
        for _ in 0..8 {
            for path in ["/", "/json", "/users/7", "/status/204"] {
                peer.get(path);
            }
            let upload = peer.post("/");
            peer.send_data(upload, b"hi", END_STREAM);
            let id = peer.get("/count");
            counts.push(peer.reply(id).await?.ok().to_owned());
        }
        // Pools fill as the timing varies, so look for one steady round.
        assert!(counts.windows(2).any(|pair| pair[0] == pair[1]), "{counts:?}");
        Ok(())
    });
}

#[test]
fn file_arrives_whole() {
    let root = tempfile::tempdir().unwrap();
    std::fs::write(root.path().join("data"), pattern(300_000)).unwrap();
    let site = Site::of(anser_http::Files::open(root.path()).unwrap().into_router());
    on_socket(&site, async |mut peer| {
        peer.open_all_windows();
        let id = peer.get("/data");
        assert!(peer.reply(id).await?.body == pattern(300_000));
        Ok(())
    });
}

#[test]
fn responses_are_counted_by_status_and_timed() {
    super::simulated(http_server::router, async |mut peer, server| {
        for id in ["/", "/sleep/5000", "/none", "/stream/3"].map(|path| peer.get(path)) {
            peer.reply(id).await?;
        }
        let metrics = server.cores().metrics().await?;
        let count = |status| {
            metrics.sum("anser_http_requests_total", &[("protocol", "HTTP/2"), ("status", status)])
        };
        assert_eq!(["200", "404"].map(count), [3.0, 1.0]);
        let times = metrics.latencies("anser_http_response_seconds", &[("protocol", "HTTP/2")]);
        assert_eq!([0.75, 1.0].map(|share| times.quantile(share).as_secs()), [0, 5]);
        Ok(())
    });
}
