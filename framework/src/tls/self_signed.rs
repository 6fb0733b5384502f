//! Certificates for tests.

use std::io;

use rcgen::{CertificateParams, KeyPair, PKCS_ED25519};
use rustls::RootCertStore;

use super::{Identity, Roots};

/// A new identity for these host names or IP addresses, and the roots that trust it alone.
///
/// It is for tests. The key is Ed25519, which browsers refuse, but whose signatures have one
/// length: a handshake in the simulator is then the same in every run.
pub fn self_signed(names: &[&str]) -> io::Result<(Identity, Roots)> {
    let generate = || {
        let key = KeyPair::generate_for(&PKCS_ED25519)?;
        let names: Vec<_> = names.iter().map(|&name| name.to_owned()).collect();
        let mut params = CertificateParams::new(names)?;
        // One that is derived from the key varies in length.
        params.serial_number = Some(1.into());
        params.self_signed(&key).map(|certificate| (certificate, key))
    };
    let (certificate, key) = generate().map_err(io::Error::other)?;
    let mut roots = RootCertStore::empty();
    roots.add(certificate.der().clone()).map_err(io::Error::other)?;
    Ok((Identity::from_pem(certificate.pem(), key.serialize_pem())?, roots.into()))
}
