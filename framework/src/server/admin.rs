//! The admin address: a second, small server, with one worker and a limit of its own.
//!
//! So it answers while the first is draining, full or stalled, and no drain waits for it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anser_reactor::Seat;
use anser_reactor::monitor::Pulses;

use super::bind::Place;
use super::estate::Estate;
use super::launch::WorkerThread;
use super::worker::Plan;
use super::{Server, ServerHandle};
use crate::admin::{Subject, answer};
use crate::net::Target;
use crate::{Driver, QueueSizes};

const CONNECTIONS_MAX: usize = 32;
/// Those of its connections, its loop and its listener.
pub(super) const DESCRIPTORS_MAX: usize = CONNECTIONS_MAX + 4;
/// Bounds the lingering close of a client that has its answer and stays.
const STALL_TIMEOUT: Duration = Duration::from_secs(2);

impl Server {
    /// Serves `/healthz`, `/readyz`, `/metrics` and `/tasks` on `address`, in plain HTTP and to
    /// anyone who can reach it. There is no such address by default.
    pub fn admin(mut self, address: impl Into<Target>) -> Self {
        match Place::of(address.into()) {
            Ok(place) => self.admin = Some(place),
            Err(mistake) => self.note_mistake(mistake),
        }
        self
    }

    /// Logs each handler that holds its core for longer than this without waiting. 100 ms by
    /// default; `None` does without the thread that watches.
    pub fn stall_threshold(self, stall_threshold: Option<Duration>) -> Self {
        Self { stall_threshold, ..self }
    }

    /// The server that answers at `place` about the one that follows `plan`.
    pub(super) fn about(plan: &Plan, pulses: Pulses, place: Place) -> Self {
        let (control, cores) = (plan.control.clone(), plan.switchboard.cores.clone());
        let subject = Arc::new(Subject { control, cores, pulses });
        Self { unserved: vec![place], ..Self::new() }
            .workers(1)
            .max_connections(CONNECTIONS_MAX)
            .drain_timeout(STALL_TIMEOUT)
            .suggest_limits(|limits| limits.stall_timeout = STALL_TIMEOUT)
            .serve(move |conn| answer(conn, subject.clone()))
    }

    /// Binds an admin address, and returns what starts to answer on it.
    pub(super) fn bind_admin(
        mut self,
        estate: &mut Estate,
    ) -> io::Result<impl FnOnce() -> io::Result<ServerHandle> + use<>> {
        let (addresses, mut listeners) = self.bind_all(1, estate)?;
        let plan = self.into_plan(1, CONNECTIONS_MAX);
        // With so little traffic, a ring would only take locked memory.
        let driver = Driver::Epoll;
        let mut admin = ServerHandle::new(addresses, &plan, driver);
        Ok(move || {
            let (ready, readiness) = std::sync::mpsc::channel();
            let (seat, listeners) = (Seat::reserve(1)?.remove(0), listeners.remove(0));
            let queue_sizes = QueueSizes::default();
            let thread =
                WorkerThread { plan, seat, cpu: None, listeners, driver, queue_sizes, ready };
            let builder = std::thread::Builder::new().name("anser-admin".into());
            admin.add_worker(builder.spawn(|| thread.run())?);
            match readiness.recv() {
                Ok(_) => Ok(admin),
                Err(_) => admin.join().and(Err(io::Error::other("the admin address stopped"))),
            }
        })
    }
}
