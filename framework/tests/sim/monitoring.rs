//! Figures and the list of tasks, where the true values are known exactly.

use std::io;
use std::time::Duration;

use anser::monitor::{Awaited, Histogram, TaskCursor, TaskState};
use anser::sim::{self, SimulatedServer};
use anser::sync::{self, Cores};
use anser::{Conn, coro, join, net, select, task, time, until_drain, worker};

use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);

async fn get(server: &SimulatedServer, path: &str) -> io::Result<String> {
    let conn = net::connect(server.admin_address().unwrap().ip().unwrap()).await?;
    conn.write(format!("GET {path} HTTP/1.1\r\n\r\n"));
    Ok(String::from_utf8(read_to_end(*conn).await?).unwrap())
}

#[test]
fn figures_add_up_while_connections_move() {
    #[coro]
    async fn wander(conn: Conn) -> io::Result<()> {
        while conn.recv().move_to((worker().index + 1) % worker().count).await? > 0 {
            conn.write(conn.take_input());
        }
        Ok(())
    }
    // Or every move might be refused.
    reliable(50).without(sim::Faults::FULL_QUEUES).run(async || {
        let server = sim::start(server().serve_movable(wander)).await?;
        let (mut kept, mut bytes) = (Vec::new(), 0);
        for _ in 0..4 {
            let (conn, message) = (net::connect(server.local_addr()).await?, message(14));
            round_trip(*conn, &message).await?;
            bytes += message.len();
            kept.extend((sim::random(..2) == 0).then_some(conn));
        }
        time::sleep(HOUR).await?;
        let metrics = server.cores().metrics().await?;
        let sum = |name| metrics.sum(&format!("anser_{name}"), &[]) as usize;
        assert_eq!((sum("connections"), sum("connections_accepted_total")), (kept.len(), 4));
        assert_eq!((sum("received_bytes_total"), sum("sent_bytes_total")), (bytes, bytes));
        assert_eq!(sum("connections_moved_in_total"), sum("connections_moved_out_total"));
        assert_eq!(sum("connections_moved_in_total") > 0, server.workers() > 1);
        Ok(())
    });
}

#[test]
fn admin_answers_through_a_drain_and_ends_with_it() {
    reliable(50).run(async || {
        let hold = async |conn: Conn| conn.closed().await;
        let server = server().admin("127.0.0.1:7001").drain_timeout(HOUR).serve(hold);
        let server = sim::start(server).await?;
        let client = net::connect(server.local_addr()).await?;
        time::sleep(HOUR).await?;
        assert!(get(&server, "/readyz").await?.starts_with("HTTP/1.1 200"));
        server.drain();
        assert!(get(&server, "/readyz").await?.starts_with("HTTP/1.1 503"));
        let page = get(&server, "/tasks").await?;
        assert!(page.contains(&client.local_addr()?.to_string()), "{page}");
        let _silent = net::connect("127.0.0.1:7001").await?;
        let began = time::now();
        drop(client);
        server.join().await?;
        assert!(began.elapsed() < HOUR / 2);
        Ok(())
    });
}

/// What each task whose name ends with `name` has waited for, which must be for about an hour.
async fn waits(cores: Cores, name: &str) -> io::Result<Vec<Awaited>> {
    let page = cores.tasks(TaskCursor::default(), 100).await?;
    let tasks = page.tasks.into_iter().map(|(_, task)| task);
    let named = tasks.filter(|task| task.name.is_some_and(|it| it.to_string().ends_with(name)));
    let waits = named.map(|task| match task.state {
        TaskState::Waiting { on, time } if time.abs_diff(HOUR) < HOUR / 60 => on,
        state => panic!("{name} is in {state:?}"),
    });
    Ok(waits.collect())
}

