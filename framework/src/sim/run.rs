//! The course of one run: the test, and then the end of the servers that it started.

use std::cell::RefCell;
use std::io;
use std::time::Duration;

use anser_reactor::quiescent;
use anser_reactor::sim::{Machine, Report, Settings};

use super::SimulatedServer;
use crate::{Server, task, time};

/// How long a connection may outlive its client before it counts as leaked.
const CONNECTION_AFTERLIFE_MAX: Duration = Duration::from_mins(10);

thread_local! {
    static SERVERS: RefCell<Vec<SimulatedServer>> = const { RefCell::new(Vec::new()) };
}

/// Starts `server` on simulated cores, and returns once all of them accept.
///
/// Any address is free to take, since no real socket is opened. Without a count of
/// [workers](Server::workers), the seed picks one to three. Panics outside a simulation.
pub async fn start(server: Server) -> io::Result<SimulatedServer> {
    let server = SimulatedServer::launch(server)?;
    SERVERS.with_borrow_mut(|servers| servers.push(server.clone()));
    server.until_ready().await?;
    Ok(server)
}

pub(super) fn run(
    seed: u64,
    settings: Settings,
    test: impl AsyncFnOnce() -> io::Result<()> + 'static,
) -> Result<Report, String> {
    let mut machine = Machine::new(seed, settings);
    machine.run("the test", async {
        task::spawn(async { test().await }).await??;
        quiescent().await;
        Ok(())
    })?;
    machine.run("the clean-up", end_servers())?;
    machine.finish()
}

/// The last first, since a proxy holds connections to the backends started before it.
async fn end_servers() -> io::Result<()> {
    while let Some(server) = SERVERS.with_borrow_mut(Vec::pop) {
        if time::timeout(CONNECTION_AFTERLIFE_MAX, server.until_empty()).await.is_err() {
            return Err(io::Error::other(format!(
                "a connection to {} is still open {CONNECTION_AFTERLIFE_MAX:?} after the test; \
                 if it should be, stop the server",
                server.addresses()[0]
            )));
        }
        server.drain();
        server.join().await?;
    }
    Ok(())
}
