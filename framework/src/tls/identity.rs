//! Certificates with their keys, and the choice among them.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};

use rustls::client::verify_server_name;
use rustls::pki_types::ServerName;
use rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{Error, InconsistentKeys};

use super::pem::File;

/// A chain of certificates, and the private key of the first.
#[derive(Clone, Debug)]
pub struct Identity {
    pub(super) key: Arc<CertifiedKey>,
    /// The chain's file and the key's, to read again.
    paths: Option<(PathBuf, PathBuf)>,
}

impl Identity {
    /// Reads two PEM files, which may be the same one. The key is PKCS#1, PKCS#8 or SEC1.
    ///
    /// An error names the file that is wrong, or both if the key is not the certificate's.
    pub fn load(chain: impl AsRef<Path>, key: impl AsRef<Path>) -> io::Result<Self> {
        let (chain, key) = (chain.as_ref(), key.as_ref());
        let identity = Self::parse(&File::read(chain, "certificate")?, &File::read(key, "key")?)?;
        Ok(Self { paths: Some((chain.into(), key.into())), ..identity })
    }

    /// Like [`load`](Self::load), from PEM text.
    pub fn from_pem(chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> io::Result<Self> {
        let chain = File::new("the TLS certificate".into(), chain.as_ref());
        Self::parse(&chain, &File::new("the TLS key".into(), key.as_ref()))
    }

    fn parse(chain: &File, key: &File) -> io::Result<Self> {
        let certificates = chain.certificates()?;
        let signer = super::provider().key_provider.load_private_key(key.key()?).map_err(|_| {
            key.refuse(
                "the key is damaged, or is not RSA of 2048 to 8192 bits, P-256, P-384, P-521 or Ed25519",
            )
        })?;
        let certified = CertifiedKey::new(certificates, signer);
        match certified.keys_match() {
            Ok(()) | Err(Error::InconsistentKeys(InconsistentKeys::Unknown)) => {
                Ok(Self { key: Arc::new(certified), paths: None })
            }
            Err(Error::InconsistentKeys(_)) => Err(key.refuse(format_args!(
                "the key does not match the first certificate in {}",
                chain.name
            ))),
            Err(Error::InvalidCertificate(cause)) => Err(chain.refuse(format_args!(
                "its first certificate is damaged, or is not X.509 version 3 ({cause})"
            ))),
            Err(error) => Err(chain.refuse(error)),
        }
    }

    fn reloaded(&self) -> io::Result<Self> {
        self.paths.as_ref().map_or_else(|| Ok(self.clone()), |(chain, key)| Self::load(chain, key))
    }

    fn is_for(&self, name: &ServerName<'_>) -> bool {
        let certificate = ParsedCertificate::try_from(&self.key.cert[0]);
        certificate.and_then(|certificate| verify_server_name(&certificate, name)).is_ok()
    }
}

/// A server's identities, of which there is always one at least.
#[derive(Debug)]
pub(super) struct Identities(RwLock<Arc<[Identity]>>);

impl Identities {
    pub(super) fn new(all: Arc<[Identity]>) -> io::Result<Self> {
        Ok(Self(RwLock::new(Self::check(all)?)))
    }

    pub(super) fn replace(&self, all: Arc<[Identity]>) -> io::Result<()> {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = Self::check(all)?;
        Ok(())
    }

    pub(super) fn reload(&self) -> io::Result<()> {
        self.replace(self.current().iter().map(Identity::reloaded).collect::<io::Result<_>>()?)
    }

    fn check(all: Arc<[Identity]>) -> io::Result<Arc<[Identity]>> {
        if all.is_empty() {
            return Err(io::Error::new(ErrorKind::InvalidInput, "TLS needs a certificate"));
        }
        Ok(all)
    }

    fn current(&self) -> Arc<[Identity]> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl ResolvesServerCert for Identities {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let all = self.current();
        if let [only] = &*all {
            return Some(only.key.clone());
        }
        let schemes = hello.signature_schemes();
        let mut usable = all.iter().filter(|it| it.key.key.choose_scheme(schemes).is_some());
        let name = hello.server_name().and_then(|name| ServerName::try_from(name).ok());
        let named = name.and_then(|name| usable.clone().find(|identity| identity.is_for(&name)));
        named.or_else(|| usable.next()).map(|identity| identity.key.clone())
    }
}