#[test]
fn frames_show_their_wait_and_its_age() {
    #[coro]
    async fn obey(conn: Conn) -> io::Result<()> {
        conn.recv().await?;
        let order = conn.take_input()[0];
        match order {
            0 => _ = conn.recv().await?,
            1 => time::sleep(HOUR * 2).await?,
            2 => conn.closed().await?,
            _ => until_drain().await?,
        }
        Ok(())
    }
    reliable(20).run(async || {
        let server = sim::start(server().serve(obey)).await?;
        time::sleep(HOUR).await?;
        let (conn, order) = (net::connect(server.local_addr()).await?, sim::random(..4));
        conn.write([order as u8]);
        time::sleep(HOUR).await?;
        let expected = [Awaited::INPUT, Awaited::TIMER, Awaited::CLOSE, Awaited::DRAIN][order];
        assert_eq!(waits(server.cores(), "::obey").await?, [expected]);
        server.stop();
        Ok(())
    });
}

#[test]
fn futures_show_the_waits_that_they_have_not_given_up() {
    async fn obey(conn: Conn) -> io::Result<()> {
        conn.recv().await?;
        let (_sender, receiver) = sync::oneshot::<()>();
        match conn.take_input()[0] {
            0 => _ = time::timeout(HOUR * 2, conn.recv()).await,
            1 => _ = join(receiver.recv(), until_drain()).await,
            2 => {
                // Both losers are polled in the run in which they are dropped.
                select(join(conn.recv(), receiver.recv()), async {}).await;
                task::spawn(task::park()).await??;
            }
            _ => std::future::pending().await,
        }
        Ok(())
    }
    reliable(20).run(async || {
        let server = sim::start(server().serve(obey)).await?;
        let (conn, order) = (net::connect(server.local_addr()).await?, sim::random(..4));
        time::sleep(HOUR).await?;
        conn.write([order as u8]);
        time::sleep(HOUR).await?;
        let shown = waits(server.cores(), "::obey").await?[0].to_string();
        assert_eq!(shown, ["input,timer", "drain,message", "task", "waker"][order]);
        server.stop();
        Ok(())
    });
}

#[test]
fn times_since_a_start_end_with_the_turn() {
    reliable(5).run(async || {
        let (times, early) = (Histogram::new("times_seconds", "Times.", &[]), time::recent());
        time::sleep(HOUR / 2).await?;
        for start in [early, early, time::recent(), early] {
            times.record_since(start);
        }
        time::sleep(HOUR).await?;
        let times = Cores::current()?.metrics().await?.latencies("times_seconds", &[]);
        assert_eq!((times.count(), times.count_up_to(HOUR / 60)), (4, 1));
        assert!(times.quantile(0.5).abs_diff(HOUR / 2) < HOUR / 100);
        assert!(times.sum().abs_diff(HOUR * 3 / 2) < HOUR / 100);
        Ok(())
    });
}

#[test]
fn peer_that_never_reads_counts_as_shed_load() {
    async fn flood(conn: Conn) -> io::Result<()> {
        while conn.try_write(vec![0; 100_000]).is_ok() {}
        loop {
            conn.flush().await?;
            conn.write(vec![0; 100_000]);
        }
    }
    // A failed accept would count too.
    reliable(5).without(sim::Faults::FULL_QUEUES).run(async || {
        let server = sim::start(server().serve(flood)).await?;
        let _deaf = net::connect(server.local_addr()).await?;
        time::sleep(HOUR).await?;
        let metrics = server.cores().metrics().await?;
        let shed = |reason| metrics.sum("anser_shed_total", &[("reason", reason)]);
        assert_eq!(["output_full", "stalled_peer"].map(shed), [1.0, 1.0]);
        assert_eq!(metrics.sum("anser_shed_total", &[]), 2.0);
        Ok(())
    });
}

#[test]
fn list_of_tasks_names_the_client_behind_a_proxy() {
    reliable(10).run(async || {
        let server = sim::start(server().proxy_protocol(true).serve(echo)).await?;
        let conn = net::connect(server.local_addr()).await?;
        conn.write("PROXY TCP4 192.0.2.7 192.0.2.1 4711 80\r\n");
        round_trip(*conn, b"hello").await?;
        let page = server.cores().tasks(TaskCursor::default(), 100).await?;
        let peers: Vec<_> = page.tasks.iter().filter_map(|(_, task)| task.peer).collect();
        assert_eq!(peers, ["192.0.2.7:4711".parse().unwrap()]);
        Ok(())
    });
}
