//! HTTP/1.1 on hyper and tokio-rustls. The second argument is a directory with `cert.pem` and
//! `key.pem`.

use std::convert::Infallible;
use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::{self, Ticketer};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

static LARGE: [u8; 1 << 20] = [b'x'; _];

fn main() -> Result<(), Box<dyn Error>> {
    let directory = PathBuf::from(std::env::args().nth(2).ok_or("give the keys' directory")?);
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let mut config =
        config.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(
            vec![CertificateDer::from_pem_file(directory.join("cert.pem"))?],
            PrivateKeyDer::from_pem_file(directory.join("key.pem"))?,
        )?;
    config.ticketer = Ticketer::new()?;
    let acceptor = TlsAcceptor::from(Arc::new(config));
    Ok(peers::serve_on_tokio(|stream| {
        let handshake = acceptor.accept(stream);
        async {
            let stream = TokioIo::new(handshake.await.ok()?);
            http1::Builder::new().serve_connection(stream, service_fn(answer)).await.ok()
        }
    })?)
}

async fn answer(request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
    let body = if request.uri().path() == "/" { peers::BODY.as_bytes() } else { &LARGE };
    let mut response = Response::new(Full::from(body));
    response.headers_mut().insert(CONTENT_TYPE, const { HeaderValue::from_static("text/plain") });
    Ok(response)
}
