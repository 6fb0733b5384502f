//! Two sessions that talk to each other, without a loop.

use std::io::IoSlice;
use std::sync::Arc;

use anser_pool::{Buffer, ByteQueue, Lease};
use anser_reactor::transform::Transform;
use fastrand::Rng;
use rustls::crypto::aws_lc_rs::Ticketer;
use rustls::sign::SingleCertAndKey;
use rustls::{ALL_VERSIONS, ClientConfig, ServerConfig};

use super::session::Session;
use super::{provider, self_signed};

/// A session, with what it has yet to send and what it has received.
struct End {
    session: Box<Session>,
    unsent: Vec<u8>,
    input: Lease,
    is_finished: bool,
}

/// A client and a server, whose records may be so small that handshake messages span many.
fn pair(rng: &mut Rng) -> [End; 2] {
    let (identity, roots) = self_signed(&["localhost"]).unwrap();
    let version = ALL_VERSIONS[rng.usize(..ALL_VERSIONS.len())];
    let client = ClientConfig::builder_with_provider(provider()).with_protocol_versions(&[version]);
    let mut client = client.unwrap().with_root_certificates(roots.0).with_no_client_auth();
    let server = ServerConfig::builder_with_provider(provider()).with_protocol_versions(&[version]);
    let resolver = Arc::new(SingleCertAndKey::from(identity.key));
    let mut server = server.unwrap().with_no_client_auth().with_cert_resolver(resolver);
    server.ticketer = Ticketer::new().unwrap();
    client.max_fragment_size = rng.bool().then(|| rng.usize(32..200));
    server.max_fragment_size = rng.bool().then(|| rng.usize(32..200));
    let client = Session::client(Arc::new(client), "LocalHost".try_into().unwrap());
    [client, Session::server(Arc::new(server))].map(|session| {
        let (session, unsent, input) = (session.unwrap(), Vec::new(), Lease::new());
        let mut end = End { session, unsent, input, is_finished: false };
        end.receive(&[]);
        end
    })
}

impl End {
    fn receive(&mut self, mut bytes: &[u8]) {
        if self.session.is_handshaking() {
            let mut answer = Buffer::new();
            self.session.shake_hands(std::mem::take(&mut bytes), &mut answer).unwrap();
            self.unsent.extend_from_slice(&answer);
        }
        if !self.session.is_handshaking() {
            let mut wire = ByteQueue::default();
            self.is_finished = self.session.decode(bytes, &mut self.input, &mut wire).unwrap();
            self.send(&wire);
        }
    }

    fn send(&mut self, wire: &ByteQueue) {
        wire.segments().for_each(|segment| self.unsent.extend_from_slice(segment));
    }

    /// Writes some of `rest` in a few slices, and close_notify after the last of it.
    fn write(&mut self, rest: &mut &[u8], rng: &mut Rng) {
        let mut cut = |_| rest.split_off(..any_size(rng).min(rest.len())).map(IoSlice::new);
        let (slices, mut wire) = ([0; 3].map(|n| cut(n).unwrap()), ByteQueue::default());
        if slices.iter().any(|slice| !slice.is_empty()) {
            self.session.encode(&slices, &mut wire).unwrap();
        }
        if rest.is_empty() {
            self.session.finish(&mut wire);
        }
        self.send(&wire);
    }
}

fn any_size(rng: &mut Rng) -> usize {
    rng.usize(..1 << 16) >> rng.u32(..16)
}

#[test]
fn both_ways_carry_every_byte_however_records_and_reads_are_cut() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let mut text = vec![0; 100_000];
        rng.fill(&mut text);
        let texts = [(); 2].map(|()| &text[..any_size(rng)]);
        let (mut ends, mut rests) = (pair(rng), texts);
        for _ in 0..2000 {
            let side = rng.usize(..2);
            if !ends[side].session.is_handshaking() {
                ends[side].write(&mut rests[side], rng);
            }
            let count = any_size(rng).min(ends[side].unsent.len());
            let bytes: Vec<_> = ends[side].unsent.drain(..count).collect();
            ends[1 - side].receive(&bytes);
        }
        assert!(ends.iter().all(|end| end.is_finished), "seed {seed}");
        assert!(ends[0].input == texts[1] && ends[1].input == texts[0], "seed {seed}");
        assert_eq!(ends[1].session.info().server_name.as_deref(), Some("localhost"));
    }
}

#[test]
fn handshake_message_in_endless_records_is_refused() {
    let [_, End { session, .. }] = &mut pair(&mut Rng::with_seed(0));
    let mut feed = |bytes: &[u8]| session.shake_hands(bytes, &mut Buffer::new());
    feed(b"\x16\x03\x01\0\x04\x01\0\xff\xff").unwrap();
    let records = b"\x16\x03\x01\0\x01x".repeat(1000);
    let error = (0..12).try_for_each(|_| feed(&records)).unwrap_err();
    assert!(error.to_string().contains("more than 64 KiB"), "{error}");
}
