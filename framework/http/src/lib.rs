//! HTTP for [Anser](anser): a router, handlers, middleware and bodies.
//!
//! ```no_run
//! use anser::Server;
//! use anser_http::{Request, Response, Result, Router};
//!
//! async fn sum(request: &mut Request) -> Result<Response> {
//!     let numbers: Vec<f64> = request.json().await?;
//!     Ok(Response::json(&numbers.iter().sum::<f64>()))
//! }
//!
//! fn main() -> std::io::Result<()> {
//!     let router = Router::new()
//!         .get("/", |_| "Hello, World!")
//!         .post_async("/sum", sum);
//!     Server::bind("127.0.0.1:8080").serve(router).run()
//! }
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `cookies` | `Request::cookie`, `Response::with_cookie` |
//! | `deflate` | `websocket::Handshake::compress` |
//! | `files` | `Files`, which serves a directory |
//! | `gzip` | `middleware::gzip` |
//! | `multipart` | `Request::multipart` |
//! | `tower` | `Handler::tower`, which serves an axum `Router` |

#![forbid(unsafe_code)]

mod body;
mod error;
mod events;
#[cfg(feature = "files")]
mod files;
mod headers;
mod limits;
pub mod middleware;
mod request;
mod response;
mod routing;
mod serve;
mod syntax;
mod test_client;
#[cfg(feature = "tower")]
mod tower;
pub mod websocket;
mod wire;

#[cfg(feature = "cookies")]
pub use cookie;
pub use http::{Method, StatusCode, Version};
#[cfg(feature = "multipart")]
pub use multer;

#[cfg(feature = "tower")]
pub use self::{body::SendBody, tower::TowerService};
pub use body::{Body, BodyWriter, Chunk};
pub use error::{Error, Result};
pub use events::{EventWriter, ServerEvent};
#[cfg(feature = "files")]
pub use files::Files;
pub use headers::Headers;
pub use limits::Limits;
pub use request::Request;
pub use response::{IntoResponse, Response};
pub use routing::{Handler, Next, Router};
pub use test_client::{TestClient, TestRequest};

/// What the fuzz targets check.
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing {
    pub use crate::wire::http1::properties::*;
    pub use crate::wire::http2::properties::*;
    pub use crate::wire::websocket::properties::*;
}
