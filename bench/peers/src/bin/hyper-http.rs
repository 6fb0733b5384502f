//! HTTP/1.1 on hyper.

use std::convert::Infallible;
use std::io;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;

fn main() -> io::Result<()> {
    let mut http = http1::Builder::new();
    http.pipeline_flush(true);
    peers::serve_on_tokio(|stream| http.serve_connection(TokioIo::new(stream), service_fn(answer)))
}

async fn answer(request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
    let mut response = Response::default();
    if request.uri().path() == "/" {
        *response.body_mut() = Full::from(peers::BODY);
        response
            .headers_mut()
            .insert(CONTENT_TYPE, const { HeaderValue::from_static("text/plain") });
    } else {
        *response.status_mut() = StatusCode::NOT_FOUND;
    }
    Ok(response)
}
