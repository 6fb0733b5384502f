//! A server: its settings here, and its parts in the modules below.

mod accept;
mod admin;
mod admission;
mod bind;
mod control;
mod datagrams;
mod drain;
mod estate;
mod handle;
mod launch;
mod proxied;
mod restart;
#[cfg(feature = "tls")]
mod secure;
mod service;
mod signals;
#[cfg(feature = "sim")]
pub(crate) mod simulated;
mod systemd;
mod unix;
mod worker;

use std::io;
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use anser_coro::Coroutine;
use anser_reactor::task::{Handler, Outcome};

use self::bind::Place;
pub(crate) use self::control::Control;
use self::datagrams::UdpEndpoint;
use self::drain::DrainTimes;
use self::estate::Estate;
pub use self::handle::ServerHandle;
pub use self::service::Service;
use crate::net::Target;
use crate::{Conn, Driver, Event, Limits, Local, QueueSizes, Wait, Worker};

/// A server being set up: addresses, what serves them, and limits.
///
/// Each worker is a thread with its own loop, pools, state and listeners. The kernel spreads
/// connections over the listeners by hash, through `SO_REUSEPORT`.
///
/// ```no_run
/// # use anser::{Conn, Server};
/// # async fn echo(_: Conn) {}
/// # async fn status(_: Conn) {}
/// Server::bind("0.0.0.0:7000").listen("[::]:7000").serve(echo)
///     .listen("127.0.0.1:7001").serve(status)
///     .run()?;
/// # std::io::Result::Ok(())
/// ```
#[must_use = "a server does nothing until `run` or `start`"]
pub struct Server {
    /// Addresses that wait for the next `serve`.
    unserved: Vec<Place>,
    suggested: Limits,
    /// TLS for the next `serve`, and the protocols that its service offers.
    #[cfg(feature = "tls")]
    tls: (Option<crate::tls::Acceptor>, &'static [&'static str]),
    /// For the next `serve`.
    proxy_protocol: bool,
    endpoints: Vec<Endpoint>,
    udp: Vec<UdpEndpoint>,
    admin: Option<Place>,
    stall_threshold: Option<Duration>,
    /// The first mistake in setting up, which `start` reports.
    mistake: Option<io::Error>,
    constructors: Vec<Hook>,
    stop_hooks: Vec<Hook>,
    overrides: Vec<Override>,
    workers: Option<usize>,
    pin: Option<bool>,
    driver: Driver,
    queue_sizes: QueueSizes,
    max_connections: Option<usize>,
    descriptors_per_connection: usize,
    drain: DrainTimes,
    share_port: bool,
    socket_activation: bool,
    restart: restart::Settings,
    rebalance: bool,
    batching: bool,
    #[cfg(feature = "tokio")]
    tokio: Option<tokio::runtime::Handle>,
}

/// An address and what serves it.
struct Endpoint {
    place: Place,
    limits: Limits,
    handler: Arc<dyn Fn(Conn) -> Handler + Send + Sync>,
    proxy_protocol: bool,
    #[cfg(feature = "tls")]
    tls: Option<crate::tls::Acceptor>,
}

type Hook = Box<dyn Fn(Worker) -> Pin<Box<dyn Future<Output = io::Result<()>>>> + Send + Sync>;
type Override = Box<dyn Fn(&mut Limits) + Send>;

impl Server {
    /// A server with no address yet.
    pub fn new() -> Self {
        Self {
            unserved: Vec::new(),
            suggested: Limits::default(),
            #[cfg(feature = "tls")]
            tls: (None, &[]),
            proxy_protocol: false,
            endpoints: Vec::new(),
            udp: Vec::new(),
            admin: None,
            stall_threshold: Some(Duration::from_millis(100)),
            mistake: None,
            constructors: Vec::new(),
            stop_hooks: Vec::new(),
            overrides: Vec::new(),
            workers: None,
            pin: None,
            driver: Driver::Auto,
            queue_sizes: QueueSizes::default(),
            max_connections: None,
            descriptors_per_connection: 1,
            drain: DrainTimes::default(),
            share_port: false,
            socket_activation: false,
            restart: restart::Settings::default(),
            rebalance: true,
            batching: false,
            #[cfg(feature = "tokio")]
            tokio: None,
        }
    }

    /// A server that will [listen](Self::listen) on `address`.
    pub fn bind(address: impl Into<Target>) -> Self {
        Self::new().listen(address)
    }

