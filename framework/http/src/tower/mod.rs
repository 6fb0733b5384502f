//! Tower services, such as an axum `Router`, as handlers.

mod convert;
mod upgrade;

use std::future::poll_fn;
use std::net::SocketAddr;

use bytes::Bytes;
use tower_service::Service;

use crate::body::{BoxError, SendBody};
use crate::{Error, Handler, Request, Response, Result};

/// A [`Service`] from `http` requests to `http` responses. Every such service has this trait.
pub trait TowerService:
    Service<
        http::Request<SendBody>,
        Response = http::Response<Self::Body>,
        Error: Into<BoxError>,
        Future: 'static,
    > + Clone
    + 'static
{
    /// The body of its responses.
    type Body: http_body::Body<Data = Bytes, Error: Into<BoxError>> + 'static;
}

impl<S, B> TowerService for S
where
    S: Service<http::Request<SendBody>, Response = http::Response<B>> + Clone + 'static,
    S::Error: Into<BoxError>,
    S::Future: 'static,
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + 'static,
{
    type Body = B;
}

impl Handler {
    /// Answers with a tower service. As a router's fallback, it gets every unmatched request.
    ///
    /// The service runs on the connection's core. If it uses tokio's timers or
    /// `tokio::spawn`, enable `anser`'s feature `tokio`.
    pub fn tower(service: impl TowerService + Send + Sync) -> Self {
        Self::new_async(async move |request| call(service.clone(), request).await)
    }

    /// Answers with the service that `make` gives for the client's address.
    ///
    /// This takes axum's `into_make_service_with_connect_info::<SocketAddr>()`.
    pub fn tower_with_peer<M>(make: M) -> Self
    where
        M: Service<SocketAddr, Response: TowerService, Error: Into<BoxError>>,
        M: Clone + Send + Sync + 'static,
    {
        Self::new_async(async move |request| {
            let service = oneshot(make.clone(), request.peer_addr()?).await?;
            call(service, request).await
        })
    }
}

async fn call(service: impl TowerService, request: &mut Request) -> Result<Response> {
    if request.asks_to_upgrade() && request.body.length() == Some(0) {
        // Boxed, so that its large frame is no part of every other request's.
        return Box::pin(upgrade::call_through_hyper(service, request)).await;
    }
    let body = SendBody::new(request.take_body());
    let response = oneshot(service, convert::request(request, body)?).await?;
    Ok(convert::response(response))
}

async fn oneshot<T, S>(mut service: S, input: T) -> Result<S::Response>
where
    S: Service<T, Error: Into<BoxError>>,
{
    let failed = |error: S::Error| Error::from_boxed(error.into());
    poll_fn(|cx| service.poll_ready(cx)).await.map_err(failed)?;
    service.call(input).await.map_err(failed)
}
