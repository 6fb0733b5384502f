//! Upgrades for tower services.
//!
//! They look for an `OnUpgrade` in the request, and only hyper's server can make
//! one. So such a request is replayed through hyper, over a pipe in memory.

use std::io;

use anser::{Buffer, Conn, task};
use http::StatusCode;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{TowerService, convert, oneshot};
use crate::body::SendBody;
use crate::{Body, Request, Response, Result};

const PIPE_SIZE: usize = 64 << 10;

pub(super) async fn call_through_hyper(
    service: impl TowerService,
    request: &Request,
) -> Result<Response> {
    let (near, far) = tokio::io::duplex(PIPE_SIZE);
    let serve = hyper::service::service_fn(move |request: http::Request<_>| {
        oneshot(service.clone(), request.map(|_| SendBody::new(Body::empty())))
    });
    let mut server = hyper::server::conn::http1::Builder::new();
    server.max_headers(request.head.fields.len().max(100) + 1);
    task::spawn(server.serve_connection(TokioIo::new(far), serve).with_upgrades());
    let (mut client, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(near)).await?;
    task::spawn(connection.with_upgrades());

    let replayed = convert::request(request, String::new())?;
    let response = client.send_request(replayed).await?;
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        return Ok(convert::response(response));
    }
    let headers = convert::headers(response.headers());
    let upgraded = hyper::upgrade::on(response).await?;
    let switch = Response::switching(|conn| relay(conn, upgraded));
    Ok(Response { headers, ..switch })
}

/// Carries bytes both ways until the service closes its end.
async fn relay(conn: Conn, upgraded: Upgraded) -> io::Result<()> {
    let (mut from_service, mut to_service) = tokio::io::split(TokioIo::new(upgraded));
    let inbound = task::spawn(async move {
        while to_service.write_all(&conn.take_input()).await.is_ok() {
            match conn.recv().await {
                Ok(1..) => {}
                // How long a connection may be silent is the service's business.
                Err(error) if error.kind() == io::ErrorKind::TimedOut => {}
                Ok(0) | Err(_) => break,
            }
        }
        to_service.shutdown().await
    });
    let outbound = async {
        let mut buffer = Buffer::new();
        buffer.resize(4000, 0);
        while let size @ 1.. = from_service.read(&mut buffer).await? {
            conn.write(&buffer[..size]);
            if conn.queued() >= PIPE_SIZE {
                conn.flush().await?;
            }
        }
        Ok(())
    };
    let outcome = outbound.await;
    inbound.abort();
    outcome
}
