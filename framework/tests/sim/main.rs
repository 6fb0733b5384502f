//! The loop and the server under the simulator, and the simulator itself.

mod closing;
mod draining;
mod echo;
#[cfg(feature = "fiber")]
mod fibers;
mod files;
mod monitoring;
mod moving;
mod network;
mod proxied;
mod racing;
mod rebalancing;
mod simulator;
mod support;
mod timeouts;
#[cfg(feature = "self-signed")]
mod tls;
mod topics;
