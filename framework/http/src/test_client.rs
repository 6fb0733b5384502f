//! Calls a router without a socket.

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use anser::{Buffer, PooledFuture};
use http::{Method, Version};
use serde::Serialize;

use crate::request::{Field, Span};
use crate::routing::{App, Dispatched, Routes};
use crate::{Body, Response, Router};

/// Sends requests through a router's middleware and handlers, as a connection would.
///
/// ```
/// use anser_http::{Router, TestClient};
///
/// let client = TestClient::new(Router::new().get("/", |_| "hello"))?;
/// anser::block_on(async move {
///     let mut response = client.get("/").await;
///     assert_eq!(response.status, 200);
///     assert_eq!(response.body.collect(100).await.unwrap(), "hello");
/// })?;
/// # std::io::Result::Ok(())
/// ```
pub struct TestClient(Rc<App>);

impl TestClient {
    /// Fails as a server would if the router's patterns conflict.
    pub fn new(router: Router) -> io::Result<Self> {
        Ok(Self(App::new(Arc::new(Routes::new(router)?))))
    }

    /// A `GET` of `target`, which is a path and perhaps a query.
    pub fn get(&self, target: &str) -> TestRequest {
        self.request(Method::GET, target)
    }

    /// A `POST` to `target`.
    pub fn post(&self, target: &str) -> TestRequest {
        self.request(Method::POST, target)
    }

    /// A request with any method.
    pub fn request(&self, method: Method, target: &str) -> TestRequest {
        let mut bytes = Buffer::new();
        TestRequest {
            app: Rc::clone(&self.0),
            method,
            target: push(&mut bytes, target),
            authority: Span::default(),
            fields: Vec::new(),
            bytes,
            body: Body::empty(),
        }
    }
}

/// A request being put together. Await it for the response.
#[must_use = "a request is sent when it is awaited"]
pub struct TestRequest {
    app: Rc<App>,
    method: Method,
    target: Span,
    authority: Span,
    fields: Vec<Field>,
    bytes: Buffer,
    body: Body,
}

impl TestRequest {
    /// Adds a field.
    pub fn with_header(mut self, name: impl AsRef<str>, value: &str) -> Self {
        let field = Field {
            name: push(&mut self.bytes, name.as_ref()),
            value: push(&mut self.bytes, value),
        };
        if name.as_ref().eq_ignore_ascii_case("host") {
            self.authority = field.value;
        }
        self.fields.push(field);
        self
    }

    /// Sets the body, which may be a stream.
    pub fn with_body(mut self, body: impl Into<Body>) -> Self {
        self.body = body.into();
        self
    }

    /// Sets a JSON body and its content type. Panics if `value` cannot be serialised.
    #[track_caller]
    pub fn with_json(self, value: &impl Serialize) -> Self {
        let body = serde_json::to_vec(value).expect("the value has a JSON form");
        self.with_header("content-type", "application/json").with_body(body)
    }
}

impl IntoFuture for TestRequest {
    type Output = Response;
    type IntoFuture = PooledFuture<'static, Response>;

    fn into_future(self) -> Self::IntoFuture {
        let head_only = self.method == Method::HEAD;
        let mut request = self.app.blank_request();
        let head = &mut request.head;
        (head.bytes, head.fields) = (self.bytes.freeze(), self.fields);
        (head.method, head.version) = (self.method, Version::HTTP_11);
        (head.target, head.authority) = (self.target, self.authority);
        request.body = self.body;
        let app = self.app;
        PooledFuture::new(async move {
            let (request, mut response) = match app.dispatch(request) {
                Dispatched::Ready(request, response) => (request, response),
                Dispatched::Waiting(answer, _) => answer.await,
            };
            app.recycle(request);
            if head_only || !response.may_have_content() {
                response.body = Body::empty();
            }
            response
        })
    }
}

fn push(bytes: &mut Buffer, text: &str) -> Span {
    let start = bytes.len();
    bytes.extend_from_slice(text.as_bytes());
    Span::of(&bytes[start..], bytes)
}
