//! Loads that are particular to TLS, and the certificate that servers present.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use std::{fs, iter, thread};

use anser::tls::rustls::client::Resumption;
use anser::tls::rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use anyhow::{Result, ensure};
use rcgen::{CertificateParams, CertifiedKey, KeyPair, PKCS_ECDSA_P256_SHA256};

use crate::exchange::{BROWSER_FIELDS, Page};
use crate::generator::Traffic;
use crate::report::Sample;
use crate::round::WARM_UP;
use crate::server::Server;

/// How many handshakes are under way at once.
const BATCH_SIZE: usize = 64;
const PATIENCE: Duration = Duration::from_secs(10);

/// ECDSA on P-256.
static KEY: LazyLock<CertifiedKey<KeyPair>> = LazyLock::new(|| {
    let generate = || {
        let signing_key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let cert = CertificateParams::new(["localhost".to_owned()])?.self_signed(&signing_key);
        cert.map(|cert| CertifiedKey { cert, signing_key })
    };
    generate().expect("the name is valid")
});

/// Writes `cert.pem` and `key.pem`.
pub fn write_certificate(directory: &Path) -> io::Result<()> {
    fs::write(directory.join("cert.pem"), KEY.cert.pem())?;
    fs::write(directory.join("key.pem"), KEY.signing_key.serialize_pem())
}

type Secured = StreamOwned<ClientConnection, TcpStream>;

/// Makes a batch of connections, each with a full handshake and one request.
pub fn open_batch(server: &Server) -> Result<Vec<Secured>> {
    let (config, request) = (client_config()?, request());
    let begin = || {
        let mut stream = StreamOwned::new(session(&config)?, connect(server)?);
        stream.conn.writer().write_all(&request)?;
        stream.conn.write_tls(&mut stream.sock)?;
        Ok(stream)
    };
    let mut streams = iter::repeat_with(begin).take(BATCH_SIZE).collect::<Result<Vec<_>>>()?;
    streams.iter_mut().try_for_each(Write::flush)?;
    streams.iter_mut().try_for_each(read_answer)?;
    Ok(streams)
}

/// A closed loop on `count` connections, whose handshakes are outside the measurement.
pub fn established(
    server: &Server,
    count: usize,
    duration: Duration,
    storm: bool,
) -> Result<Sample> {
    let mut streams: Vec<Box<dyn Duplex>> = Vec::new();
    while streams.len() < count {
        if server.secure {
            streams.extend(open_batch(server)?.into_iter().map(|it| Box::new(it) as _));
        } else {
            streams.push(Box::new(connect(server)?));
        }
    }
    streams.truncate(count);
    closed_loop(&mut streams, WARM_UP)?;
    let cpu_before = server.cpu_time()?;
    let mut load = || closed_loop(&mut streams, duration);
    let traffic = if storm { during_storm(server, load) } else { load() }?;
    Ok(Sample { traffic, server_cpu: server.cpu_time()? - cpu_before })
}

trait Duplex: Read + Write {}

impl<T: Read + Write> Duplex for T {}

/// Takes the answers in the order of their requests, and follows each with the next request.
fn closed_loop(streams: &mut [Box<dyn Duplex>], duration: Duration) -> Result<Traffic> {
    let (request, start) = (request(), Instant::now());
    let (mut waiting, mut latencies) = (VecDeque::new(), Vec::new());
    for stream in streams {
        stream.write_all(&request)?;
        waiting.push_back((stream, Instant::now()));
    }
    while let Some((stream, sent)) = waiting.pop_front() {
        read_answer(stream)?;
        let now = Instant::now();
        latencies.push(now - sent);
        if now - start < duration {
            stream.write_all(&request)?;
            waiting.push_back((stream, now));
        }
    }
    let elapsed = start.elapsed();
    latencies.sort_unstable();
    let latency = [500, 990, 999].map(|rank| Some(latencies[latencies.len() * rank / 1000]));
    Ok(Traffic { requests: latencies.len() as u64, elapsed, latency })
}

fn request() -> Vec<u8> {
    Page::HELLO.request("localhost", BROWSER_FIELDS)
}

fn read_answer(stream: &mut impl Read) -> Result<()> {
    let mut response = [0; 512];
    let size = stream.read(&mut response)?;
    ensure!(response[..size].ends_with(Page::HELLO.answer.as_bytes()), "the answer is wrong");
    Ok(())
}

/// Opens and closes batches for `duration`.
pub fn handshakes(server: &Server, duration: Duration) -> Result<Traffic> {
    let (start, mut requests) = (Instant::now(), 0);
    while start.elapsed() < duration {
        requests += open_batch(server)?.len() as u64;
    }
    Ok(Traffic { requests, elapsed: start.elapsed(), latency: [None; 3] })
}

/// Runs `load` while other clients keep the server signing. They send one ClientHello over and
/// over and leave at the answer, since real ones would need more CPU than the server.
fn during_storm(server: &Server, load: impl FnOnce() -> Result<Traffic>) -> Result<Traffic> {
    let (mut hello, over) = (Vec::new(), AtomicBool::new(false));
    session(&client_config()?)?.write_tls(&mut hello)?;
    let greet = || connect(server).and_then(|mut socket| socket.write_all(&hello).map(|()| socket));
    let storm = || {
        let mut sockets =
            iter::repeat_with(greet).take(BATCH_SIZE).collect::<io::Result<Vec<_>>>()?;
        for index in (0..BATCH_SIZE).cycle().take_while(|_| !over.load(Ordering::Relaxed)) {
            sockets[index].read_exact(&mut [0])?;
            sockets[index] = greet()?;
        }
        io::Result::Ok(())
    };
    thread::scope(|scope| {
        let storm = scope.spawn(storm);
        let traffic = load();
        over.store(true, Ordering::Relaxed);
        storm.join().expect("the storm does not panic")?;
        traffic
    })
}

fn client_config() -> Result<Arc<ClientConfig>> {
    let mut roots = RootCertStore::empty();
    roots.add(KEY.cert.der().clone())?;
    let mut config = ClientConfig::builder_with_provider(anser::tls::provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.resumption = Resumption::disabled();
    Ok(Arc::new(config))
}

fn session(config: &Arc<ClientConfig>) -> Result<ClientConnection> {
    Ok(ClientConnection::new(config.clone(), "localhost".try_into()?)?)
}

fn connect(server: &Server) -> io::Result<TcpStream> {
    let socket = TcpStream::connect(server.address)?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    Ok(socket)
}
