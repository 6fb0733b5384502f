//! Connections leave a worker that is overloaded, and lose nothing on the way.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;
use std::{io, thread};

use anser::{Conn, Driver, coro, worker};

use super::support::*;

on_both_drivers!(connections_that_are_rebalanced_again_and_again_keep_every_byte);

const CLIENTS: usize = 5;

/// Makes whichever worker has most of the connections slow, so that the load never settles.
#[derive(Default)]
struct Seesaw {
    places: Mutex<Vec<(Conn, usize)>>,
    moves: AtomicUsize,
}

impl Seesaw {
    fn visit(&self, conn: Conn) {
        let (here, mut places) = (worker().index, self.places.lock().unwrap());
        match places.iter_mut().find(|place| place.0 == conn) {
            Some(place) if place.1 == here => {}
            Some(place) => {
                place.1 = here;
                self.moves.fetch_add(1, Relaxed);
            }
            None => places.push((conn, here)),
        }
        let crowded = places.iter().filter(|place| place.1 == here).count() > CLIENTS / 2;
        drop(places);
        if crowded {
            thread::sleep(millis(20));
        }
    }
}

#[coro]
async fn seesaw_echo(conn: Conn, seesaw: Arc<Seesaw>) -> io::Result<()> {
    while conn.recv().at_rest().await? > 0 {
        seesaw.visit(conn);
        conn.write(conn.take_input());
    }
    Ok(())
}

fn connections_that_are_rebalanced_again_and_again_keep_every_byte(driver: Driver) {
    let seesaw = Arc::<Seesaw>::default();
    let shared = seesaw.clone();
    let handler = move |conn| seesaw_echo(conn, shared.clone());
    let server = server(driver).workers(2).serve_movable(handler).start().unwrap();
    let began = Instant::now();
    let client = |number: usize| {
        let stream = connect(server.local_addr());
        for trip in (0..).take_while(|_| seesaw.moves.load(Relaxed) < 4) {
            assert!(began.elapsed() < PATIENCE, "the connections stay where they are");
            round_trip(&stream, noise(number + trip * CLIENTS, 1 + trip * 577 % 3000));
            thread::sleep(millis(30));
        }
        round_trip(&stream, b"last");
    };
    thread::scope(|scope| (0..CLIENTS).for_each(|number| _ = scope.spawn(move || client(number))));
}
