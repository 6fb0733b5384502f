//! Giving up a wait loses no byte, whichever side wins the race.

use std::io::{self, ErrorKind};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use anser::sim::{self, Simulation};
use anser::time::{self, timeout};
use anser::{Conn, Either3, net, select3, task};

use crate::support::{
    assert_done_or_reset, check_echo, converse, crowd, echo, message, moment, reliable, round_trip,
    server,
};

/// Receives in a way that may be given up, and then returns `None`.
async fn try_recv(conn: Conn) -> io::Result<Option<usize>> {
    let outcome = match sim::random(..5) {
        0 => timeout(moment(), conn.recv()).await.flatten(),
        1 => timeout(moment(), through_own_waker(conn.recv())).await.flatten(),
        2 => {
            conn.set_deadline(Some(time::now() + moment()));
            let outcome = conn.recv().await;
            conn.set_deadline(None);
            outcome
        }
        3 => match select3(task::yield_now(), conn.closed(), conn.recv()).await {
            Either3::Third(outcome) => outcome,
            _ => return Ok(None),
        },
        _ => {
            let child = task::spawn(conn.recv());
            time::sleep(moment()).await?;
            if sim::random(..2) == 0 {
                child.cancel()
            } else {
                child.abort()
            }
            child.await.flatten()
        }
    };
    match outcome {
        Err(error) if error.kind() == ErrorKind::TimedOut => Ok(None),
        Err(error) if error.raw_os_error() == Some(libc::ECANCELED) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Polls as the futures ecosystem's combinators do, so that the loop must store a waker.
async fn through_own_waker<W: IntoFuture>(work: W) -> W::Output {
    struct Relay(Waker);

    impl Wake for Relay {
        fn wake(self: Arc<Self>) {
            self.0.wake_by_ref();
        }
    }

    let mut work = pin!(work.into_future());
    std::future::poll_fn(|cx| {
        let waker = Waker::from(Arc::new(Relay(cx.waker().clone())));
        work.as_mut().poll(&mut Context::from_waker(&waker))
    })
    .await
}

async fn impatient_echo(conn: Conn) -> io::Result<()> {
    let mut counted = 0;
    loop {
        match try_recv(conn).await? {
            None => {}
            Some(0) => break,
            Some(count) => {
                counted += count;
                let input = conn.input();
                conn.write(input.slice(..count));
                conn.consume(count);
                timeout(moment(), conn.flush()).await.unwrap_or(Ok(0))?;
            }
        }
    }
    assert!(conn.input().is_empty(), "input is left after {counted} bytes were counted");
    Ok(())
}

#[test]
fn receives_that_are_given_up_lose_no_byte() {
    reliable(200).run(async || check_echo(server().serve(impatient_echo)).await);
}

#[test]
fn receives_that_are_given_up_race_with_resets() {
    Simulation::new().seeds(100).run(async || {
        let server = sim::start(server().serve(impatient_echo)).await?;
        crowd(&server, converse).await.into_iter().for_each(assert_done_or_reset);
        Ok(())
    });
}

#[test]
fn client_dropped_at_any_wait_leaks_nothing_and_harms_no_other() {
    reliable(300).run(async || {
        let server = sim::start(server().serve(echo)).await?;
        let bystander = task::spawn(converse(server.local_addr()));
        for _ in 0..4 {
            let victim = task::spawn(converse(server.local_addr()));
            time::sleep(moment()).await?;
            if sim::random(..2) == 0 { victim.cancel() } else { victim.abort() }
        }
        bystander.await?
    });
}

#[test]
fn jobs_that_are_awaited_or_given_up_race_with_a_stop() {
    async fn echo_through_jobs(conn: Conn) -> io::Result<()> {
        while conn.recv().await? > 0 {
            let bytes = conn.take_input().to_vec();
            let _ = timeout(moment(), task::spawn_blocking(|| ())).await;
            conn.write(task::spawn_blocking(|| bytes).await?);
        }
        Ok(())
    }
    reliable(200).run(async || {
        let server = sim::start(server().serve(echo_through_jobs)).await?;
        let conn = net::connect(server.local_addr()).await?;
        round_trip(*conn, &message(12)).await?;
        conn.write(message(12));
        time::sleep(moment()).await?;
        if sim::random(..2) == 0 {
            server.stop();
        }
        Ok(())
    });
}

#[test]
fn stale_id_never_reaches_the_next_connection() {
    reliable(100).run(async || {
        let server = sim::start(server().serve(echo)).await?;
        let mut stale: Vec<Conn> = Vec::new();
        for _ in 0..4 {
            let conn = net::connect(server.local_addr()).await?;
            for id in &stale {
                id.write("stale");
                assert_eq!(id.recv().await.unwrap_err().kind(), ErrorKind::NotConnected);
            }
            round_trip(*conn, &message(8)).await?;
            stale.push(*conn);
            drop(conn);
            time::sleep(moment()).await?;
        }
        Ok(())
    });
}
