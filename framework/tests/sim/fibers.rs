//! Fibers wait like any other task.

#![allow(unsafe_code)]

use std::io;

use anser::Conn;
use anser::fiber::{self, Fiber};

use crate::support::{check_echo, reliable, server};

#[test]
fn blocking_copy_echoes_every_byte() {
    let echo = |conn: Conn| {
        let copy = move |fiber: &Fiber<'_>| {
            io::copy(&mut fiber.stream(conn), &mut fiber.stream(conn)).map(drop)
        };
        // SAFETY: `io::copy` uses no thread-local.
        unsafe { fiber::run(copy) }
    };
    reliable(100).run(async move || check_echo(server().serve(echo)).await);
}
