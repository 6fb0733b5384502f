//! From settings to running threads.

use std::num::NonZero;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, mpsc};
use std::{io, thread};

use anser_reactor::monitor::{Pulses, Watchdog};
use anser_reactor::{Listener, Seat};
use core_affinity::CoreId;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::Type;

use super::admission::Admission;
use super::bind::Binding;
use super::control::Order;
use super::estate::{Estate, Hands};
use super::worker::{Plan, live};
use super::{Server, ServerHandle};
use crate::net::Address;
use crate::sync::Switchboard;
use crate::{Driver, QueueSizes};

/// Descriptors that the default limit on connections leaves for files and backends.
const DESCRIPTORS_SPARE_MAX: usize = 256;
/// The most descriptors for which room is made at the start.
const DESCRIPTORS_PREPARED_MAX: usize = 32_768;

impl Server {
    /// Takes listeners from `estate` where it has them, and leaves it a copy of each.
    pub(super) fn launch(mut self, estate: &mut Estate) -> io::Result<ServerHandle> {
        self.check()?;
        self.place_activated(&estate.inherited)?;
        let descriptors = raise_descriptor_limit();
        let workers =
            self.workers.unwrap_or(thread::available_parallelism().map_or(1, NonZero::get));
        let seats = Seat::reserve(workers)?;

        let (addresses, mut listeners) = self.bind_all(workers, estate)?;
        prepare_descriptor_table(&estate.held[0].sockets[0], descriptors);

        let cpus = core_affinity::get_core_ids().unwrap_or_default();
        let pin = self.pin.unwrap_or(workers >= cpus.len());
        let mut cpus = cpus.into_iter().cycle().take(if pin { workers } else { 0 });
        let kept: usize = estate.held.iter().map(|group| group.sockets.len()).sum();
        let listening =
            listeners.iter().flatten().flatten().count() + kept * usize::from(estate.is_kept);
        let own = workers * 3 + listening + (descriptors / 16).clamp(8, DESCRIPTORS_SPARE_MAX);
        let own = own + self.admin.as_ref().map_or(0, |_| super::admin::DESCRIPTORS_MAX);
        let room = descriptors.saturating_sub(own) / self.descriptors_per_connection;
        let (driver, queue_sizes) = (self.driver, self.queue_sizes);
        // On this thread, so that a new runtime inherits no worker's pinning.
        #[cfg(feature = "tokio")]
        let tokio = crate::tokio::Context::for_server(self.tokio.take())?;
        let (admin, stall_threshold) = (self.admin.take(), self.stall_threshold);
        let pulses = Pulses::of(&seats[0]);
        let plan = self.into_plan(workers, room.max(1));

        let mut server = ServerHandle::new(addresses, &plan, driver);
        let start_admin = admin
            .map(|place| Self::about(&plan, pulses.clone(), place).bind_admin(estate))
            .transpose()?;
        estate.settle();
        let (ready, readiness) = mpsc::channel();
        for seat in seats {
            let name = format!("anser-{}", seat.worker().index);
            let listeners = listeners.iter_mut().filter_map(Vec::pop).collect();
            let (plan, ready, cpu) = (plan.clone(), ready.clone(), cpus.next());
            let thread = WorkerThread { plan, seat, cpu, listeners, driver, queue_sizes, ready };
            let run = || thread.run();
            #[cfg(feature = "tokio")]
            let run = {
                let tokio = tokio.clone();
                move || tokio.enter(run)
            };
            let spawned = thread::Builder::new().name(name).spawn(run);
            server.add_worker(spawned.map_err(|error| {
                let remedy = "ask for fewer workers, or raise `ulimit -u` or the cgroup's pids.max";
                io::Error::new(error.kind(), format!("cannot start a worker: {error}; {remedy}"))
            })?);
        }
        drop(ready);
        let reports: Vec<_> = readiness.iter().take(workers).collect();
        if reports.len() < workers {
            return Err(server
                .join()
                .err()
                .unwrap_or_else(|| io::Error::other("a worker stopped")));
        }
        server.note_fallback(reports.into_iter().flatten().next());
        let watchdog = stall_threshold.map(|threshold| Watchdog::start(pulses, threshold));
        server.watchdog = watchdog.transpose()?;
        // Only now: until then, a predecessor that shares the address has the right answers.
        server.admin = start_admin.map(|start| start().map(Box::new)).transpose()?;
        Ok(server)
    }

