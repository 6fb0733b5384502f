//! The router, extractors and middleware, through the test client.

mod extract;
mod middleware;
mod routing;

use anser_http::{Response, Router, TestClient, TestRequest};

/// Runs `test` on a loop, with a client of `router`.
fn with_client(router: Router, test: impl AsyncFnOnce(TestClient) + 'static) {
    let client = TestClient::new(router).unwrap();
    anser::block_on(async move { test(client).await }).unwrap();
}

async fn text(mut response: Response) -> String {
    let body = response.body.collect(usize::MAX).await.unwrap();
    String::from_utf8(body.to_vec()).unwrap()
}

/// The status and the body, such as `200 hello`.
async fn answer(request: TestRequest) -> String {
    let response = request.await;
    format!("{} {}", response.status.as_u16(), text(response).await.trim_end())
}
