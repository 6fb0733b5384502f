//! Each route of the example gives its answer.

use crate::client::{Site, get, post};

#[test]
fn greeting_has_a_type_a_length_and_a_date() {
    let reply = Site::example().get("/");
    assert_eq!(reply.ok(), "Hello, World!");
    let names: Vec<_> = reply.headers.iter().map(|field| &field.0).collect();
    assert_eq!(names, ["date", "content-type", "content-length"]);
    assert!(reply.header("content-type").unwrap().starts_with("text/plain"));
    let date = httpdate::parse_http_date(reply.header("date").unwrap()).unwrap();
    assert!(date.elapsed().unwrap_or_default().as_secs() < 60);
}

#[test]
fn small_routes_answer_on_one_connection() {
    let site = Site::example();
    let mut client = site.connect();
    let max = i64::MAX;
    let cases = [
        (post("/", "ignored"), "Hello, World!"),
        (get("/json"), r#"{"message":"Hello, World!"}"#),
        (get("/users/a%2Fb%22%C3%A9+"), r#"{"id":"a/b\"é+"}"#),
        (post("/sum", "[1, -2, 40]"), r#"{"sum":39}"#),
        (post("/sum", "\u{feff}[]\n"), r#"{"sum":0}"#),
        (post("/sum", &format!("[{max},{max}]")), r#"{"sum":18446744073709551614}"#),
        (post("/echo", "back"), "back"),
        (get("/echo"), ""),
        (get("/stream/3"), "0\n1\n2\n"),
        (get("/stream/0"), ""),
        (get("/sleep/1"), "slept"),
        (get("/spin/100"), "0"),
        (
            "GET /headers HTTP/1.1~Host: a~X-A: 1~x-a:  é ~Cookie: a=1~Cookie: b=2~~".into(),
            r#"{"cookie":"a=1; b=2","host":"a","x-a":"1, é"}"#,
        ),
    ];
    for (request, answer) in cases {
        client.send(&request);
        assert_eq!(client.reply().ok(), answer, "{request}");
    }
}

#[test]
fn bad_arguments_are_refused_and_the_connection_lives() {
    let site = Site::example();
    let mut client = site.connect();
    let gets = ["/users/%ff", "/bytes/-1", "/bytes/x", "/sleep/1.5", "/status/101", "/status/600"];
    let sums = ["", "[1,", "[1.5]", "[\"1\"]", "{}", "[1] 2"];
    for request in gets.map(get).into_iter().chain(sums.map(|sum| post("/sum", sum))) {
        client.send(&request);
        assert_eq!(client.reply().status, 400, "{request}");
    }
    client.assert_still_served();
}

#[test]
fn bytes_follow_the_pattern_at_any_size() {
    let site = Site::example();
    for size in [0, 1, 1024, 1025, 251 * 512, 251 * 512 + 1, 1_000_000] {
        let reply = site.get(&format!("/bytes/{size}"));
        assert_eq!(reply.header("content-length"), Some(&*size.to_string()));
        assert!(reply.body.into_iter().eq((0..size).map(|i| (i % 251) as u8)));
    }
}

#[test]
fn long_stream_has_every_line() {
    let lines: String = (0..50_000).map(|line| format!("{line}\n")).collect();
    assert!(Site::example().get("/stream/50000").ok() == lines);
}

#[test]
fn panic_is_a_500_between_two_answers() {
    let site = Site::example();
    let mut client = site.send(&[get("/"), get("/panic"), get("/")].concat());
    assert_eq!([(); 3].map(|()| client.reply().status), [200, 500, 200]);
}

#[test]
fn events_arrive_one_by_one() {
    let site = Site::example();
    let mut client = site.send(&get("/events"));
    assert_eq!(client.head().header("content-type"), Some("text/event-stream"));
    assert_eq!(client.chunk().unwrap(), b"id: 0\ndata: 0\n\n");
    assert_eq!(client.chunk().unwrap(), b"id: 1\ndata: 1\n\n");
}

#[test]
fn handler_sees_its_clients_address() {
    let peer = |request: &mut anser_http::Request| request.peer_addr().unwrap().to_string();
    let site = Site::of(anser_http::Router::new().get("/", peer));
    let mut client = site.send(&get("/"));
    let address = client.writer().local_addr().unwrap();
    assert_eq!(client.reply().ok(), address.to_string());
}

#[test]
fn plain_and_async_handlers_share_their_cores_state() {
    let visits = anser::Local::<u32>::new();
    let visit = move || visits.with(|count| std::mem::replace(count, *count + 1).to_string());
    let router = anser_http::Router::new()
        .get("/plain", move |_| visit())
        .get_async("/async", async move |_| visit());
    let site = Site::with(router, |server| server.state(visits, async |_| Ok(7)));
    assert_eq!([site.get("/plain").ok(), site.get("/async").ok()], ["7", "8"]);
}

#[test]
fn conflicting_routes_stop_the_server_from_starting() {
    let router = http_server::router().get("/users/{name}", |_| ());
    let error = anser::Server::bind("127.0.0.1:0").serve(router).start().unwrap_err();
    assert!(error.to_string().contains("cannot route `/users/{name}`"), "{error}");
}
