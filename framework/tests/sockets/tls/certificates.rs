//! Who the two ends are, and what they agree on. Anser is the client too.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::{fs, io};

use anser::net::TlsInfo;
use anser::tls::rustls::server::{ClientHello, ResolvesServerCert};
use anser::tls::rustls::sign::CertifiedKey;
use anser::tls::rustls::{self, ServerConfig};
use anser::tls::{Acceptor, Connector, Identity, Roots, provider, self_signed};
use anser::{Conn, Driver, Server, ServerHandle, block_on, net, time, worker};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

use super::support::{acceptor, echo, identity, roots};

fn plain_server() -> Server {
    crate::support::server(Driver::Auto)
}

/// Tells each client what it saw of the handshake.
async fn describe(conn: Conn) {
    let TlsInfo { protocol, server_name, peer_certificates, .. } = conn.tls().unwrap();
    let protocol = protocol.map(|name| String::from_utf8(name).unwrap());
    conn.write(format!("{protocol:?} {server_name:?} {}", peer_certificates.len()));
}

fn start(acceptor: Acceptor) -> ServerHandle {
    plain_server().tls(acceptor).serve(describe).start().unwrap()
}

/// The server's whole answer, and what the client saw of the handshake.
fn visit(
    server: &ServerHandle,
    connector: &Connector,
    name: &str,
) -> io::Result<(String, TlsInfo)> {
    let (address, connector, name) = (server.local_addr(), connector.clone(), name.to_owned());
    block_on(async move {
        let stream = net::connect(address).await?;
        connector.handshake(*stream, &name).await?;
        while stream.recv().await? > 0 {}
        Ok((String::from_utf8(stream.input().to_vec()).unwrap(), stream.tls().unwrap()))
    })?
}

fn trusting(roots: Roots) -> Connector {
    Connector::trusting(roots).unwrap()
}

#[track_caller]
fn assert_fails_with<T>(outcome: io::Result<T>, words: &[&str]) {
    let error = outcome.err().expect("it fails").to_string();
    assert!(words.iter().all(|word| error.contains(word)), "{error}");
}

#[test]
fn client_refuses_an_unknown_authority_and_a_wrong_name() {
    let server = start(acceptor());
    let strangers = self_signed(&["localhost"]).unwrap().1;
    assert_fails_with(visit(&server, &trusting(strangers), "localhost"), &["invalid peer cert"]);
    assert_fails_with(visit(&server, &trusting(roots()), "other.test"), &["not valid for name"]);
    assert_fails_with(visit(&server, &trusting(roots()), "localhost:443"), &["leave out any port"]);
}

