//! What RFC 9110 and 9112 say about where messages begin and end.

use anser_http::{Response, StatusCode};

use crate::client::{Site, chunked, get, pause, post, wire};

#[test]
fn malformed_heads_get_their_status_and_a_close() {
    let site = Site::example();
    let with = |fields: &str| format!("POST / HTTP/1.1~Host: a~{fields}~~0~~");
    let cases = [
        (400, "GET / HTTP/1.1~~".to_owned()),
        (400, "GET / HTTP/1.1~Host: a b~~".into()),
        (400, "GET /a b HTTP/1.1~Host: a~~".into()),
        (400, "GET  / HTTP/1.1~Host: a~~".into()),
        (400, "GET / http/1.1~Host: a~~".into()),
        (400, "GET /~~".into()),
        (400, "\u{16}\u{3}\u{1}".into()),
        (400, get("*")),
        (400, get("users")),
        (400, get("http:///")),
        (400, get("http://user@a/")),
        (400, with("Host: b")),
        (400, with("A : b")),
        (400, with("A: b~ folded")),
        (400, with("A: b\rc")),
        (400, with("A: \0")),
        (400, with("Content-Length: 1~Content-Length: 2")),
        (400, with("Content-Length: 1, 2")),
        (400, with("Content-Length: +1")),
        (400, with("Content-Length: 0x1")),
        (400, with("Content-Length:")),
        (400, with("Content-Length: 18446744073709551616")),
        (400, with("Content-Length: 5~Transfer-Encoding: chunked")),
        (400, with("Transfer-Encoding: chunked~Content-Length: 5")),
        (400, with("Transfer-Encoding: chunked, chunked")),
        (400, with("Transfer-Encoding: chunked~Transfer-Encoding: gzip")),
        (400, with("Transfer-Encoding: identity")),
        (400, with("Transfer-Encoding:")),
        (400, "POST / HTTP/1.0~Transfer-Encoding: chunked~~0~~".into()),
        (417, with("Expect: wonders")),
        (501, with("Transfer-Encoding: gzip, chunked")),
        (501, "CONNECT a:443 HTTP/1.1~Host: a:443~~".into()),
        (505, "GET / HTTP/3.0~Host: a~~".into()),
    ];
    for (status, request) in cases {
        let reply = site.send(&(request.clone() + &get("/"))).last_reply();
        assert_eq!(reply.status, status, "{request:?}");
    }
}

#[test]
fn malformed_chunks_get_400_and_a_close_early_or_late() {
    let site = Site::example();
    let bodies = [
        "~~",
        "2\nhi~0~~",
        "2~hi\n0~~",
        "2~hiX~0~~",
        " 2~hi~0~~",
        "2 ~hi~0~~",
        "+2~hi~0~~",
        "0x2~hi~0~~",
        "2;~hi~0~~",
        "2;a=\"\n\"~hi~0~~",
        "2;a=\"b~hi~0~~",
        "2;a\rb~hi~0~~",
        "10000000000000000~",
        "0~\n",
        "0~no colon~~",
        "0~a: b\n~",
        "0~ a: b~~",
    ];
    let mut late = bodies.map(|_| site.send(&chunked("/", "")));
    pause();
    for (body, late) in bodies.iter().zip(&mut late) {
        late.send(body);
        assert_eq!(late.last_reply().status, 400, "{body:?}");
        let early = site.send(&chunked("/echo", body)).last_reply();
        assert_eq!(early.status, 400, "{body:?}");
    }
}

#[test]
fn unusual_but_valid_requests_are_served() {
    let site = Site::example();
    let mut client = site.connect();
    for request in [
        &get("/?q={a}|^"),
        &get("/?é#fragment"),
        &get("HTTP://b:80"),
        &get("https://[::1]?q"),
        "~\n~GET / HTTP/1.1~hOsT:\ta ~Empty:~~",
        "GET / HTTP/1.1\nHost:\n\n",
        "GET / HTTP/1.2~Host: a~~",
        "GET / HTTP/1.1~Host: a~Connection: Upgrade, HTTP2-Settings~Upgrade: h2c~~",
        "POST / HTTP/1.1~Host: a~Content-Length: 02, 2~Content-Length: 2~~hi~",
        "POST / HTTP/1.1~Host: a~Transfer-Encoding: ,Chunked~~00A~0123456789~000~~",
    ] {
        client.send(request);
        assert_eq!(client.reply().ok(), "Hello, World!", "{request:?}");
    }
    client.send("OPTIONS * HTTP/1.1~Host: a~~");
    assert_eq!(client.reply().ok(), "");
}

