//! The loop and the server under the simulator, and the simulator itself.

mod closing;
mod draining;
mod echo;
mod moving;
mod racing;
mod simulator;
mod support;
mod timeouts;
