//! From settings to simulated cores. They get the same plan and the same life as threads do.

use std::cell::RefCell;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::{fmt, io};

use anser_reactor::Seat;
use anser_reactor::monitor::Pulses;
use anser_reactor::sim::{self, Bound};

use super::control::Order;
use super::handle::Addresses;
use super::worker::{Plan, live};
use super::{Server, bind};
use crate::net::Address;
use crate::sync::Cores;

/// A server without a count of workers gets from one up to this many, by the seed.
const WORKERS_MAX: usize = 3;

/// A server in a simulation. Dropping the handle leaves it running until the test ends.
#[derive(Clone)]
pub struct SimulatedServer(Rc<Shared>);

struct Shared {
    plan: Arc<Plan>,
    addresses: Addresses,
    workers: usize,
    admin: Option<SimulatedServer>,
    progress: RefCell<Progress>,
}

#[derive(Default)]
struct Progress {
    ready: usize,
    ended: usize,
    /// The first error among the workers, until a join takes it.
    error: Option<io::Error>,
    waiting: Vec<Waker>,
}

impl SimulatedServer {
    /// Binds the addresses, and has a core started for each worker.
    pub(crate) fn launch(mut server: Server) -> io::Result<Self> {
        server.check()?;
        let workers = server.workers.unwrap_or_else(|| sim::random(1..=WORKERS_MAX));
        let streams = server.endpoints.iter().map(|endpoint| (&endpoint.place, false));
        let places = streams.chain(server.udp.iter().map(|endpoint| (&endpoint.place, true)));
        let bound = places.map(|(place, udp)| {
            let address = place.address().ok_or_else(|| {
                io::Error::new(io::ErrorKind::Unsupported, "the simulator needs an address")
            })?;
            let bound = match address.ip() {
                Some(ip) if udp => Bound::open_udp(ip, workers, server.share_port),
                None if udp => Err(io::ErrorKind::InvalidInput.into()),
                _ => Bound::open(&address, workers, server.share_port),
            };
            bound.map_err(|error| bind::explain(&address, &error))
        });
        let (addresses, mut listeners): (Vec<_>, Vec<_>) = bound.collect::<io::Result<_>>()?;
        let addresses = Addresses::new(addresses);
        let admin = server.admin.take();
        let plan = server.into_plan(workers, usize::MAX);
        let seats = Seat::reserve(workers)?;
        let admin = admin.map(|place| Server::about(&plan, Pulses::of(&seats[0]), place));
        let admin = admin.map(Self::launch).transpose()?;
        let progress = RefCell::default();
        let server = Self(Rc::new(Shared { plan, addresses, workers, admin, progress }));
        for seat in seats {
            server.start_worker(seat, listeners.iter_mut().filter_map(Vec::pop).collect());
        }
        Ok(server)
    }

    fn start_worker(&self, seat: Seat, listeners: Vec<Bound>) {
        let name = format!("worker {} of {}", seat.worker().index, self.addresses()[0]);
        let (starting, ending) = (self.clone(), self.clone());
        let main = async move {
            let listeners =
                listeners.into_iter().map(|it| Ok(vec![it.adopt()?])).collect::<io::Result<_>>()?;
            let ready = || starting.update(|progress| progress.ready += 1);
            live(starting.0.plan.clone(), listeners, ready).await
        };
        sim::start_core(seat, name, main, move |outcome| {
            // However one worker ends, the others must not serve on or wait for it.
            ending.stop();
            ending.update(|progress| {
                progress.ended += 1;
                progress.error = progress.error.take().or(outcome.err());
            });
            if ending.0.progress.borrow().ended == ending.workers() {
                ending.0.admin.iter().for_each(Self::stop);
            }
        });
    }

    /// Waits until all workers accept, or fails with the reason why one never will.
    pub(crate) async fn until_ready(&self) -> io::Result<()> {
        self.wait(|progress| progress.ready == self.workers() || progress.ended > 0).await;
        if self.0.progress.borrow().ready == self.workers() {
            return Ok(());
        }
        self.join().await.and(Err(io::Error::other("a worker stopped")))
    }

    /// Waits until it serves no connection.
    pub(crate) async fn until_empty(&self) {
        self.0.plan.admission.until_empty().await;
    }

    /// The first IP address that it listens on, with its port picked if that was 0.
    /// Panics if it has only Unix sockets.
    #[track_caller]
    pub fn local_addr(&self) -> SocketAddr {
        self.0.addresses.first_ip()
    }

    /// The IP addresses among [`addresses`](Self::addresses).
    pub fn local_addrs(&self) -> &[SocketAddr] {
        &self.0.addresses.ips
    }

    /// Every address that it listens on, in the order given, but with those for UDP last.
    pub fn addresses(&self) -> &[Address] {
        &self.0.addresses.all
    }

    /// See [`ServerHandle::admin_address`](crate::ServerHandle::admin_address).
    pub fn admin_address(&self) -> Option<&Address> {
        self.0.admin.as_ref()?.addresses().first()
    }

    /// The count of workers.
    pub fn workers(&self) -> usize {
        self.0.workers
    }

    /// See [`ServerHandle::cores`](crate::ServerHandle::cores).
    pub fn cores(&self) -> Cores {
        self.0.plan.switchboard.cores.clone()
    }

    /// See [`ServerHandle::is_ready`](crate::ServerHandle::is_ready).
    pub fn is_ready(&self) -> bool {
        self.0.plan.control.is_ready()
    }

    /// See [`ServerHandle::drain`](crate::ServerHandle::drain).
    pub fn drain(&self) {
        self.0.plan.control.give(Order::Drain);
    }

    /// See [`ServerHandle::stop`](crate::ServerHandle::stop).
    pub fn stop(&self) {
        self.0.plan.control.give(Order::Stop);
    }

    /// Waits until the workers have ended, and returns the first error among them.
    pub async fn join(&self) -> io::Result<()> {
        self.wait(|progress| progress.ended == self.workers()).await;
        self.0.progress.borrow_mut().error.take().map_or(Ok(()), Err)
    }

    fn update(&self, change: impl FnOnce(&mut Progress)) {
        let mut progress = self.0.progress.borrow_mut();
        change(&mut progress);
        let waiting = std::mem::take(&mut progress.waiting);
        drop(progress);
        waiting.into_iter().for_each(Waker::wake);
    }

    fn wait(&self, reached: impl Fn(&Progress) -> bool) -> impl Future<Output = ()> {
        poll_fn(move |cx| {
            let mut progress = self.0.progress.borrow_mut();
            if reached(&progress) {
                return Poll::Ready(());
            }
            progress.waiting.push(cx.waker().clone());
            Poll::Pending
        })
    }
}

impl fmt::Debug for SimulatedServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let addresses = &self.0.addresses.all;
        f.debug_struct("SimulatedServer").field("addresses", addresses).finish_non_exhaustive()
    }
}
