//! A drain serves every client that has connected, and ends by itself.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anser::sim::{self, Faults};
use anser::{Conn, Server, join, net, task, time};

use crate::moving::hopping_echo;
use crate::support::{crowd, echo, message, moment, reliable, round_trip, server, talk};

const DRAIN_TIMEOUT: Duration = Duration::from_secs(600);

async fn restful_echo(conn: Conn) -> io::Result<()> {
    while conn.recv().at_rest().await? > 0 {
        conn.write(conn.take_input());
    }
    Ok(())
}

async fn talk_and_idle(conn: Conn) -> io::Result<()> {
    round_trip(conn, &message(14)).await?;
    assert_eq!(conn.recv().await?, 0);
    Ok(())
}

/// Drains while clients connect. Only those that connect after the order may be turned away.
async fn drain_amid(
    server: Server,
    talk: impl AsyncFn(Conn) -> io::Result<()> + Copy + 'static,
) -> io::Result<()> {
    let server = sim::start(server.drain_timeout(DRAIN_TIMEOUT)).await?;
    let ordered = Rc::new(Cell::new(false));
    let client = |address| {
        let ordered = ordered.clone();
        async move {
            time::sleep(moment()).await?;
            let conn = net::connect(address).await;
            let late = ordered.get();
            let outcome = async { talk(*conn?).await }.await;
            outcome.or_else(|error| match error.kind() {
                ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset if late => Ok(()),
                _ => Err(error),
            })
        }
    };
    let draining = async {
        time::sleep(moment() * 2).await?;
        ordered.set(true);
        server.drain();
        time::timeout(DRAIN_TIMEOUT / 2, server.join()).await?
    };
    let (outcomes, drained) = join(crowd(&server, client), draining).await;
    outcomes.into_iter().collect::<io::Result<()>>().and(drained)
}

// Stalls are off where they could add up to the grace that a connection at rest is given.

#[test]
fn drain_answers_every_connected_client_and_closes_idle_ones() {
    let simulation = reliable(500).without(Faults::STALLS);
    simulation.run(async || drain_amid(server().serve(restful_echo), talk_and_idle).await);
}

#[test]
fn drain_amid_moves_loses_no_client() {
    let simulation = reliable(300).without(Faults::STALLS);
    simulation.run(async || drain_amid(hopping_echo(), talk_and_idle).await);
}

#[test]
fn drain_serves_clients_that_wait_for_room() {
    reliable(300).run(async || drain_amid(server().serve(echo).max_connections(1), talk).await);
}

#[test]
fn drain_drops_what_outlasts_its_timeout_and_then_runs_the_hooks() {
    reliable(50).run(async || {
        let hooks_run = Arc::new(AtomicUsize::new(0));
        let counter = hooks_run.clone();
        let server = server().serve(echo).drain_timeout(DRAIN_TIMEOUT).on_stop(move |_| {
            counter.fetch_add(1, Ordering::Relaxed);
            task::yield_now()
        });
        let server = sim::start(server).await?;
        let conn = net::connect(server.local_addr()).await?;
        round_trip(*conn, b"hello").await?;
        let began = time::now();
        server.drain();
        assert_eq!(conn.recv().await?, 0);
        server.join().await?;
        assert_eq!(began.elapsed().as_secs(), DRAIN_TIMEOUT.as_secs());
        assert_eq!(hooks_run.load(Ordering::Relaxed), server.workers());
        Ok(())
    });
}

#[test]
fn delayed_drain_fails_readiness_at_once_and_accepts_until_the_delay_is_over() {
    const DELAY: Duration = Duration::from_secs(100);
    reliable(30).run(async || {
        let server = sim::start(server().serve(restful_echo).drain_delay(DELAY)).await?;
        let idle = net::connect(server.local_addr()).await?;
        assert!(server.is_ready());
        let began = time::now();
        server.drain();
        assert!(!server.is_ready());
        time::sleep(DELAY / 2).await?;
        round_trip(*net::connect(server.local_addr()).await?, b"late").await?;
        assert_eq!(idle.recv().await?, 0);
        assert_eq!(began.elapsed().as_secs(), DELAY.as_secs());
        server.join().await
    });
}

#[test]
fn spread_drain_closes_idle_connections_all_through_its_window() {
    const QUARTER: Duration = Duration::from_secs(100);
    reliable(10).run(async || {
        let server = server().serve(restful_echo).drain_timeout(DRAIN_TIMEOUT);
        let server = sim::start(server.drain_spread(QUARTER * 4)).await?;
        let mut closings = Vec::new();
        for _ in 0..100 {
            let conn = net::connect(server.local_addr()).await?;
            round_trip(*conn, b"hello").await?;
            closings.push(task::spawn(async move { conn.closed().await.map(|()| time::now()) }));
        }
        // The last to have its turn has the grace to come.
        let began = time::now() + Duration::from_secs(2);
        server.drain();
        let mut quarters = [0; 4];
        for closing in closings {
            quarters[(closing.await?? - began).div_duration_f64(QUARTER) as usize] += 1;
        }
        assert!(quarters.iter().all(|count| (10..=40).contains(count)), "{quarters:?}");
        server.join().await
    });
}
