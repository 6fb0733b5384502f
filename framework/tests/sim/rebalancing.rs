//! Which connections leave an overloaded core, and that they lose nothing on the way.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anser::net::{self, Stream};
use anser::sim;
use anser::{Conn, Server, coro, task, time, worker};

use crate::support::{message, moment, reliable, round_trip, server, talk};

#[coro]
async fn counting_echo(conn: Conn, placed: bool, moves: Arc<AtomicUsize>) -> io::Result<()> {
    let mut place = worker().index;
    let mut recv = if placed { conn.recv().move_to(place) } else { conn.recv().at_rest() };
    while recv.await? > 0 {
        let before = std::mem::replace(&mut place, worker().index);
        moves.fetch_add(usize::from(before != place), Relaxed);
        conn.write(conn.take_input());
        recv = conn.recv().at_rest();
    }
    Ok(())
}

struct Sweep {
    seeds: u64,
    clients: usize,
    /// Whether each handler chooses its worker.
    placed: bool,
}

impl Sweep {
    /// How often connections changed cores, while each checked a few seconds of echoes.
    fn count_moves<C>(self, server: fn() -> Server, connect: fn(SocketAddr) -> C) -> usize
    where
        C: Future<Output = io::Result<Stream>> + 'static,
    {
        let total = Arc::<AtomicUsize>::default();
        let moves = total.clone();
        reliable(self.seeds).run(async move || {
            let moves = moves.clone();
            let handler = move |conn| counting_echo(conn, self.placed, moves.clone());
            let server = sim::start(server().workers(3).serve_movable(handler)).await?;
            let client = move |address| async move {
                let conn = connect(address).await?;
                for _ in 0..100 {
                    round_trip(*conn, &message(9)).await?;
                    time::sleep(moment() * 10).await?;
                }
                talk(*conn).await
            };
            let spawn = |_| task::spawn(client(server.local_addr()));
            for client in (0..self.clients).map(spawn).collect::<Vec<_>>() {
                client.await??;
            }
            Ok(())
        });
        total.load(Relaxed)
    }
}

pub fn count_moves<C>(seeds: u64, server: fn() -> Server, connect: fn(SocketAddr) -> C) -> usize
where
    C: Future<Output = io::Result<Stream>> + 'static,
{
    Sweep { seeds, clients: 6, placed: false }.count_moves(server, connect)
}

async fn connect(address: SocketAddr) -> io::Result<Stream> {
    net::connect(address).await
}

#[test]
fn rebalanced_connections_keep_every_byte() {
    assert!(count_moves(16, server, connect) > 16);
}

#[test]
fn nothing_moves_with_rebalancing_off() {
    assert_eq!(count_moves(8, || server().rebalance(false), connect), 0);
}

#[test]
fn connection_that_has_chosen_its_worker_stays() {
    assert_eq!(Sweep { seeds: 8, clients: 6, placed: true }.count_moves(server, connect), 0);
}

#[test]
fn connection_that_is_the_whole_load_stays() {
    assert_eq!(Sweep { seeds: 16, clients: 1, placed: false }.count_moves(server, connect), 0);
}
