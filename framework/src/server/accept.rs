//! The task that accepts on one listener of one worker.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use anser_reactor::monitor::Shed;
use anser_reactor::task::Handler;
use anser_reactor::{Listener, Policy};
use rustix::io::Errno;

use super::worker::Plan;
use super::{Endpoint, proxied};
use crate::monitor::log_limited;
use crate::{Conn, Either, select, task, time, until_drain, worker};

/// Accepts in one turn, so that a storm of new connections starves no established one.
const BATCH_MAX: usize = 64;
/// All workers wake for a shared listener, and the first must leave some of a burst to the rest.
const SHARED_BATCH_MAX: usize = 4;
/// Bounds the last sweep of the backlog, which clients can refill.
const SWEEP_MAX: usize = 65_536;
const PAUSE_MIN: Duration = Duration::from_millis(2);
const PAUSE_MAX: Duration = Duration::from_millis(100);

pub(super) struct Acceptor {
    plan: Arc<Plan>,
    endpoint: usize,
    listener: Listener,
    policy: Policy,
    pause: Duration,
}

impl Acceptor {
    /// Workers may differ in their counts of listeners, but must have the same policies.
    pub(super) fn for_each(
        plan: &Arc<Plan>,
        endpoint: usize,
        listeners: Vec<Listener>,
    ) -> Vec<Self> {
        let admission = plan.admission.clone();
        let limits = plan.endpoints[endpoint].limits;
        let policy = Policy::register(limits, Arc::new(move || admission.leave()));
        let pause = PAUSE_MIN;
        let new = |listener| Self { plan: plan.clone(), endpoint, listener, policy, pause };
        listeners.into_iter().map(new).collect()
    }

    /// Accepts until the drain, and then closes the listener.
    pub(super) async fn run(mut self) -> io::Result<()> {
        if let Either::Second(failure) = select(until_drain(), self.accept_forever()).await {
            return failure;
        }
        // Closing would reset the backlog, whose clients believe themselves connected.
        self.accept_up_to(SWEEP_MAX).await
    }

    async fn accept_forever(&mut self) -> io::Result<()> {
        let shared = self.plan.endpoints[self.endpoint].place.is_shared() && worker().count > 1;
        loop {
            self.listener.readable().await?;
            self.accept_up_to(if shared { SHARED_BATCH_MAX } else { BATCH_MAX }).await?;
        }
    }

    async fn accept_up_to(&mut self, count: usize) -> io::Result<()> {
        for _ in 0..count {
            self.plan.admission.enter().await;
            let error = match self.listener.accept(self.policy) {
                Ok(conn) => {
                    self.pause = PAUSE_MIN;
                    self.start(conn);
                    continue;
                }
                Err(error) => error,
            };
            self.plan.admission.leave();
            match error.kind() {
                ErrorKind::WouldBlock => break,
                ErrorKind::ConnectionAborted | ErrorKind::Interrupted => {}
                _ => self.back_off(&error).await?,
            }
        }
        Ok(())
    }

    fn start(&self, conn: Conn) {
        let endpoint = &self.plan.endpoints[self.endpoint];
        if !endpoint.proxy_protocol {
            return endpoint.start(conn);
        }
        let (plan, endpoint) = (self.plan.clone(), self.endpoint);
        task::spawn(async move {
            match proxied::read_header(conn).await {
                Ok(()) => plan.endpoints[endpoint].start(conn),
                Err(error) => {
                    log_limited!(debug, %error, "a connection had no valid PROXY header");
                    conn.abort();
                }
            }
        });
    }

    /// The client stays in the backlog. Any part of the process may free a descriptor, and
    /// none says so, hence a timer.
    async fn back_off(&mut self, error: &io::Error) -> io::Result<()> {
        Shed::AcceptError.count();
        let out_of_descriptors = Errno::from_io_error(error) == Some(Errno::MFILE);
        let remedy = if out_of_descriptors { "; raise `ulimit -n`" } else { "" };
        log_limited!(warn, "cannot accept, so clients wait: {error}{remedy}");
        time::sleep(self.pause).await?;
        self.pause = (self.pause * 2).min(PAUSE_MAX);
        Ok(())
    }
}

impl Endpoint {
    fn start(&self, conn: Conn) {
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.tls {
            return self.start_after_handshake(tls, conn);
        }
        Handler::start(conn, || (self.handler)(conn));
    }
}