    /// Adds an address for the next [`serve`](Self::serve). With port 0 the kernel picks one;
    /// of a name's addresses, the first that this host has is taken.
    ///
    /// `unix:PATH` is a Unix socket, which the workers share. A socket file that nothing listens
    /// behind is replaced, and the file is removed when the server has stopped.
    pub fn listen(mut self, address: impl Into<Target>) -> Self {
        match Place::of(address.into()) {
            Ok(place) => self.unserved.push(place),
            Err(mistake) => self.note_mistake(mistake),
        }
        self
    }

    /// Like [`listen`](Self::listen), for a TCP or Unix socket that listens already, or a bound
    /// UDP socket. The workers share it, and it is made non-blocking.
    pub fn adopt(mut self, socket: impl Into<OwnedFd>) -> Self {
        self.unserved.push(Place::Adopted(Some(socket.into())));
        self
    }

    /// Serves the addresses added since the last call, with a function of a [`Conn`] or
    /// another [`Service`]. A connection closes when its handler ends.
    pub fn serve<Kind>(self, service: impl Service<Kind>) -> Self {
        service.mount(self)
    }

    /// Like [`serve`](Self::serve), for a `#[coro]` handler whose frame may
    /// move to another worker: [by its own choice](crate::net::Recv::move_to), or by
    /// [rebalancing](Self::rebalance).
    pub fn serve_movable<C>(self, handler: impl Fn(Conn) -> C + Send + Sync + 'static) -> Self
    where
        C: Coroutine<Yield = Wait, Resume = Event, Output: Outcome> + Send + 'static,
    {
        self.mount(move |conn| Handler::movable(handler(conn)))
    }

    /// Gives each worker its own value for `key`. Constructors run on the workers' loops, in
    /// order, and all finish before any worker accepts. An error fails the start.
    pub fn state<T: 'static, W>(
        mut self,
        key: Local<T>,
        construct: impl Fn(Worker) -> W + Send + Sync + 'static,
    ) -> Self
    where
        W: IntoFuture<Output = io::Result<T>> + 'static,
    {
        self.constructors.push(Box::new(move |worker| {
            let value = construct(worker);
            Box::pin(async move { value.await.map(|value| key.set(value)) })
        }));
        self
    }

