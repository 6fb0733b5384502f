//! Which handler a request reaches.

use anser_http::{Error, Handler, Method, Request, Result, Router, StatusCode, TestClient};

use crate::{answer, with_client};

fn route(request: &mut Request) -> String {
    format!("{} {}", request.method(), request.route().unwrap_or("none"))
}

#[test]
fn method_picks_the_handler_and_405_lists_the_others() {
    let router = Router::new()
        .get("/a", |_| "get")
        .put_async("/a", async |_| "put")
        .delete("/b", |_| ())
        .any("/b", route);
    with_client(router, async |client| {
        assert_eq!(answer(client.get("/a?b")).await, "200 get");
        assert_eq!(answer(client.request(Method::HEAD, "/a")).await, "200 ");
        assert_eq!(answer(client.request(Method::PUT, "/a")).await, "200 put");
        assert_eq!(answer(client.request(Method::DELETE, "/b")).await, "204 ");
        assert_eq!(answer(client.post("/b")).await, "200 POST /b");
        assert_eq!(answer(client.get("/a/")).await, "404 Not Found");
        for (method, status) in [(Method::POST, 405), (Method::OPTIONS, 204)] {
            let response = client.request(method, "/a").await;
            assert_eq!(response.status, status);
            assert_eq!(response.headers.get("allow"), Some("GET, PUT, HEAD, OPTIONS"));
        }
    });
}

#[test]
fn nested_routers_share_parameters_and_keep_their_fallbacks() {
    let item = |request: &mut Request| -> Result<String> {
        let (team, rest) = (request.param_str("team")?, request.param_str("rest")?);
        Ok(format!("{team} {rest}"))
    };
    let team = Router::new()
        .get("/", route)
        .get("/files/{*rest}", item)
        .fallback(Handler::new(|request| request.param::<String>("team")));
    let api = Router::new().nest("/teams/{team}/", team).get("/café au", route);
    let router = Router::new()
        .nest("/api", api)
        .nest("/", Router::new().get("/", route))
        .fallback(Handler::new(route));
    with_client(router, async |client| {
        for (target, expected) in [
            ("/", "GET /"),
            ("/api/teams/a", "GET /api/teams/{team}/"),
            ("/api/teams/a/", "GET /api/teams/{team}/"),
            ("/api/teams/a/files/b/c%20d", "a b/c d"),
            ("/api/teams/a/other", "a"),
            ("/api/caf%C3%A9%20au", "GET /api/café au"),
            ("/api/other", "GET none"),
        ] {
            assert_eq!(answer(client.get(target)).await, format!("200 {expected}"));
        }
    });
}

#[test]
fn unusable_patterns_are_named_at_start_up() {
    for (first, second, complaint) in [
        ("/a", "/a", "`/a`: it has two handlers"),
        ("/{a}", "/{b}", "`/{b}`"),
        ("/", "a", "`a`: it must start with `/`"),
        ("/", "/users/:id", "`{name}`"),
        ("/", "/{*a}/b", "`/{*a}/b`"),
    ] {
        let router = Router::new().get(first, |_| ()).get(second, |_| ());
        let error = TestClient::new(router).err().unwrap().to_string();
        assert!(error.contains(complaint), "{error}");
    }
}

#[test]
fn errors_become_responses_and_keep_their_causes_private() {
    let router = Router::new()
        .get("/ours", |_| Err::<(), _>(Error::new(StatusCode::CONFLICT, "taken")))
        .get("/theirs", |_| -> Result<()> { Err(std::io::Error::other("secret"))? })
        .get("/none", |_| None::<String>)
        .get("/created", |_| (StatusCode::CREATED, "made"))
        .get_async("/panic", async |_| -> &str {
            anser::task::yield_now().await.unwrap();
            panic!("on purpose")
        });
    with_client(router, async |client| {
        assert_eq!(answer(client.get("/ours")).await, "409 taken");
        assert_eq!(answer(client.get("/theirs")).await, "500 Internal Server Error");
        assert_eq!(answer(client.get("/none")).await, "404 Not Found");
        assert_eq!(answer(client.get("/created")).await, "201 made");
        assert_eq!(answer(client.get("/panic")).await, "500 Internal Server Error");
    });
}
