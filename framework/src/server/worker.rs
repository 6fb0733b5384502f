//! The life of one worker, as the main task of its loop.

use std::io;
use std::sync::Arc;

use anser_reactor::task::abort_foreground;
use anser_reactor::{Listener, begin_drain, enable_batching, enable_rebalancing, quiescent};

use super::accept::Acceptor;
use super::admission::Admission;
use super::control::{Control, Milestone, Order};
use super::drain::DrainTimes;
use super::{Endpoint, Hook, UdpEndpoint};
use crate::net::UdpSocket;
use crate::sync::Switchboard;
use crate::task::{self, JoinHandle};
use crate::time::{self, timeout_at};
use crate::{Either, select, worker};

/// What the workers of one server share.
pub(super) struct Plan {
    pub(super) endpoints: Vec<Endpoint>,
    pub(super) udp: Vec<UdpEndpoint>,
    pub(super) constructors: Vec<Hook>,
    pub(super) stop_hooks: Vec<Hook>,
    pub(super) rebalance: bool,
    pub(super) batching: bool,
    pub(super) drain: DrainTimes,
    pub(super) admission: Arc<Admission>,
    pub(super) control: Arc<Control>,
    pub(super) switchboard: Switchboard,
}

/// Serves `listeners`, some for each endpoint and then each UDP endpoint, and
/// calls `ready` once it accepts.
pub(super) async fn live(
    plan: Arc<Plan>,
    listeners: Vec<Vec<Listener>>,
    ready: impl FnOnce(),
) -> io::Result<()> {
    plan.switchboard.attach();
    match select(plan.control.until(Order::Stop), serve(&plan, listeners, ready)).await {
        Either::First(()) => Ok(()),
        Either::Second(outcome) => outcome,
    }
}

async fn serve(
    plan: &Arc<Plan>,
    mut listeners: Vec<Vec<Listener>>,
    ready: impl FnOnce(),
) -> io::Result<()> {
    let udp_sockets = listeners.split_off(plan.endpoints.len());
    // First of all, since a connection may move here as soon as another worker accepts.
    let acceptors: Vec<_> = (listeners.into_iter().enumerate())
        .flat_map(|(endpoint, listeners)| Acceptor::for_each(plan, endpoint, listeners))
        .collect();
    for construct in &plan.constructors {
        construct(worker()).await.map_err(|error| explain("set up its state", &error))?;
    }
    plan.control.meet(Milestone::Constructed, worker().count).await;
    if plan.batching && !enable_batching() && worker().index == 0 {
        tracing::warn!("batching is off, since it needs io_uring on Linux 6.12 or later");
    }
    if plan.rebalance {
        enable_rebalancing();
    }
    let accepting = acceptors.into_iter().map(|acceptor| task::spawn(acceptor.run())).collect();
    for (endpoint, sockets) in plan.udp.iter().zip(udp_sockets) {
        for socket in sockets {
            task::spawn(endpoint.serve(UdpSocket::new(socket.into())));
        }
    }
    ready();

    plan.control.until(Order::Drain).await;
    let times = if plan.control.has_heir() { plan.drain.beside_an_heir() } else { plan.drain };
    if !times.delay.is_zero() {
        time::sleep(times.delay).await?;
    }
    let deadline = time::now() + times.timeout;
    begin_drain(times.spread, times.grace);
    if timeout_at(deadline, drain(plan, accepting)).await.is_err() {
        abort_foreground();
    }

    let mut outcome = Ok(());
    for hook in &plan.stop_hooks {
        outcome =
            outcome.and(hook(worker()).await.map_err(|error| explain("stop cleanly", &error)));
    }
    // What the hooks left in flight gets the rest of the drain's time.
    let _ = timeout_at(deadline, quiescent()).await;
    plan.control.meet(Milestone::HooksRun, worker().count).await;
    outcome
}

async fn drain(plan: &Plan, accepting: Vec<JoinHandle<io::Result<()>>>) {
    for acceptor in accepting {
        if let Err(error) = acceptor.await.flatten() {
            tracing::error!(%error, "a listener failed");
        }
    }
    plan.control.meet(Milestone::StoppedAccepting, worker().count).await;
    plan.admission.until_empty().await;
    quiescent().await;
    plan.control.meet(Milestone::Quiescent, worker().count).await;
}

fn explain(action: &str, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("worker {} could not {action}: {error}", worker().index))
}
