//! Connections that change cores again and again lose, repeat and reorder no byte.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anser::coroutine::{Coroutine, Step};
use anser::sim::{self, Faults, Simulation};
use anser::{Conn, Event, Failure, RecvMode, Server, Wait, net, task, time, worker};

use crate::support::{
    assert_done_or_reset, check_echo, converse, crowd, message, moment, reliable, round_trip,
    server,
};

/// An echo that asks to move after nearly every message, with or without a flush, a deadline
/// or input that it has yet to consume.
struct Hopper {
    conn: Conn,
    flushing: bool,
}

impl Hopper {
    fn recv(&self) -> Step<Wait, io::Result<()>> {
        let holds_input = !self.conn.input().is_empty();
        let deadline = (holds_input || sim::random(..8) == 0).then(|| time::now() + moment());
        self.conn.set_deadline(deadline.filter(|_| !anser::draining() || holds_input));
        let mode = match sim::random(..6) {
            0 => RecvMode::AtRest,
            _ => RecvMode::MoveTo(sim::random(..worker().count) as u16),
        };
        Step::Yield(Wait::Recv { conn: self.conn, mode })
    }
}

impl Coroutine for Hopper {
    type Yield = Wait;
    type Resume = Event;
    type Output = io::Result<()>;

    fn start(&mut self, (): &mut ()) -> Step<Wait, io::Result<()>> {
        self.recv()
    }

    fn resume(&mut self, (): &mut (), event: Event) -> Step<Wait, io::Result<()>> {
        if std::mem::take(&mut self.flushing) {
            return self.recv();
        }
        let input = self.conn.input();
        match event {
            Event::Failed(Failure::TimedOut) if !(anser::draining() && input.is_empty()) => {}
            Event::Ready(1..) => {}
            end => {
                self.conn.write(input);
                return Step::Done(end.into_result().map(drop));
            }
        }
        let count = if sim::random(..4) == 0 { sim::random(..=input.len()) } else { input.len() };
        self.conn.write(input.slice(..count));
        self.conn.consume(count);
        self.flushing = sim::random(..2) == 0;
        if self.flushing { Step::Yield(Wait::Flush { conn: self.conn }) } else { self.recv() }
    }
}

pub fn hopping_echo() -> Server {
    server().workers(3).serve_movable(|conn| Hopper { conn, flushing: false })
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

/// Echoes, notes its worker, and asks for the next one.
struct Tourist(Conn, Arc<AtomicUsize>);

impl Coroutine for Tourist {
    type Yield = Wait;
    type Resume = Event;
    type Output = ();

    fn start(&mut self, (): &mut ()) -> Step<Wait, ()> {
        let next = (worker().index + 1) % worker().count;
        Step::Yield(Wait::Recv { conn: self.0, mode: RecvMode::MoveTo(next as u16) })
    }

    fn resume(&mut self, (): &mut (), event: Event) -> Step<Wait, ()> {
        let Event::Ready(1..) = event else { return Step::Done(()) };
        self.1.store(worker().index, Ordering::Relaxed);
        self.0.write(self.0.take_input());
        self.start(&mut ())
    }
}

#[test]
fn unhindered_connection_moves_after_every_message() {
    reliable(100).without(Faults::SHORT_SENDS | Faults::FULL_QUEUES).run(async || {
        let seen = Arc::new(AtomicUsize::new(0));
        let place = seen.clone();
        let tour = server().workers(3).serve_movable(move |conn| Tourist(conn, place.clone()));
        let conn = net::connect(sim::start(tour).await?.local_addr()).await?;
        let mut places = Vec::new();
        for _ in 0..6 {
            round_trip(*conn, b"x").await?;
            places.push(seen.load(Ordering::Relaxed));
        }
        assert!(places.windows(2).all(|pair| pair[1] == (pair[0] + 1) % 3), "{places:?}");
        Ok(())
    });
}
