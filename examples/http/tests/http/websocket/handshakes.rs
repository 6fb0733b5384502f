use anser_http::Router;

use super::frames::{TEXT, handshake, masked};
use super::{OFFER, echo, site};
use crate::client::{Site, get, pause};

#[test]
fn handshake_that_also_asks_for_keep_alive_gets_a_plain_101() {
    let reply = Site::example().send(&handshake("/ws", "")).head();
    assert_eq!((reply.status, reply.header("upgrade")), (101, Some("websocket")));
    assert_eq!(reply.header("sec-websocket-accept"), Some("s3pPLMBiTxaQ9kYGzzhZRbK+xOo="));
    let connection = reply.headers.iter().filter(|field| field.0 == "connection");
    assert_eq!(connection.map(|field| &field.1).collect::<Vec<_>>(), ["upgrade"]);
    assert_eq!(reply.header("sec-websocket-extensions"), None);
}

#[test]
fn frame_behind_the_handshake_is_delivered_whether_or_not_the_route_waits() {
    let site = Site::of(http_server::router().get_async("/late", async |request| {
        anser::task::yield_now().await.unwrap();
        request.websocket().accept(echo)
    }));
    for path in ["/ws", "/late"] {
        let wire = [handshake(path, "").into_bytes(), masked(TEXT, b"first")].concat();
        for cut in [0, 20, wire.len() - 3] {
            let mut client = site.connect();
            client.send_bytes(&wire[..cut]);
            pause();
            client.send_bytes(&wire[cut..]);
            assert_eq!((client.head().status, &*client.text()), (101, "first"));
        }
    }
}

#[test]
fn faulty_handshake_is_refused_and_its_connection_still_serves() {
    let (site, good) = (Site::example(), handshake("/ws", ""));
    for (request, status) in [
        (get("/ws"), 426),
        (good.replace(": 13", ": 8"), 426),
        (good.replace("ZQ==", ""), 400),
        (good.replace("Key", "Lock"), 400),
    ] {
        let mut client = site.send(&request);
        let reply = client.reply();
        assert_eq!(reply.status, status, "{request}");
        assert_eq!(reply.header("sec-websocket-version"), (status == 426).then_some("13"));
        client.assert_still_served();
    }
    assert_eq!(site.send(&good.replace("GET", "HEAD")).head().status, 400);
}

#[test]
fn other_origin_is_refused_unless_the_route_allows_it() {
    let router = Router::new()
        .get("/own", |request| request.websocket().accept(echo))
        .get("/one", |request| request.websocket().allow_origin("https://b/").accept(echo))
        .get("/any", |request| request.websocket().allow_any_origin().accept(echo));
    let site = Site::of(router);
    for (origin, expected) in [
        ("http://a", [101, 101, 101]),
        ("https://A:443", [101, 101, 101]),
        ("https://b", [403, 101, 101]),
        ("http://b", [403, 403, 101]),
        ("http://a:81", [403, 403, 101]),
        ("http://a.b", [403, 403, 101]),
        ("null", [403, 403, 101]),
    ] {
        let field = format!("Origin: {origin}\r\n");
        let status = |path| site.send(&handshake(path, &field)).head().status;
        assert_eq!(["/own", "/one", "/any"].map(status), expected, "{origin}");
    }
}

#[test]
fn first_of_the_routes_subprotocols_that_is_offered_is_chosen() {
    let site = site(
        |handshake| handshake.protocols(&["v2", "v1"]),
        |socket| socket.send(socket.protocol().unwrap_or("none")).into_future(),
    );
    for (offer, chosen) in [("v1, v2", Some("v2")), ("v0,v1", Some("v1")), ("V2", None)] {
        let field = format!("Sec-WebSocket-Protocol: {offer}\r\n");
        let mut client = site.send(&handshake("/ws", &field));
        assert_eq!(client.head().header("sec-websocket-protocol"), chosen);
        assert_eq!(client.text(), chosen.unwrap_or("none"));
    }
}

#[test]
fn compression_is_agreed_only_where_the_route_opts_in() {
    let offers = format!("Sec-WebSocket-Extensions: x-other, permessage-deflate; new=1\r\n{OFFER}");
    let answer = |site: Site| site.send(&handshake("/ws", &offers)).head();
    assert_eq!(
        answer(Site::example()).header("sec-websocket-extensions"),
        Some("permessage-deflate; server_no_context_takeover; client_no_context_takeover")
    );
    assert_eq!(answer(site(|plain| plain, echo)).header("sec-websocket-extensions"), None);
}
