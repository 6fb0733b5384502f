//! HTTP/2, through real sockets and under the simulator.

mod errors;
mod flow;
mod lifetime;
mod limits;
mod peer;
mod routes;
mod sweeps;

use std::io;

use anser::Server;
use anser::sim::{self, Faults, SimulatedServer, Simulation};
use anser_http::Router;

use crate::client::Site;
use peer::Peer;

/// Runs `test` on a new connection to a real server.
fn on_socket(site: &Site, test: impl AsyncFnOnce(Peer) -> io::Result<()> + 'static) {
    let address = site.0.local_addr();
    anser::block_on(async move { test(Peer::connect(address).await?).await }).unwrap().unwrap();
}

/// Runs `test` in virtual time, where bytes arrive in any pieces but nothing is lost or late.
fn simulated(
    router: fn() -> Router,
    test: impl AsyncFn(Peer, &SimulatedServer) -> io::Result<()> + Send + Sync + 'static,
) {
    Simulation::new().seeds(4).without(Faults::RESETS | Faults::STALLS).run(async move || {
        let server = sim::start(Server::bind("127.0.0.1:80").serve(router())).await?;
        test(Peer::connect(server.local_addr()).await?, &server).await
    });
}

/// The first `size` bytes of `/bytes/{n}`.
fn pattern(size: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..251).collect();
    let mut bytes = period.repeat(size / 251 + 1);
    bytes.truncate(size);
    bytes
}
