//! Middleware, the user's and ours.

use std::io;
use std::sync::{Arc, Mutex};

use anser_http::middleware::{self, Cors, RequestId};
use anser_http::{Handler, Method, Next, Request, Response, Router, StatusCode};

use crate::{answer, text, with_client};

/// Adds its name to the trail on the way in, and to a field on the way out.
fn named(name: &'static str) -> impl AsyncFn(&mut Request, Next<'_>) -> Response {
    async move |request, next| {
        request.attach(trail(request) + name);
        let mut response = next.run(request).await;
        response.headers.append("x-out", name);
        response
    }
}

fn trail(request: &Request) -> String {
    request.attached().cloned().unwrap_or_default()
}

#[test]
fn middleware_nests_in_the_order_added_around_both_kinds_of_handler() {
    let own = Handler::new_async(async |request| trail(request));
    let inner = Router::new()
        .route(Method::GET, "/own", own.layer(named("d")).layer(named("e")))
        .get("/plain", |request| trail(request))
        .get("/panic", |_| -> &str { panic!("on purpose") })
        .layer(named("c"));
    let router = Router::new().layer(named("a")).nest("/in", inner).layer(named("b"));
    with_client(router, async |client| {
        for (request, status, way_out) in [
            (client.get("/in/own"), 200, "edcba"),
            (client.get("/in/plain"), 200, "cba"),
            (client.get("/in/panic"), 500, "cba"),
            (client.post("/in/plain"), 405, "cba"),
            (client.get("/in/none"), 404, "cba"),
            (client.get("/none"), 404, "ba"),
        ] {
            let response = request.await;
            let out = response.headers.iter().filter(|field| field.0 == "x-out");
            let out: Vec<u8> = out.map(|field| field.1[0]).collect();
            assert_eq!((response.status.as_u16(), &*out), (status, way_out.as_bytes()));
            if status == 200 {
                assert!(text(response).await.chars().eq(way_out.chars().rev()));
            }
        }
    });
}

#[test]
fn middleware_answers_early_and_reads_the_route() {
    let router = Router::new().get("/users/{id}", |_| "in").layer(async |request, next| {
        match request.param::<u32>("id") {
            Ok(0) => Err((StatusCode::FORBIDDEN, request.route().map(str::to_owned))),
            _ => Ok(next.run(request).await),
        }
    });
    with_client(router, async |client| {
        assert_eq!(answer(client.get("/users/0")).await, "403 /users/{id}");
        assert_eq!(answer(client.get("/users/1")).await, "200 in");
    });
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn request_id_follows_awaits_and_the_log_keeps_text_in_its_line() {
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt().with_writer(move || writer.clone());
    let _guard = tracing::subscriber::set_default(subscriber.finish());
    let router = Router::new()
        .get_async("/{any}", async |request| {
            anser::task::yield_now().await.unwrap();
            tracing::info!("after a wait");
            request.attached().map(RequestId::to_string)
        })
        .layer(middleware::request_id)
        .layer(middleware::access_log);
    with_client(router, async |client| {
        let given = client.get("/a\u{85}\"?secret").with_header("x-request-id", "one");
        let forged = client.get("/b").with_header("x-request-id", "a} b");
        let given = given.with_header("user-agent", "x\" status=1\n\u{1b}");
        let (given, forged) = anser::join(given, forged).await;
        assert_eq!(given.headers.get("x-request-id"), Some("one"));
        let made = forged.headers.get("x-request-id").unwrap().to_owned();
        assert_eq!((made.len(), text(forged).await), (16, made.clone()));
        assert_ne!(text(client.get("/c").await).await, made);
    });
    let log = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    let lines: Vec<_> = log.lines().filter(|line| line.contains("request{id=one}")).collect();
    // A host without io_uring adds a line that says so.
    let count = log.lines().filter(|line| !line.contains("using epoll")).count();
    assert_eq!((count, lines.len()), (6, 2), "{log}");
    assert!(lines[1].contains(r#"method=GET path="/a\u{85}\"" route="/{any}" status=200"#));
    assert!(lines[1].ends_with(r#"agent="x\" status=1\n\u{1b}""#), "{log}");
}

#[test]
fn cors_admits_listed_origins_alone() {
    let policy = Cors::origins(["https://a.example/"]).with_credentials();
    let cors = middleware::cors(policy.with_exposed_headers(&["x-a"]));
    with_client(Router::new().put("/", |_| ()).layer(cors), async |client| {
        for (origin, allowed) in [("https://a.example", true), ("https://a.example.net", false)] {
            let from = |method| client.request(method, "/").with_header("origin", origin);
            let preflight = from(Method::OPTIONS)
                .with_header("access-control-request-method", "PUT")
                .with_header("access-control-request-headers", "x-b");
            let (preflight, actual) = (preflight.await, from(Method::PUT).await);
            for (response, name, value) in [
                (&preflight, "allow-origin", origin),
                (&preflight, "allow-methods", "PUT"),
                (&preflight, "allow-headers", "x-b"),
                (&actual, "allow-origin", origin),
                (&actual, "allow-credentials", "true"),
                (&actual, "expose-headers", "x-a"),
            ] {
                let sent = response.headers.get(format!("access-control-{name}"));
                assert_eq!(sent, allowed.then_some(value), "{name}");
                assert_eq!(response.headers.get("vary"), Some("origin"));
            }
        }
    });
}

#[cfg(feature = "gzip")]
mod gzip {
    use std::io::Write;

    use anser_http::Body;
    use flate2::write::GzDecoder;

    use super::*;

    #[test]
    fn gzip_goes_to_those_who_accept_it_and_only_for_text() {
        let page = || (0..50_000).map(|n| format!("{n} ")).collect::<String>();
        let router = Router::new()
            .get("/text", move |_| Response::html(page()).with_header("etag", "\"1\""))
            .get("/binary", move |_| page().into_bytes())
            .get("/part", move |_| (StatusCode::PARTIAL_CONTENT, page()))
            .get("/small", |_| "small")
            .layer(middleware::gzip);
        with_client(router, async move |client| {
            let get = |target, accept| client.get(target).with_header("accept-encoding", accept);
            for accept in ["gzip", "br, GZIP ; q=0.5", "*"] {
                let mut response = get("/text", accept).await;
                assert_eq!(response.headers.get("etag"), Some("W/\"1\""));
                let mut decoder = GzDecoder::new(Vec::new());
                decoder.write_all(&response.body.collect(1 << 20).await.unwrap()).unwrap();
                assert!(decoder.finish().unwrap() == page().as_bytes());
            }
            for accept in ["", "br", "gzip;q=0.000", "*, gzip;q=0"] {
                let response = get("/text", accept).await;
                assert_eq!(response.headers.get("vary"), Some("accept-encoding"));
                assert!(text(response).await == page());
            }
            for target in ["/binary", "/part", "/small"] {
                assert_eq!(get(target, "gzip").await.headers.get("content-encoding"), None);
            }
        });
    }

    #[test]
    fn gzip_holds_nothing_back_while_the_producer_waits() {
        let stalls = |_: &mut Request| {
            Response::text(Body::stream(async |out| {
                out.send("early").await;
                std::future::pending().await
            }))
        };
        with_client(Router::new().get("/", stalls).layer(middleware::gzip), async |client| {
            let mut response = client.get("/").with_header("accept-encoding", "gzip").await;
            let mut decoder = GzDecoder::new(Vec::new());
            decoder.write_all(&response.body.chunk().await.unwrap().unwrap()).unwrap();
            decoder.flush().unwrap();
            assert_eq!(decoder.get_ref(), b"early");
        });
    }
}
