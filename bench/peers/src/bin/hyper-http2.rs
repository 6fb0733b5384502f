//! HTTP/2 on hyper. With a directory of `cert.pem` and `key.pem` as the second argument, over TLS.

use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

static LARGE: [u8; 1 << 20] = [b'x'; _];

fn main() -> Result<()> {
    let http = http2::Builder::new(TokioExecutor::new());
    let Some(keys) = std::env::args().nth(2).map(PathBuf::from) else {
        let serve = |stream| http.serve_connection(TokioIo::new(stream), service_fn(answer));
        return Ok(peers::serve_on_tokio(serve)?);
    };
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let mut config =
        config.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(
            vec![CertificateDer::from_pem_file(keys.join("cert.pem"))?],
            PrivateKeyDer::from_pem_file(keys.join("key.pem"))?,
        )?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    let acceptor = TlsAcceptor::from(Arc::new(config));
    Ok(peers::serve_on_tokio(|stream| {
        let (handshake, http) = (acceptor.accept(stream), http.clone());
        async move {
            let stream = TokioIo::new(handshake.await.ok()?);
            http.serve_connection(stream, service_fn(answer)).await.ok()
        }
    })?)
}

async fn answer(request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
    let (text, json) = const {
        (HeaderValue::from_static("text/plain"), HeaderValue::from_static("application/json"))
    };
    let (body, content_type) = match request.uri().path().strip_prefix("/users/") {
        Some(id) => (["{\"id\":\"", id, "\"}"].concat().into(), json),
        None if request.uri().path() == "/bytes/1048576" => (Full::from(&LARGE[..]), text),
        None => (Full::from(peers::BODY), text),
    };
    if request.method() == Method::POST {
        // In one piece, as the other servers' handlers get it.
        std::hint::black_box(
            Limited::new(request.into_body(), 2 << 20).collect().await?.to_bytes(),
        );
    }
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    Ok(response)
}
