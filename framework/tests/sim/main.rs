//! The loop and the server under the simulator, and the simulator itself.

mod closing;
mod draining;
mod echo;
mod moving;
mod support;
