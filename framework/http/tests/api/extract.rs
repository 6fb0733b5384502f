//! Typed values from paths, queries and bodies.

use anser_http::{Request, Response, Result, Router};
use serde::{Deserialize, Serialize};

use crate::{answer, with_client};

#[derive(Deserialize, Serialize)]
struct Search {
    text: String,
    page: Option<u32>,
    #[serde(default)]
    tag: Vec<String>,
}

fn searches() -> Router {
    async fn form(request: &mut Request) -> Result<Response> {
        Ok(Response::json(&request.form::<Search>().await?))
    }
    async fn json(request: &mut Request) -> Result<Response> {
        Ok(Response::json(&request.json::<Search>().await?))
    }
    Router::new()
        .get("/", |request| request.query().map(|s: Search| Response::json(&s)))
        .post_async("/form", form)
        .post_async("/json", json)
}

#[test]
fn parameter_is_parsed_or_named_in_a_400() {
    let router = Router::new()
        .get("/{n}", |request| request.param("n").map(|n: u8| n.to_string()))
        .get("/typo/{n}", |request| request.param::<String>("m"));
    with_client(router, async |client| {
        assert_eq!(answer(client.get("/%32%355")).await, "200 255");
        assert!(answer(client.get("/256")).await.starts_with("400 invalid path parameter `n`"));
        assert_eq!(client.get("/typo/1").await.status, 500);
    });
}

#[test]
fn query_and_form_read_what_browsers_send() {
    with_client(searches(), async |client| {
        let encoded = "text=a+b%26%C3%A9&page=&tag=x&other&tag=y";
        let expected = r#"200 {"text":"a b&é","page":null,"tag":["x","y"]}"#;
        assert_eq!(answer(client.get(&format!("/?{encoded}"))).await, expected);
        let content_type = "Application/x-www-form-urlencoded; charset=UTF-8";
        let form = client.post("/form").with_header("Content-Type", content_type);
        assert_eq!(answer(form.with_body(format!("\u{feff}{encoded}\r\n"))).await, expected);
    });
}

#[test]
fn mismatches_are_refused_with_their_reason() {
    with_client(searches(), async |client| {
        let form = || client.post("/form");
        let json = || client.post("/json");
        for (request, expected) in [
            (client.get("/"), "400 invalid query: missing field `text`"),
            (client.get("/?text=&page=x"), "400 invalid query"),
            (form().with_body("text=caf%E9"), "400 invalid form: "),
            (form().with_json(&1), "415 the content type must be"),
            (json().with_body("{\"text\":1}"), "400 invalid JSON: invalid type"),
            (json().with_header("content-encoding", "gzip"), "415 send the body without"),
        ] {
            let answer = answer(request).await;
            assert!(answer.starts_with(expected), "{answer}");
        }
    });
}

#[cfg(feature = "cookies")]
#[test]
fn cookie_comes_back_as_it_was_set() {
    use anser_http::cookie::Cookie;

    const VALUE: &str = "a; Domain=b\r\né";
    let router = Router::new()
        .get("/set", |_| Response::default().with_cookie(Cookie::build(("k", VALUE)).secure(true)))
        .get("/path", |_| Response::default().with_cookie(Cookie::build("k").path("/; Domain=b")))
        .get("/get", |request| request.cookie("k"));
    with_client(router, async |client| {
        let set = client.get("/set").await;
        let (pair, attributes) = set.headers.get("set-cookie").unwrap().split_once(';').unwrap();
        assert_eq!(attributes, " Secure");
        let request = client.get("/get").with_header("cookie", "a=1");
        let request = request.with_header("Cookie", &format!("junk; kk=2;{pair}; k=3"));
        assert_eq!(answer(request).await, format!("200 {VALUE}"));
        assert_eq!(client.get("/path").await.headers.get("set-cookie"), Some("k=; Path=/"));
    });
}

#[cfg(feature = "multipart")]
#[test]
fn multipart_streams_its_parts_within_the_limit() {
    use anser_http::Body;

    async fn sizes(request: &mut Request) -> Result<String> {
        let (mut parts, mut sizes) = (request.multipart()?, String::new());
        while let Some(mut part) = parts.next_field().await? {
            let mut size = 0;
            while let Some(chunk) = part.chunk().await? {
                assert!(chunk.len() < 200_000, "a part was buffered");
                size += chunk.len();
            }
            sizes += &format!("{}={size} ", part.file_name().or(part.name()).unwrap());
        }
        Ok(sizes)
    }
    with_client(Router::new().post_async("/", sizes), async |client| {
        let upload = |kilobytes: usize, ending: &'static str| {
            let body = Body::stream(async move |out| {
                out.send("--B\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\nhi\r\n--B\r\n")
                    .await;
                out.send("Content-Disposition: form-data; name=\"b\"; filename=\"é\"\r\n\r\n")
                    .await;
                for _ in 0..kilobytes {
                    out.write([b'x'; 1000]).await;
                }
                out.send(ending).await;
                Ok(())
            });
            let request = client.post("/").with_body(body);
            request.with_header("content-type", "multipart/form-data; boundary=B")
        };
        assert_eq!(answer(upload(1000, "\r\n--B--\r\n")).await, "200 a=2 é=1000000");
        assert_eq!(upload(3000, "\r\n--B--\r\n").await.status, 413);
        assert_eq!(upload(1, "").await.status, 400);
        assert_eq!(client.post("/").with_json(&1).await.status, 415);
    });
}