    /// Runs `hook` on each worker after a drain, while its state still exists. Hooks run in
    /// order and without a deadline; a stop cuts them short. An error comes out of `join`.
    pub fn on_stop<W>(mut self, hook: impl Fn(Worker) -> W + Send + Sync + 'static) -> Self
    where
        W: IntoFuture<Output = io::Result<()>, IntoFuture: 'static>,
    {
        self.stop_hooks.push(Box::new(move |worker| Box::pin(hook(worker).into_future())));
        self
    }

    /// The count of workers. The default is one for each CPU that the cpuset and the
    /// cgroup's quota allow.
    pub fn workers(self, count: usize) -> Self {
        Self { workers: Some(count), ..self }
    }

    /// Whether each worker is pinned to a CPU. By default they are if they cover all allowed CPUs.
    pub fn pin(self, pin: bool) -> Self {
        Self { pin: Some(pin), ..self }
    }

    /// Whether a worker that stays overloaded hands connections to one that has room. On by
    /// default. [Movable](Self::serve_movable) handlers go, HTTP's among them, at a receive
    /// that is [at rest](crate::net::Recv::at_rest).
    pub fn rebalance(self, rebalance: bool) -> Self {
        Self { rebalance, ..self }
    }

    /// Whether a worker with many busy connections sleeps up to 200 µs longer to answer more at
    /// once. That saves CPU and adds latency, so it is off by default. It needs io_uring on
    /// Linux 6.12 or later, and warns without.
    pub fn batching(self, batching: bool) -> Self {
        Self { batching, ..self }
    }

    /// The kernel interface to use.
    pub fn driver(self, driver: Driver) -> Self {
        Self { driver, ..self }
    }

    /// The sizes of each worker's io_uring queues.
    pub fn queue_sizes(self, queue_sizes: QueueSizes) -> Self {
        Self { queue_sizes, ..self }
    }

    /// The most connections that all workers together serve at once; further ones wait in the
    /// kernel's backlog. By default, all but a few of the descriptors that the process may hold.
    pub fn max_connections(self, count: usize) -> Self {
        Self { max_connections: Some(count), ..self }
    }

    /// How many descriptors a connection takes with those that its handler opens: 2 in a proxy.
    /// The default [limit](Self::max_connections) leaves room for them.
    pub fn descriptors_per_connection(self, count: usize) -> Self {
        Self { descriptors_per_connection: count.max(1), ..self }
    }

    /// Lets this user's other processes that ask for it listen on the same ports.
    /// By default a busy port is an error.
    pub fn share_port(self, share_port: bool) -> Self {
        Self { share_port, ..self }
    }

    /// The [tokio](crate::tokio) runtime that the workers enter; some thread must drive it.
    ///
    /// The default is the multi-thread runtime around the call to `start` or `run`. Without one,
    /// the server has a runtime on one more thread, which stops after the workers.
    #[cfg(feature = "tokio")]
    pub fn tokio(self, handle: tokio::runtime::Handle) -> Self {
        Self { tokio: Some(handle), ..self }
    }

    /// Sets [`Limits::idle_timeout`] on every address.
    pub fn idle_timeout(self, timeout: Option<Duration>) -> Self {
        self.limits(move |limits| limits.idle_timeout = timeout)
    }

    /// Changes the limits on every address, over what its service [suggests](Self::suggest_limits).
    pub fn limits(mut self, change: impl Fn(&mut Limits) + Send + 'static) -> Self {
        self.overrides.push(Box::new(change));
        self
    }

    /// Changes the default limits for the next [`serve`](Self::serve) alone.
    pub fn suggest_limits(mut self, change: impl FnOnce(&mut Limits)) -> Self {
        change(&mut self.suggested);
        self
    }

    /// The protocols that the next [`serve`](Self::serve) speaks, best first, for TLS to offer
    /// with ALPN. [`Conn::tls`] has the one that was chosen. Without TLS this does nothing.
    pub fn offer_protocols(self, protocols: &'static [&'static str]) -> Self {
        cfg_select! {
            feature = "tls" => Self { tls: (self.tls.0, protocols), ..self },
            _ => {
                let _ = protocols;
                self
            }
        }
    }

    /// Starts the workers, and returns once all of them accept.
    ///
    /// This raises the process's soft limit on descriptors to the hard one.
    pub fn start(self) -> io::Result<ServerHandle> {
        let server = self.launch(&mut Estate::default())?;
        server.fallback().inspect(|cause| tracing::warn!("using epoll: {cause}"));
        Ok(server)
    }

    /// Starts the workers, prints a `listening on` line for each address, and serves until a
    /// signal. SIGTERM or SIGINT drains, and a second one stops. With TLS, SIGHUP reads the
    /// certificates again. SIGUSR2 restarts a program that is [restartable](Self::restartable).
    ///
    /// systemd is told when the server is ready, restarts and stops, if `NOTIFY_SOCKET` is set.
    pub fn run(self) -> io::Result<()> {
        signals::supervise(self)
    }

    fn mount(mut self, handler: impl Fn(Conn) -> Handler + Send + Sync + 'static) -> Self {
        let (handler, limits) = (Arc::new(handler), std::mem::take(&mut self.suggested));
        let proxy_protocol = std::mem::take(&mut self.proxy_protocol);
        #[cfg(feature = "tls")]
        let tls = self.take_tls();
        for place in self.take_unserved() {
            self.endpoints.push(Endpoint {
                place,
                limits,
                handler: handler.clone(),
                proxy_protocol,
                #[cfg(feature = "tls")]
                tls: tls.clone(),
            });
        }
        self
    }

    fn take_unserved(&mut self) -> Vec<Place> {
        if self.unserved.is_empty() {
            self.note_mistake("a handler has no address; call `listen` before `serve`".into());
        }
        std::mem::take(&mut self.unserved)
    }

    fn note_mistake(&mut self, message: String) {
        self.mistake.get_or_insert(io::Error::new(io::ErrorKind::InvalidInput, message));
    }
}

impl Endpoint {
    /// The same service at another place.
    fn at(&self, place: Place) -> Self {
        Self {
            place,
            handler: self.handler.clone(),
            #[cfg(feature = "tls")]
            tls: self.tls.clone(),
            ..*self
        }
    }
}

impl Default for Server {
    fn default() -> Self {
        Self::new()
    }
}
