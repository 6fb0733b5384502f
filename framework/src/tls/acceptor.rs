//! The server's side.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::Ticketer;
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;

use super::identity::Identities;
use super::session::Session;
use super::{Identity, Roots, handshake};
use crate::{Conn, Polled, boxed};

/// A server's TLS settings, for [`Server::tls`](crate::Server::tls).
///
/// It speaks TLS 1.2 and 1.3. Clones share their certificates and their ticket keys, so a
/// session that began on one worker resumes on any other.
#[derive(Clone, Debug)]
pub struct Acceptor {
    config: Arc<ServerConfig>,
    /// Absent from a user's own configuration.
    identities: Option<Arc<Identities>>,
    pub(crate) timeout: Duration,
}

impl Acceptor {
    /// Presents the first of `identities` that is valid for the name that a client asks for,
    /// or else the first of all.
    pub fn new(identities: impl IntoIterator<Item = Identity>) -> io::Result<Self> {
        Self::build(identities, WebPkiClientVerifier::no_client_auth())
    }

    /// Like [`new`](Self::new), and refuses clients without a certificate from `authorities`.
    pub fn with_client_certificates(
        identities: impl IntoIterator<Item = Identity>,
        authorities: Roots,
    ) -> io::Result<Self> {
        let verifier =
            WebPkiClientVerifier::builder_with_provider(authorities.0, super::provider());
        Self::build(identities, verifier.build().map_err(io::Error::other)?)
    }

    fn build(
        identities: impl IntoIterator<Item = Identity>,
        verifier: Arc<dyn ClientCertVerifier>,
    ) -> io::Result<Self> {
        let identities = Arc::new(Identities::new(identities.into_iter().collect())?);
        let mut config = ServerConfig::builder_with_provider(super::provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(identities.clone());
        config.ticketer = Ticketer::new().map_err(io::Error::other)?;
        Ok(Self { identities: Some(identities), ..config.into() })
    }

    /// The protocols to offer with ALPN, best first, in place of those that the service
    /// [offers](crate::Server::offer_protocols). A client that names only others is refused.
    #[must_use]
    pub fn protocols(mut self, protocols: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        let protocols = protocols.into_iter().map(|protocol| protocol.as_ref().to_vec());
        Arc::make_mut(&mut self.config).alpn_protocols = protocols.collect();
        self
    }

    /// How long a client has to finish its handshake. 10 s by default.
    #[must_use]
    pub fn handshake_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Presents `identities` from the next handshake on, here and in every clone.
    pub fn replace(&self, identities: impl IntoIterator<Item = Identity>) -> io::Result<()> {
        let Some(own) = &self.identities else {
            let message = "a rustls configuration changes certificates through its own resolver";
            return Err(io::Error::new(ErrorKind::Unsupported, message));
        };
        own.replace(identities.into_iter().collect())
    }

    /// Reads again those identities that came from files, which blocks. After an error, all
    /// stay as they were. [`Server::run`](crate::Server::run) does this at `SIGHUP`.
    pub fn reload(&self) -> io::Result<()> {
        self.identities.as_deref().map_or(Ok(()), Identities::reload)
    }

    /// Begins TLS on a connection that is open already, as after `STARTTLS`.
    ///
    /// Unconsumed input counts as the start of the handshake, and so never as plaintext.
    /// If this fails or is given up, the connection is closed.
    pub fn handshake(
        &self,
        conn: Conn,
    ) -> Polled<impl Future<Output = io::Result<()>> + Unpin + use<>> {
        boxed(handshake::run(conn, Session::server(self.config.clone()), self.timeout))
    }

    /// Offers `protocols` unless the user has chosen some.
    pub(crate) fn or_protocols(self, protocols: &[&str]) -> Self {
        if self.config.alpn_protocols.is_empty() { self.protocols(protocols) } else { self }
    }
}

impl From<ServerConfig> for Acceptor {
    /// Early data is switched off, since a handler could not tell that it may be a replay.
    fn from(mut config: ServerConfig) -> Self {
        config.max_early_data_size = 0;
        Self { config: Arc::new(config), identities: None, timeout: handshake::TIMEOUT }
    }
}