#[test]
fn name_picks_the_certificate_and_the_first_serves_the_rest() {
    let (first, first_roots) = self_signed(&["127.0.0.1"]).unwrap();
    let (second, second_roots) = self_signed(&["*.b.test"]).unwrap();
    let server = start(Acceptor::new([first, second, identity()]).unwrap());
    for (roots, name, seen) in [
        (first_roots, "127.0.0.1", "None None 0"),
        (second_roots, "WWW.b.test", r#"None Some("www.b.test") 0"#),
        (roots(), "localhost", r#"None Some("localhost") 0"#),
    ] {
        assert_eq!(visit(&server, &trusting(roots), name).unwrap().0, seen);
    }
}

#[test]
fn alpn_takes_the_services_best_protocol_unless_the_acceptor_has_its_own() {
    let chosen = |acceptor, asked: &[&str]| {
        let server = plain_server().tls(acceptor).offer_protocols(&["h2", "http/1.1"]);
        let server = server.serve(describe).start()?;
        let (seen, info) = visit(&server, &trusting(roots()).protocols(asked), "localhost")?;
        let protocol = info.protocol.map(|name| String::from_utf8(name).unwrap());
        assert!(seen.starts_with(&format!("{protocol:?}")), "{seen}");
        io::Result::Ok(protocol.unwrap_or_default())
    };
    assert_eq!(chosen(acceptor(), &["http/1.1", "h2"]).unwrap(), "h2");
    assert_eq!(chosen(acceptor(), &[]).unwrap(), "");
    assert_eq!(chosen(acceptor().protocols(["own"]), &["h2", "own"]).unwrap(), "own");
    assert_fails_with(chosen(acceptor(), &["imap"]), &["NoApplicationProtocol"]);
}

#[test]
fn only_a_client_with_a_trusted_certificate_reaches_the_handler() {
    let (member, members) = self_signed(&["member"]).unwrap();
    let server = start(Acceptor::with_client_certificates([identity()], members).unwrap());
    let anonymous = trusting(roots());
    let seen = visit(&server, &anonymous.clone().identity(member), "localhost").unwrap().0;
    assert_eq!(seen, r#"None Some("localhost") 1"#);
    let stranger = anonymous.clone().identity(self_signed(&["member"]).unwrap().0);
    for refused in [anonymous, stranger] {
        assert_fails_with(visit(&server, &refused, "localhost"), &["TLS"]);
    }
}

#[test]
fn session_resumes_on_every_worker() {
    let handler = async |conn: Conn| conn.write(worker().index.to_string());
    let server = plain_server().workers(2).tls(acceptor()).serve(handler).start().unwrap();
    let connector = trusting(roots());
    assert!(!visit(&server, &connector, "localhost").unwrap().1.resumed);
    let mut workers = BTreeSet::new();
    while workers.len() < 2 {
        let (worker, info) = visit(&server, &connector, "localhost").unwrap();
        assert!(info.resumed);
        workers.insert(worker);
    }
}

#[test]
fn users_resolver_may_use_the_loop_and_may_panic() {
    #[derive(Debug)]
    struct Resolver;

    impl ResolvesServerCert for Resolver {
        fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
            assert!(hello.server_name() != Some("panic.test"), "at {:?}", time::now());
            None
        }
    }

    let config = ServerConfig::builder_with_provider(provider());
    let config = config.with_protocol_versions(&[&rustls::version::TLS12]).unwrap();
    let server = start(config.with_no_client_auth().with_cert_resolver(Arc::new(Resolver)).into());
    assert_fails_with(visit(&server, &trusting(roots()), "panic.test"), &["closed the connection"]);
    assert_fails_with(visit(&server, &trusting(roots()), "localhost"), &["AccessDenied"]);
}

/// A directory with `root.pem`, a `chain.pem` of two certificates for localhost, and `key.pem`.
fn issue_files() -> TempDir {
    let params = |name: &str, is_ca| {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = is_ca;
        params
    };
    let authority = |name| params(name, IsCa::Ca(BasicConstraints::Unconstrained));
    let [root_key, middle_key, key] = [(); 3].map(|()| KeyPair::generate().unwrap());
    let root = CertifiedIssuer::self_signed(authority("root"), root_key).unwrap();
    let middle = CertifiedIssuer::signed_by(authority("middle"), middle_key, &root).unwrap();
    let leaf = params("localhost", IsCa::NoCa).signed_by(&key, &middle).unwrap();
    let directory = TempDir::new().unwrap();
    let chain = leaf.pem() + &middle.pem();
    for (name, text) in [("root", root.pem()), ("chain", chain), ("key", key.serialize_pem())] {
        fs::write(directory.path().join(format!("{name}.pem")), text).unwrap();
    }
    directory
}

fn load(files: &TempDir, chain: &str, key: &str) -> io::Result<Identity> {
    Identity::load(files.path().join(chain), files.path().join(key))
}

fn trusting_root_of(files: &TempDir) -> Connector {
    trusting(Roots::load(files.path().join("root.pem")).unwrap())
}

#[test]
fn one_file_from_windows_holds_the_key_and_the_chain() {
    let files = issue_files();
    let read = |name| fs::read_to_string(files.path().join(name)).unwrap();
    let text = format!("\u{feff}{}Bag Attributes\n{}", read("key.pem"), read("chain.pem"));
    fs::write(files.path().join("both.pem"), text.replace('\n', "\r\n")).unwrap();
    let server = start(Acceptor::new([load(&files, "both.pem", "both.pem").unwrap()]).unwrap());
    let info = visit(&server, &trusting_root_of(&files), "localhost").unwrap().1;
    assert_eq!(info.peer_certificates.len(), 2);
}

#[test]
fn wrong_file_is_named() {
    let files = issue_files();
    for (chain, key, words) in [
        ("absent.pem", "key.pem", &["cannot read the TLS certificate file", "absent.pem"][..]),
        ("key.pem", "key.pem", &["certificate file", "key.pem", "no `BEGIN CERTIFICATE`"]),
        ("chain.pem", "root.pem", &["key file", "root.pem", "no `BEGIN PRIVATE KEY`"]),
        ("root.pem", "key.pem", &["key.pem", "does not match", "root.pem"]),
    ] {
        assert_fails_with(load(&files, chain, key), words);
    }
    assert_fails_with(Acceptor::new([]), &["needs a certificate"]);
    assert_fails_with(plain_server().serve(echo).tls(acceptor()).start(), &["before `serve`"]);
}

#[test]
fn reload_takes_a_new_pair_of_files_and_keeps_the_old_until_they_match() {
    let (old, new) = (issue_files(), issue_files());
    let renew = |name| fs::copy(new.path().join(name), old.path().join(name)).unwrap();
    let acceptor = Acceptor::new([load(&old, "chain.pem", "key.pem").unwrap()]).unwrap();
    let server = start(acceptor.clone());
    renew("chain.pem");
    assert_fails_with(acceptor.reload(), &["does not match"]);
    visit(&server, &trusting_root_of(&old), "localhost").unwrap();
    renew("key.pem");
    acceptor.reload().unwrap();
    visit(&server, &trusting_root_of(&new), "localhost").unwrap();
    acceptor.replace([identity()]).unwrap();
    visit(&server, &trusting(roots()), "localhost").unwrap();
}
