//! TLS on any connection, with [rustls].
//!
//! After the handshake the loop encrypts and decrypts between a connection's queues and its
//! socket, so a handler needs no change. [`Conn::tls`](crate::Conn::tls) tells it what was agreed.
//!
//! ```no_run
//! use anser::tls::{Acceptor, Identity};
//! use anser::{Conn, Server};
//!
//! let acceptor = Acceptor::new([Identity::load("cert.pem", "key.pem")?])?;
//! Server::bind("0.0.0.0:443")
//!     .tls(acceptor)
//!     .serve(async |conn: Conn| conn.write("hello\n"))
//!     .run()?;
//! # std::io::Result::Ok(())
//! ```

mod acceptor;
mod connector;
mod errand;
mod handshake;
mod identity;
mod pem;
#[cfg(feature = "self-signed")]
mod self_signed;
mod server_name;
mod session;
#[cfg(all(test, feature = "self-signed"))]
mod tests;

use std::sync::Arc;

pub use rustls;
use rustls::crypto::{CryptoProvider, aws_lc_rs};

pub use self::acceptor::Acceptor;
pub use self::connector::Connector;
pub use self::identity::Identity;
pub use self::pem::Roots;
#[cfg(feature = "self-signed")]
pub use self::self_signed::self_signed;

/// The cryptography in use: the process's default, if the program has installed one, and
/// otherwise aws-lc-rs's, which prefers a post-quantum key exchange.
pub fn provider() -> Arc<CryptoProvider> {
    let installed = CryptoProvider::get_default().cloned();
    installed.unwrap_or_else(|| Arc::new(aws_lc_rs::default_provider()))
}
