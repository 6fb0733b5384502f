//! A running server.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io, thread};

use anser_reactor::monitor::Watchdog;

use super::bind::Place;
use super::control::{Control, Order};
use super::unix;
use super::worker::Plan;
use crate::Driver;
use crate::net::Address;
use crate::sync::Cores;

/// A running server. Dropping the handle [stops](Self::stop) it and waits for its threads.
#[must_use = "dropping the handle stops the server"]
pub struct ServerHandle {
    addresses: Addresses,
    /// The Unix sockets that the server made.
    socket_files: Vec<PathBuf>,
    pub(super) control: Arc<Control>,
    /// What answers on the admin address, until the workers have ended.
    pub(super) admin: Option<Box<Self>>,
    pub(super) watchdog: Option<Watchdog>,
    cores: Cores,
    threads: Vec<thread::JoinHandle<io::Result<()>>>,
    driver: Driver,
    fallback: Option<io::Error>,
}

/// Where a server listens.
pub(super) struct Addresses {
    pub(super) all: Vec<Address>,
    pub(super) ips: Vec<SocketAddr>,
}

impl Addresses {
    pub(super) fn new(all: Vec<Address>) -> Self {
        Self { ips: all.iter().filter_map(Address::ip).collect(), all }
    }

    #[track_caller]
    pub(super) fn first_ip(&self) -> SocketAddr {
        *self.ips.first().expect("the server listens only on Unix sockets; see `addresses`")
    }
}

impl ServerHandle {
    pub(super) fn new(addresses: Vec<Address>, plan: &Plan, driver: Driver) -> Self {
        let socket_files = plan.endpoints.iter().filter_map(|endpoint| match &endpoint.place {
            Place::Unix(path) => Some(path.clone()),
            _ => None,
        });
        Self {
            addresses: Addresses::new(addresses),
            socket_files: socket_files.collect(),
            control: plan.control.clone(),
            admin: None,
            watchdog: None,
            cores: plan.switchboard.cores.clone(),
            threads: Vec::new(),
            driver,
            fallback: None,
        }
    }

    pub(super) fn add_worker(&mut self, thread: thread::JoinHandle<io::Result<()>>) {
        self.threads.push(thread);
    }

    pub(super) fn note_fallback(&mut self, cause: Option<io::Error>) {
        self.fallback = cause;
    }

    /// The first IP address that it listens on, with its port picked if that was 0.
    /// Panics if it has only Unix sockets.
    #[track_caller]
    pub fn local_addr(&self) -> SocketAddr {
        self.addresses.first_ip()
    }

    /// The IP addresses among [`addresses`](Self::addresses).
    pub fn local_addrs(&self) -> &[SocketAddr] {
        &self.addresses.ips
    }

    /// Every address that it listens on, in the order given, but with those for UDP last.
    pub fn addresses(&self) -> &[Address] {
        &self.addresses.all
    }

    /// The [admin address](crate::Server::admin), with its port picked if that was 0.
    pub fn admin_address(&self) -> Option<&Address> {
        self.admin.as_ref()?.addresses().first()
    }

    /// The count of workers.
    pub fn workers(&self) -> usize {
        self.threads.len()
    }

    /// The workers, for this or any other thread to run code on.
    pub fn cores(&self) -> Cores {
        self.cores.clone()
    }

    /// The driver in use, never `Auto`. It is `Epoll` if any worker fell back to that.
    pub fn driver(&self) -> Driver {
        if self.driver == Driver::Epoll || self.fallback.is_some() {
            Driver::Epoll
        } else {
            Driver::Uring
        }
    }

    /// Why [`Driver::Auto`] could not use io_uring, if it could not.
    pub(super) fn fallback(&self) -> Option<&io::Error> {
        self.fallback.as_ref()
    }

    /// Whether a balancer should send clients here, which it should not once a drain has begun.
    pub fn is_ready(&self) -> bool {
        self.control.is_ready()
    }

    /// Stops accepting, after the [delay](crate::Server::drain_delay), and lets connections and
    /// tasks finish for up to the [timeout](crate::Server::drain_timeout). It returns at once.
    pub fn drain(&self) {
        self.control.give(Order::Drain);
    }

    /// Drops every task at the wait where it stands, and closes all connections; those in
    /// the middle of an answer are reset. It returns at once.
    pub fn stop(&self) {
        self.control.give(Order::Stop);
    }

    /// Waits until the workers have ended, and returns the first error among them.
    pub fn join(mut self) -> io::Result<()> {
        self.join_workers()
    }

    fn join_workers(&mut self) -> io::Result<()> {
        let outcomes = self.threads.drain(..).map(|thread| {
            thread.join().unwrap_or_else(|_| Err(io::Error::other("a worker panicked")))
        });
        let outcome = outcomes.fold(Ok(()), Result::and);
        self.watchdog = None;
        // After a restart it may owe a probe its answer.
        let admin =
            self.admin.take().filter(|_| self.control.has_heir()).inspect(|admin| admin.drain());
        let outcome = outcome.and(admin.map_or(Ok(()), |admin| admin.join()));
        // A file stays if another process has been handed its listener.
        self.socket_files.drain(..).for_each(|path| unix::remove_if_stale(&path));
        outcome
    }
}

impl Drop for ServerHandle {
    fn drop(&mut self) {
        self.stop();
        if let Err(error) = self.join_workers() {
            tracing::error!(%error, "a worker failed");
        }
    }
}

impl fmt::Debug for ServerHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerHandle")
            .field("addresses", &self.addresses.all)
            .finish_non_exhaustive()
    }
}
