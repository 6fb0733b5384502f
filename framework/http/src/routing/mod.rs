//! From a request to its response: routes, middleware and handlers. No wire version is known here.

mod app;
mod handler;
mod router;
mod routes;

pub(crate) use app::{App, Dispatched};
pub use handler::{Handler, Next};
pub use router::Router;
pub(crate) use routes::{EndpointId, Routes};
