//! HTTP/1.1 on hyper. The second argument `bulk` turns off `pipeline_flush`, with which hyper
//! would gather a whole body in memory.

use std::convert::Infallible;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::body::{Frame, Incoming, SizeHint};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;

fn main() -> io::Result<()> {
    let mut http = http1::Builder::new();
    http.pipeline_flush(std::env::args().nth(2).is_none_or(|mode| mode != "bulk"));
    peers::serve_on_tokio(|stream| http.serve_connection(TokioIo::new(stream), service_fn(answer)))
}

async fn answer(request: Request<Incoming>) -> Result<Response<Body>, Infallible> {
    let (path, mut response) = (request.uri().path(), Response::new(Either::Left(Full::default())));
    if path == "/" {
        *response.body_mut() = Either::Left(Full::from(peers::BODY));
        response
            .headers_mut()
            .insert(CONTENT_TYPE, const { HeaderValue::from_static("text/plain") });
    } else if let Some(size) = path.strip_prefix("/bytes/").and_then(|size| size.parse().ok()) {
        *response.body_mut() = Either::Right(Filler(size));
    } else {
        *response.status_mut() = StatusCode::NOT_FOUND;
    }
    Ok(response)
}

type Body = Either<Full<Bytes>, Filler>;

/// That many bytes, in static pieces.
struct Filler(usize);

impl hyper::body::Body for Filler {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        static PIECE: [u8; 128 << 10] = [b'x'; _];
        let piece = &PIECE[..self.0.min(PIECE.len())];
        self.0 -= piece.len();
        Poll::Ready((!piece.is_empty()).then(|| Ok(Frame::data(Bytes::from_static(piece)))))
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.0 as u64)
    }
}
