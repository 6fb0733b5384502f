//! PEM files, and errors that say which one is wrong.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use rustls::RootCertStore;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// The authorities that a peer's certificate must come from.
#[derive(Clone, Debug)]
pub struct Roots(pub(super) Arc<RootCertStore>);

impl Roots {
    /// The system's, or those that `SSL_CERT_FILE` and `SSL_CERT_DIR` name.
    pub fn system() -> io::Result<Self> {
        let found = rustls_native_certs::load_native_certs();
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(found.certs);
        if store.is_empty() {
            let cause = found.errors.first().map(|error| format!(" ({error})")).unwrap_or_default();
            let remedy = "install ca-certificates, or set SSL_CERT_FILE";
            let message = format!("found no root certificates{cause}; {remedy}");
            return Err(io::Error::new(ErrorKind::NotFound, message));
        }
        Ok(Self(Arc::new(store)))
    }

    /// Those in a PEM file.
    pub fn load(path: impl AsRef<Path>) -> io::Result<Self> {
        let file = File::read(path.as_ref(), "authority")?;
        let mut store = RootCertStore::empty();
        for certificate in file.certificates()? {
            store.add(certificate).map_err(|error| file.refuse(error))?;
        }
        Ok(Self(Arc::new(store)))
    }
}

impl From<RootCertStore> for Roots {
    fn from(store: RootCertStore) -> Self {
        Self(Arc::new(store))
    }
}

/// PEM text, and what to call it in an error.
pub(super) struct File {
    pub(super) name: String,
    text: Vec<u8>,
}

impl File {
    pub(super) fn read(path: &Path, role: &str) -> io::Result<Self> {
        let name = format!("the TLS {role} file {}", path.display());
        match std::fs::read(path) {
            Ok(text) => Ok(Self::new(name, &text)),
            Err(error) => Err(io::Error::new(error.kind(), format!("cannot read {name}: {error}"))),
        }
    }

    pub(super) fn new(name: String, text: &[u8]) -> Self {
        // The loader would silently pass over the first section after a byte order mark.
        Self { name, text: text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).to_vec() }
    }

    pub(super) fn certificates(&self) -> io::Result<Vec<CertificateDer<'static>>> {
        match CertificateDer::pem_slice_iter(&self.text).collect::<Result<Vec<_>, _>>() {
            Ok(all) if all.is_empty() => Err(self.refuse("it has no `BEGIN CERTIFICATE` section")),
            all => all.map_err(|error| self.refuse(error)),
        }
    }

    pub(super) fn key(&self) -> io::Result<PrivateKeyDer<'static>> {
        PrivateKeyDer::from_pem_slice(&self.text).map_err(|error| match error {
            _ if String::from_utf8_lossy(&self.text).contains("ENCRYPTED") => {
                self.refuse("the key has a passphrase; remove it with `openssl pkey`")
            }
            pem::Error::NoItemsFound => self.refuse("it has no `BEGIN PRIVATE KEY` section"),
            error => self.refuse(error),
        })
    }

    pub(super) fn refuse(&self, cause: impl Display) -> io::Error {
        io::Error::new(ErrorKind::InvalidData, format!("cannot use {}: {cause}", self.name))
    }
}