#[test]
fn requests_cut_at_any_byte_get_the_same_answers() {
    let site = Site::example();
    let requests = [
        post("/sum", "[1,2]"),
        chunked("/echo", "2;k=\"v\"~hi~0~X-Sum: 1~~"),
        post("/status/202", "skipped"),
        get("/users/7"),
    ];
    let bytes = wire(&requests.concat());
    let mut clients: Vec<_> = bytes.iter().map(|_| site.connect()).collect();
    for (cut, client) in clients.iter_mut().enumerate() {
        client.send_bytes(&bytes[..cut]);
    }
    pause();
    for (cut, client) in clients.iter_mut().enumerate() {
        client.send_bytes(&bytes[cut..]);
        assert_eq!(client.reply().ok(), r#"{"sum":3}"#, "cut at {cut}");
        let echo = client.reply();
        assert_eq!((echo.ok(), echo.header("x-sum")), ("hi", None), "cut at {cut}");
        assert_eq!(echo.trailers, [("x-sum".into(), "1".into())], "cut at {cut}");
        assert_eq!(client.reply().status, 202, "cut at {cut}");
        assert_eq!(client.reply().ok(), r#"{"id":"7"}"#, "cut at {cut}");
    }
}

#[test]
fn head_gets_the_length_of_get_and_never_a_body() {
    let site = Site::example();
    for target in ["/none", "/", "/sum", "/bytes/999999", "/stream/3", "/sleep/1", "/panic"] {
        let mut client = site.send(&format!("HEAD {target} HTTP/1.1~Host: a~~{}", get(target)));
        let (head, get) = (client.head(), client.reply());
        assert_eq!(head.status, get.status);
        assert_eq!(head.header("content-length"), get.header("content-length"));
    }
    let mut refused = site.send("HEAD / HTTP/1.1~~");
    assert_eq!((refused.head().status, refused.rest()), (400, Vec::new()));
}

#[test]
fn statuses_without_content_have_nothing_after_the_head() {
    let router = http_server::router().get("/full/{code}", |request| {
        let status = StatusCode::from_u16(request.param("code").unwrap()).unwrap();
        Response::text("unsent ".repeat(200)).with_status(status)
    });
    let site = Site::of(router.layer(anser_http::middleware::gzip));
    let mut client = site.connect();
    for (status, length) in [(204, None), (304, None), (205, Some("0"))] {
        client.send(&format!("GET /full/{status} HTTP/1.1~Host: a~Accept-Encoding: gzip~~"));
        let head = client.head();
        assert_eq!((head.status, head.header("content-length")), (status, length));
        assert_eq!(head.header("transfer-encoding"), None);
        client.assert_still_served();
    }
}

#[test]
fn http_1_0_is_kept_alive_on_request_and_never_chunked() {
    let site = Site::example();
    let mut client = site.send("GET / HTTP/1.0~Connection: Keep-Alive~~");
    assert_eq!(client.reply().header("connection"), Some("keep-alive"));
    client.send("GET /stream/2 HTTP/1.0~Connection: Keep-Alive~~");
    let reply = client.last_reply();
    assert_eq!((reply.ok(), reply.header("transfer-encoding")), ("0\n1\n", None));
    assert_eq!(site.send("GET / HTTP/1.0~~").last_reply().status, 200);
}

#[test]
fn handlers_text_cannot_add_fields_or_change_the_framing() {
    let router = http_server::router()
        .get("/value", |_| {
            Response::text("body")
                .with_header("x-a", "1\r\nx-b: 2\r\n\r\n")
                .with_header("Content-Length", "1")
                .with_header("Transfer-Encoding", "chunked")
        })
        .get("/name", |_| Response::text("").with_header("a\r\nb", ""))
        .get("/redirect", |_| Response::redirect("/\\é\r\nx: y?a=%20"))
        .get("/interim", |_| StatusCode::CONTINUE);
    let site = Site::of(router);
    let mut client = site.send(&["/value", "/name", "/redirect", "/interim"].map(get).concat());
    let reply = client.reply();
    assert_eq!((reply.ok(), reply.header("x-a")), ("body", Some("1  x-b: 2")));
    assert_eq!(client.reply().status, 500);
    let location = "/%5C%C3%A9%0D%0Ax:%20y?a=%20";
    assert_eq!(client.reply().header("location"), Some(location));
    assert_eq!(client.reply().status, 500);
    client.assert_still_served();
}
