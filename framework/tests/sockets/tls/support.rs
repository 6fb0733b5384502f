//! The shared support, with a server and a blocking client that speak TLS.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::ops::Deref;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use anser::tls::rustls::{ClientConfig, ClientConnection, RootCertStore};
use anser::tls::{Acceptor, Identity, Roots, provider};
use anser::{Driver, Server};
use rcgen::{CertifiedKey, KeyPair};

pub use crate::support::*;

/// Few, since each client's handshake takes from the others' timeouts.
pub const CROWD_SIZE: usize = 4;
/// rustls allocates for each record that either side sends or receives.
pub const ALLOCATIONS: usize = 5;

static KEY: LazyLock<CertifiedKey<KeyPair>> =
    LazyLock::new(|| rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap());

fn root_store() -> RootCertStore {
    let mut store = RootCertStore::empty();
    store.add(KEY.cert.der().clone()).unwrap();
    store
}

pub fn roots() -> Roots {
    root_store().into()
}

pub fn identity() -> Identity {
    Identity::from_pem(KEY.cert.pem(), KEY.signing_key.serialize_pem()).unwrap()
}

pub fn acceptor() -> Acceptor {
    Acceptor::new([identity()]).unwrap()
}

pub fn server(driver: Driver) -> Server {
    crate::support::server(driver).tls(acceptor())
}

pub fn another_port(server: Server) -> Server {
    crate::support::another_port(server).tls(acceptor())
}

/// A client on which one thread may read while another writes.
pub struct Client {
    pub socket: TcpStream,
    session: Mutex<ClientConnection>,
}

pub fn connect(address: SocketAddr) -> Client {
    try_connect(address).unwrap()
}

pub fn try_connect(address: SocketAddr) -> io::Result<Client> {
    let client = Client::on(crate::support::try_connect(address)?);
    drop(client.established()?);
    Ok(client)
}

pub fn reset(client: Client) {
    crate::support::reset(client.socket);
}

pub fn is_silent(mut client: &Client) -> bool {
    client.set_read_timeout(Some(millis(200))).unwrap();
    let silent = client.read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
    client.set_read_timeout(Some(PATIENCE)).unwrap();
    silent
}

impl Client {
    /// It shakes hands when it is first used.
    pub fn on(socket: TcpStream) -> Self {
        let config = ClientConfig::builder_with_provider(provider());
        let config = config.with_safe_default_protocol_versions().unwrap();
        let config = config.with_root_certificates(root_store()).with_no_client_auth();
        let session = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap());
        Self { socket, session: Mutex::new(session.unwrap()) }
    }

    /// Sends close_notify, and then half-closes.
    pub fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.send(|session| session.send_close_notify())?;
        // The server may have closed already, for which close_notify is enough.
        self.socket.shutdown(how).or(Ok(()))
    }

    /// The records that `prepare` leaves to be sent.
    pub fn records(&self, prepare: impl FnOnce(&mut ClientConnection)) -> io::Result<Vec<u8>> {
        let (mut session, mut records) = (self.established()?, Vec::new());
        prepare(&mut session);
        while session.wants_write() {
            session.write_tls(&mut records)?;
        }
        Ok(records)
    }

    pub fn send(&self, prepare: impl FnOnce(&mut ClientConnection)) -> io::Result<()> {
        (&self.socket).write_all(&self.records(prepare)?)
    }

    fn established(&self) -> io::Result<MutexGuard<'_, ClientConnection>> {
        let mut session = self.session.lock().unwrap();
        while session.is_handshaking() {
            session.complete_io(&mut &self.socket)?;
        }
        Ok(session)
    }
}

impl Deref for Client {
    type Target = TcpStream;

    fn deref(&self) -> &TcpStream {
        &self.socket
    }
}

impl Read for &Client {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.established()?.reader().read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
            // Waits without the lock.
            self.socket.peek(&mut [0])?;
            let mut session = self.established()?;
            session.read_tls(&mut &self.socket)?;
            session.process_new_packets().map_err(io::Error::other)?;
        }
    }
}

impl Write for &Client {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut taken = Ok(0);
        self.send(|session| taken = session.writer().write(bytes))?;
        taken
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for Client {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self).read(buffer)
    }
}

impl Write for Client {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
