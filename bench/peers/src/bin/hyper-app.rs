//! The application on hyper, routed by hand. Its middleware is two functions, with no boxing.

use std::io;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue, USER_AGENT, X_FRAME_OPTIONS};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, StatusCode};
use hyper_util::rt::TokioIo;
use peers::app::{self, Route};

type Request = hyper::Request<Incoming>;
type Response = hyper::Response<Full<Bytes>>;

fn main() -> io::Result<()> {
    let (mut http, router) = (http1::Builder::new(), app::router());
    http.pipeline_flush(true);
    let service = service_fn(move |request| answer(router, request));
    peers::serve_on_tokio(|stream| http.serve_connection(TokioIo::new(stream), service))
}

async fn answer(router: &matchit::Router<Route>, request: Request) -> hyper::Result<Response> {
    let Ok(found) = router.at(request.uri().path()) else {
        return Ok(refusal(StatusCode::NOT_FOUND));
    };
    Ok(match (request.method(), *found.value) {
        (&Method::GET, Route::Json) => {
            let body = serde_json::to_vec(&app::MESSAGE).expect("a message is serialisable");
            typed(const { HeaderValue::from_static("application/json") }, body.into())
        }
        (&Method::POST, Route::Upload) => request.collect().await.map(|_| greeting())?,
        (&Method::GET, Route::Layered) => guard(&request, stamp(async { greeting() })).await,
        (&Method::GET, Route::Thing) => greeting(),
        (&Method::GET, Route::Part) if app::has_part(&found.params) => greeting(),
        _ => refusal(StatusCode::NOT_FOUND),
    })
}

async fn guard(request: &Request, next: impl Future<Output = Response>) -> Response {
    match request.headers().contains_key(USER_AGENT) {
        true => next.await,
        false => refusal(StatusCode::FORBIDDEN),
    }
}

async fn stamp(next: impl Future<Output = Response>) -> Response {
    let mut response = next.await;
    response.headers_mut().insert(X_FRAME_OPTIONS, const { HeaderValue::from_static("DENY") });
    response
}

fn greeting() -> Response {
    typed(const { HeaderValue::from_static("text/plain") }, peers::BODY.into())
}

fn typed(content_type: HeaderValue, body: Full<Bytes>) -> Response {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    response
}

fn refusal(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}
