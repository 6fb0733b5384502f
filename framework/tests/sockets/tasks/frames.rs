//! Each operation again, awaited by a `#[coro]` frame.

use std::io;

use anser::sync::{self, Notify, Receiver, Semaphore, SendError, Shared};
use anser::task::{self, Scope};
use anser::{Conn, Either4, coro, net, select4, time, until_drain, worker};

use super::*;
use crate::support::millis;

on_all_drivers!(
    frame_passes_messages_and_signals,
    frame_runs_tasks_calls_and_jobs,
    cancelled_frame_gets_its_message_back,
    frame_selects_among_a_receive_a_channel_a_deadline_and_drain,
    frame_changes_core_between_its_calls_and_sends,
);

#[coro]
async fn frame_passes_messages_and_signals(_host: Host) -> io::Result<()> {
    #[coro]
    async fn produce(sender: sync::Sender<u32>, notify: Notify, semaphore: Semaphore) {
        notify.notified().await.unwrap();
        let _permit = semaphore.acquire(1).await.unwrap();
        for n in 0..300 {
            sender.send(n).await.unwrap();
        }
        sender.reserve().await.unwrap().send(300).unwrap();
    }

    let (sender, receiver) = sync::channel(2);
    let (notify, semaphore) = (Notify::new(), Semaphore::new(0));
    task::spawn(produce(sender, notify.clone(), semaphore.clone()));
    task::yield_now().await?;
    notify.notify_one();
    time::interval(millis(1)).tick().await?;
    semaphore.add(1);
    let mut numbers = receiver.recv_many(2).await?;
    while let Some(n) = receiver.recv().await? {
        numbers.push(n);
    }
    assert_eq!(numbers, Vec::from_iter(0..=300));
    assert_eq!(semaphore.available(), 1);
    Ok(())
}

#[coro]
async fn frame_runs_tasks_calls_and_jobs(_host: Host) -> io::Result<()> {
    #[coro]
    async fn parked(answer: u32) -> io::Result<u32> {
        task::park().await?;
        Ok(answer)
    }

    let scope = Scope::new();
    let child = scope.spawn(parked(1));
    let (id, (sender, receiver)) = (child.id(), sync::shared_oneshot());
    let job = task::spawn_blocking(move || sender.send(2).map(|()| id.unpark()));
    scope.join().await?;
    job.await??;
    let (first, second) = (child.await??, receiver.recv().await?);
    let (third, fourth) = (sync::on_core(0, || 3).await?, sync::on_all_cores(|| 4).await?);
    assert_eq!([first, second, third, fourth[0]], [1, 2, 3, 4]);
    Ok(())
}

async fn cancelled_frame_gets_its_message_back(host: Host) -> io::Result<()> {
    #[coro]
    async fn handler(conn: Conn) {
        let (sender, _receiver) = sync::channel(1);
        let id = task::current();
        task::spawn(async move { time::sleep(millis(1)).await.map(|()| id.cancel()) });
        sender.send("first").await.unwrap();
        if let Err(SendError::Cancelled(message)) = sender.send("second").await {
            conn.write(message);
        }
    }

    let server = host.start(Server::bind("127.0.0.1:0").workers(1).serve(handler)).await?;
    expect(*net::connect(server.address()).await?, "second").await
}

async fn expect(conn: Conn, expected: &str) -> io::Result<()> {
    while conn.input().len() < expected.len() && conn.recv().await? > 0 {}
    assert_eq!(conn.take_input(), expected);
    Ok(())
}

async fn frame_selects_among_a_receive_a_channel_a_deadline_and_drain(
    host: Host,
) -> io::Result<()> {
    #[coro]
    async fn handler(conn: Conn, news: Receiver<&'static str, Shared>) -> io::Result<()> {
        let mut deadline = time::now() + millis(5);
        loop {
            match select4(until_drain(), time::sleep_until(deadline), news.recv(), conn.recv())
                .await
            {
                Either4::First(_) => break,
                Either4::Second(_) => {
                    conn.write("time");
                    deadline += FOREVER;
                }
                Either4::Third(message) => conn.write(message?.unwrap_or_default()),
                Either4::Fourth(count) => conn.write(conn.take_input().slice(..count?)),
            }
        }
        conn.write("goodbye");
        Ok(())
    }

    let (publisher, news) = sync::shared_channel(1);
    let server = Server::bind("127.0.0.1:0").serve(move |conn| handler(conn, news.clone()));
    let server = host.start(server.workers(2)).await?;
    let conn = net::connect(server.address()).await?;
    expect(*conn, "time").await?;
    for _ in 0..20 {
        publisher.send("news").await?;
        expect(*conn, "news").await?;
        conn.write("echo");
        expect(*conn, "echo").await?;
    }
    server.drain();
    expect(*conn, "goodbye").await?;
    drop(conn);
    server.join().await
}

async fn frame_changes_core_between_its_calls_and_sends(host: Host) -> io::Result<()> {
    #[coro]
    async fn handler(conn: Conn, log: sync::Sender<usize, Shared>) -> io::Result<()> {
        loop {
            // Made on this core, and awaited on the next.
            let call = sync::on_core(worker().index, || worker().index);
            let count = conn.recv().move_to(1 - worker().index).await?;
            let before = call.await?;
            if count == 0 {
                return Ok(());
            }
            log.send(before).await?;
            conn.write(conn.take_input());
        }
    }

    let (log, logged) = sync::shared_channel(1);
    let server = Server::bind("127.0.0.1:0").serve_movable(move |conn| handler(conn, log.clone()));
    let server = host.start(server.workers(2)).await?;
    let (conn, mut visits) = (net::connect(server.address()).await?, [0; 2]);
    for _ in 0..20 {
        conn.write("x");
        visits[logged.recv().await?.unwrap()] += 1;
        expect(*conn, "x").await?;
    }
    assert!(visits[0] > 0 && visits[1] > 0, "{visits:?}");
    drop(conn);
    let began = time::now();
    server.drain();
    server.join().await?;
    assert!(began.elapsed() < Duration::from_secs(30), "the drain ran into its timeout");
    Ok(())
}