    /// For each address, streams first, the sockets of each worker.
    pub(super) fn bind_all(
        &mut self,
        workers: usize,
        estate: &mut Estate,
    ) -> io::Result<(Vec<Address>, Vec<Hands>)> {
        let streams: Vec<_> = self.endpoints.iter_mut().map(|it| &mut it.place).collect();
        let datagrams = self.udp.iter_mut().map(|it| &mut it.place).collect();
        let mut bound = Vec::new();
        for (kind, places) in [(Type::STREAM, streams), (Type::DGRAM, datagrams)] {
            let ips = places.iter().flat_map(|place| place.ips());
            let ipv4_ports: &Vec<u16> =
                &ips.filter(|at| at.is_ipv4() && at.port() != 0).map(|at| at.port()).collect();
            let binding = Binding { kind, workers, share_port: self.share_port, ipv4_ports };
            for place in places {
                bound.push(binding.bind(place, estate)?);
            }
        }
        Ok(bound.into_iter().unzip())
    }

    pub(super) fn check(&mut self) -> io::Result<()> {
        if let Some(place) = self.unserved.first() {
            let address = place.address().map_or("a socket".into(), |it| it.to_string());
            self.note_mistake(format!("{address} has no handler; call `serve` after `listen`"));
        } else if self.endpoints.is_empty() && self.udp.is_empty() {
            self.note_mistake("there is nothing to serve; call `listen`, then `serve`".into());
        } else if self.workers == Some(0) || self.max_connections == Some(0) {
            self.note_mistake("`workers` and `max_connections` must be at least 1".into());
        } else if self.proxy_protocol {
            self.note_mistake("the PROXY protocol applies to no TCP or Unix address".into());
        } else if !self.drain.spread.is_zero() && self.drain.spread >= self.drain.timeout {
            self.note_mistake("the drain's spread must be shorter than its timeout".into());
        }
        #[cfg(feature = "tls")]
        if self.take_tls().is_some() {
            self.note_mistake("TLS applies to no address; call `tls` before `serve`".into());
        }
        self.mistake.take().map_or(Ok(()), Err)
    }

    pub(super) fn into_plan(mut self, workers: usize, default_max_connections: usize) -> Arc<Plan> {
        for endpoint in &mut self.endpoints {
            self.overrides.iter().for_each(|change| change(&mut endpoint.limits));
        }
        let admission = Admission::new(self.max_connections.unwrap_or(default_max_connections));
        Arc::new(Plan {
            endpoints: self.endpoints,
            udp: self.udp,
            constructors: self.constructors,
            stop_hooks: self.stop_hooks,
            rebalance: self.rebalance,
            batching: self.batching,
            drain: self.drain,
            admission: Arc::new(admission),
            control: Arc::default(),
            switchboard: Switchboard::new(workers),
        })
    }
}

pub(super) struct WorkerThread {
    pub(super) plan: Arc<Plan>,
    pub(super) seat: Seat,
    pub(super) cpu: Option<CoreId>,
    pub(super) listeners: Vec<Vec<OwnedFd>>,
    pub(super) driver: Driver,
    pub(super) queue_sizes: QueueSizes,
    /// Takes the reason for falling back to epoll, if there was one.
    pub(super) ready: mpsc::Sender<Option<io::Error>>,
}

impl WorkerThread {
    pub(super) fn run(self) -> io::Result<()> {
        /// However one worker ends, the others must not serve on or wait for it.
        struct StopOthers(Arc<Plan>);

        impl Drop for StopOthers {
            fn drop(&mut self) {
                self.0.control.give(Order::Stop);
            }
        }

        let _stop_others = StopOthers(self.plan.clone());
        // Before the loop is made, so that its memory is near its CPU.
        self.cpu.map(core_affinity::set_for_current);
        let (mut reactor, fallback) = self.driver.open(&self.seat, self.queue_sizes)?;
        reactor.run(|| async move {
            let adopt = |hand: Vec<_>| hand.into_iter().map(Listener::adopt).collect();
            let listeners = self.listeners.into_iter().map(adopt).collect::<io::Result<_>>()?;
            live(self.plan, listeners, move || drop(self.ready.send(fallback))).await
        })?
    }
}

/// Returns the limit that holds afterwards.
fn raise_descriptor_limit() -> usize {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // A sandbox may refuse, and then the old limit is what there is.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize)
}

/// Once threads share the table, each doubling of it stalls a worker for an RCU grace period.
fn prepare_descriptor_table(any: impl AsFd, limit: usize) {
    let highest = limit.min(DESCRIPTORS_PREPARED_MAX) - 1;
    drop(rustix::io::fcntl_dupfd_cloexec(any, highest as i32));
}
