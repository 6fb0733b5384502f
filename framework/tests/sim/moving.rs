//! Connections that change cores again and again lose, repeat and reorder no byte.

use std::io::{self, ErrorKind};

use anser::sim::{self, Faults, Simulation};
use anser::{Conn, Server, coro, draining, net, task, time, worker};

use crate::support::{
    assert_done_or_reset, check_echo, converse, crowd, message, moment, reliable, round_trip,
    server,
};

/// An echo that asks to move after nearly every message, with or without a flush, a deadline
/// or input that it has yet to consume.
#[coro]
pub async fn hop(conn: Conn) -> io::Result<()> {
    loop {
        let restless = !conn.input().is_empty() || (sim::random(..8) == 0 && !draining());
        conn.set_deadline(restless.then(|| time::now() + moment()));
        let recv = match sim::random(..6) {
            0 => conn.recv().at_rest(),
            _ => conn.recv().move_to(sim::random(..worker().count)),
        };
        match recv.await {
            Ok(1..) => {}
            Err(error) if restless && error.kind() == ErrorKind::TimedOut => {}
            end => {
                conn.write(conn.take_input());
                return end.map(drop);
            }
        }
        echo_most(conn);
        if sim::random(..2) == 0 {
            conn.flush().await?;
        }
    }
}

fn echo_most(conn: Conn) {
    let input = conn.input();
    let count = if sim::random(..4) == 0 { sim::random(..=input.len()) } else { input.len() };
    conn.write(input.slice(..count));
    conn.consume(count);
}

pub fn hopping_echo() -> Server {
    server().workers(3).serve_movable(hop)
}

#[test]
fn moved_connections_keep_every_byte() {
    reliable(600).run(async || check_echo(hopping_echo()).await);
}

#[test]
fn moves_race_with_resets() {
    Simulation::new().seeds(300).run(async || {
        let server = sim::start(hopping_echo()).await?;
        crowd(&server, converse).await.into_iter().for_each(assert_done_or_reset);
        Ok(())
    });
}

#[test]
fn server_stopped_amid_moves_closes_every_connection() {
    reliable(200).run(async || {
        let server = sim::start(hopping_echo()).await?;
        let conn = net::connect(server.local_addr()).await?;
        let client =
            task::spawn(async move { while round_trip(*conn, &message(8)).await.is_ok() {} });
        time::sleep(moment() * 3).await?;
        server.stop();
        client.await
    });
}

#[test]
fn unhindered_connection_moves_after_every_message() {
    #[coro]
    async fn tour(conn: Conn) -> io::Result<()> {
        while conn.recv().move_to((worker().index + 1) % 3).await? > 0 {
            conn.consume(1);
            conn.write([worker().index as u8]);
        }
        Ok(())
    }
    reliable(100).without(Faults::SHORT_SENDS | Faults::FULL_QUEUES).run(async || {
        let server = sim::start(server().workers(3).serve_movable(tour)).await?;
        let conn = net::connect(server.local_addr()).await?;
        for _ in 0..6 {
            conn.write("?");
            conn.recv().await?;
        }
        let places = conn.input();
        assert!(places.windows(2).all(|pair| pair[1] == (pair[0] + 1) % 3), "{places:?}");
        Ok(())
    });
}
