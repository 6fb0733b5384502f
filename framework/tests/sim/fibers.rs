//! Fibers wait like any other task.

use std::io;

use anser::{Conn, fiber};

use crate::support::{check_echo, reliable, server};

#[test]
fn blocking_copy_echoes_every_byte() {
    let echo = |conn: Conn| {
        fiber::run(move |fiber| {
            io::copy(&mut fiber.stream(conn), &mut fiber.stream(conn)).map(drop)
        })
    };
    reliable(100).run(async move || check_echo(server().serve(echo)).await);
}
