//! The access log and request ids, through `tracing`.

use std::cell::Cell;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use anser::time;
use tracing::{Instrument, field};

use crate::{Next, Request, Response, syntax};

/// Logs each response as its head is made: an `INFO` event with the target `access`.
///
/// The query is left out, as it often holds secrets. The client's text is quoted and escaped.
pub async fn access_log(request: &mut Request, next: Next<'_>) -> Response {
    let start = time::now();
    let response = next.run(request).await;
    tracing::info!(
        target: "access",
        peer = request.peer_addr().ok().map(field::display),
        method = %request.method(),
        path = ?request.path(),
        route = request.route().map(field::debug),
        status = response.status.as_u16(),
        size = response.body.length(),
        elapsed = ?(time::now() - start),
        agent = request.header("user-agent").map(field::debug),
    );
    response
}

/// Gives each request an id: attached as a [`RequestId`], sent back as `x-request-id`, and
/// recorded in a `request` span around all that lies further in.
///
/// An `x-request-id` from the client is kept if it is a token of at most 128 bytes.
pub async fn request_id(request: &mut Request, next: Next<'_>) -> Response {
    let given = request.header("x-request-id");
    let given = given.filter(|id| id.len() <= 128 && syntax::is_token(id.as_bytes()));
    let id = given.map_or_else(RequestId::generate, |id| RequestId(id.into()));
    let span = tracing::info_span!("request", %id);
    request.attach(id.clone());
    let response = next.run(request).instrument(span).await;
    response.with_header("x-request-id", id.as_str())
}

/// The id that [`request_id`] attaches. It is unique, but no secret.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RequestId(Arc<str>);

impl RequestId {
    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Each thread counts on from a random number.
    fn generate() -> Self {
        thread_local!(static LAST: Cell<u64> = Cell::new(RandomState::new().hash_one(0)));
        LAST.set(LAST.get().wrapping_add(1));
        Self(format!("{:016x}", LAST.get()).into())
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
