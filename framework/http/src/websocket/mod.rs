//! WebSocket: messages in both directions on a connection that began as a request.
//!
//! ```
//! use anser::coro;
//! use anser_http::Router;
//! use anser_http::websocket::WebSocket;
//!
//! #[coro]
//! async fn echo(socket: WebSocket) -> std::io::Result<()> {
//!     while let Some(message) = socket.recv().await? {
//!         socket.send(message).await?;
//!     }
//!     Ok(())
//! }
//!
//! let router = Router::new().get("/ws", |request| request.websocket().accept(echo));
//! ```

mod handshake;
mod message;
mod recv;
mod session;
mod socket;

pub use handshake::Handshake;
pub use message::{Message, Outgoing, SharedMessage};
pub use recv::Recv;
pub use socket::{Sending, WebSocket};

pub use crate::wire::websocket::{Close, CloseCode};
