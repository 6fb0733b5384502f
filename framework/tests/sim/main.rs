//! The loop and the server under the simulator, and the simulator itself.

mod closing;
mod echo;
mod support;
