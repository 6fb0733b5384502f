//! The client's side.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use rustls::sign::SingleCertAndKey;

use super::session::Session;
use super::{Identity, Roots, handshake};
use crate::{Conn, Polled, boxed};

/// A client's TLS settings. It verifies the server's certificate and name.
///
/// Clones share the sessions that can be resumed, on any core.
///
/// ```no_run
/// # async fn fetch(address: std::net::SocketAddr) -> std::io::Result<()> {
/// let connector = anser::tls::Connector::new()?;
/// let stream = anser::net::connect(address).await?;
/// connector.handshake(*stream, "example.com").await?;
/// stream.write("GET / HTTP/1.1\r\nHost: example.com\r\n\r\n");
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Connector {
    config: Arc<ClientConfig>,
    timeout: Duration,
}

impl Connector {
    /// Trusts the [system's authorities](Roots::system). Reading them blocks, so make one and
    /// clone it.
    pub fn new() -> io::Result<Self> {
        Self::trusting(Roots::system()?)
    }

    /// Trusts `authorities` alone.
    pub fn trusting(authorities: Roots) -> io::Result<Self> {
        let config = ClientConfig::builder_with_provider(super::provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_root_certificates(authorities.0)
            .with_no_client_auth();
        Ok(config.into())
    }

    /// The certificate to present to a server that asks for one.
    #[must_use]
    pub fn identity(mut self, identity: Identity) -> Self {
        let resolver = Arc::new(SingleCertAndKey::from(identity.key));
        Arc::make_mut(&mut self.config).client_auth_cert_resolver = resolver;
        self
    }

    /// The protocols to offer with ALPN, best first.
    #[must_use]
    pub fn protocols(mut self, protocols: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        let protocols = protocols.into_iter().map(|protocol| protocol.as_ref().to_vec());
        Arc::make_mut(&mut self.config).alpn_protocols = protocols.collect();
        self
    }

    /// How long a handshake may take. 10 s by default.
    #[must_use]
    pub fn handshake_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Begins TLS on `conn`, with the server that must hold a certificate for `name`: a host
    /// name or an IP address. If this fails or is given up, the connection is closed.
    pub fn handshake(
        &self,
        conn: Conn,
        name: &str,
    ) -> Polled<impl Future<Output = io::Result<()>> + Unpin + use<>> {
        let session = match ServerName::try_from(name.to_owned()) {
            Ok(name) => Session::client(self.config.clone(), name),
            Err(_) => {
                let message = format!("{name:?} is no host name or IP address; leave out any port");
                Err(io::Error::new(ErrorKind::InvalidInput, message))
            }
        };
        boxed(handshake::run(conn, session, self.timeout))
    }
}

impl From<ClientConfig> for Connector {
    fn from(config: ClientConfig) -> Self {
        Self { config: Arc::new(config), timeout: handshake::TIMEOUT }
    }
}
