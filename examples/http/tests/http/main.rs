//! `anser-http` and the example's routes, through real sockets.

mod allocation;
mod bodies;
mod client;
mod connections;
mod files;
mod framing;
mod http2;
mod lifetime;
mod limits;
mod monitoring;
mod restarts;
mod routes;
mod websocket;
