//! Bounded channels and oneshots, on one core and across threads.

use std::io::{self, ErrorKind};
use std::thread;

use anser::sync::{self, Reach, Receiver, SendError, Sender, TryRecvError};
use anser::{Driver, Either, join, select, task};
use futures_util::stream::{FuturesUnordered, StreamExt};

use super::*;

on_all_drivers!(
    full_channel_holds_senders_back_and_serves_them_in_order,
    receiver_gets_what_was_queued_and_then_the_end,
    closed_channel_gives_messages_back,
    receive_that_is_given_up_passes_its_message_on,
    send_that_is_given_up_passes_its_room_on,
    cancelled_operations_lose_no_message,
    batch_leaves_what_a_waiting_receive_was_promised,
    message_may_hold_a_sender_of_its_own_channel,
    impatient_tasks_lose_no_message_on_one_core,
    impatient_tasks_lose_no_message_between_cores,
    busy_channel_starves_no_other_task,
    receives_wake_a_combinator_with_wakers_of_its_own,
    drain_waits_for_a_send_to_another_core,
    oneshot_keeps_its_message_through_a_receive_that_is_given_up,
    oneshot_reports_the_end_that_has_gone,
);

async fn full_channel_holds_senders_back_and_serves_them_in_order(_: Host) -> io::Result<()> {
    let (sender, receiver) = sync::channel(2);
    (0..6).for_each(|n| drop(task::spawn(sender.send(n))));
    settle().await;
    assert_eq!(receiver.queued(), 2);
    assert_eq!(receiver.try_recv(), Ok(0));
    assert_eq!(sender.try_send(9), Err(SendError::Full(9)), "it overtook those that wait");
    for n in 1..6 {
        assert_eq!(receiver.recv().await?, Some(n));
    }
    assert_eq!(receiver.try_recv(), Err(TryRecvError::Empty));
    Ok(())
}

async fn receiver_gets_what_was_queued_and_then_the_end(_: Host) -> io::Result<()> {
    let (sender, receiver) = sync::channel(0);
    sender.try_send(1)?;
    let last = sender.send(2);
    drop(sender);
    task::spawn(last);
    assert_eq!(receiver.recv().await?, Some(1));
    assert_eq!(receiver.recv().await?, Some(2));
    assert_eq!(receiver.recv().await?, None);
    assert!(receiver.recv_many(8).await?.is_empty());
    assert_eq!(receiver.try_recv(), Err(TryRecvError::Closed));
    Ok(())
}

async fn closed_channel_gives_messages_back(_: Host) -> io::Result<()> {
    let (sender, receiver) = sync::channel(2);
    sender.send(1).await?;
    let reservation = sender.reserve().await?;
    let held_back = task::spawn(sender.send(3));
    settle().await;
    receiver.close();
    assert_eq!(reservation.send(2), Err(SendError::Closed(2)));
    assert_eq!(held_back.await?, Err(SendError::Closed(3)));
    assert_eq!(sender.try_send(4), Err(SendError::Closed(4)));
    assert_eq!(receiver.recv_many(8).await?, [1]);

    let (sender, _) = sync::channel::<()>(1);
    assert!(sender.is_closed());
    assert_eq!(kind(sender.reserve().await.map_err(io::Error::from)), ErrorKind::BrokenPipe);
    Ok(())
}

async fn receive_that_is_given_up_passes_its_message_on(_: Host) -> io::Result<()> {
    let (sender, receiver) = sync::channel(1);
    let first = waiting(receiver.recv()).await;
    let second = task::spawn(receiver.recv());
    settle().await;
    sender.send("only").await?;
    drop(first);
    assert_eq!(second.await??, Some("only"));
    Ok(())
}

async fn send_that_is_given_up_passes_its_room_on(_: Host) -> io::Result<()> {
    let (sender, receiver) = sync::channel(1);
    let reservation = sender.reserve().await?;
    let first = waiting(sender.send("given up")).await;
    task::spawn(sender.send("next"));
    settle().await;
    drop((reservation, first));
    assert_eq!(receiver.recv().await?, Some("next"));
    Ok(())
}

async fn cancelled_operations_lose_no_message(_: Host) -> io::Result<()> {
    let (sender, receiver) = sync::channel(1);
    let receiving = task::spawn(receiver.recv());
    settle().await;
    receiving.cancel();
    assert!(is_cancelled(receiving.await?));

    sender.send(1).await?;
    let sending = task::spawn(sender.send(2));
    settle().await;
    sending.cancel();
    assert_eq!(sending.await?, Err(SendError::Cancelled(2)));

    let not_begun = task::spawn(receiver.recv());
    not_begun.cancel();
    assert!(is_cancelled(not_begun.await?));
    assert_eq!(receiver.recv_many(8).await?, [1]);
    Ok(())
}

async fn batch_leaves_what_a_waiting_receive_was_promised(_: Host) -> io::Result<()> {
    let (sender, receiver) = sync::channel(8);
    let early = waiting(receiver.recv()).await;
    (0..6).try_for_each(|n| sender.try_send(n))?;
    assert_eq!(receiver.recv_many(2).await?, [0, 1]);
    assert_eq!(receiver.recv_many(9).await?, [2, 3, 4]);
    assert_eq!(early.await?, Some(5));
    assert_eq!((0..).take_while(|&n| sender.try_send(n).is_ok()).count(), 8);
    Ok(())
}

async fn message_may_hold_a_sender_of_its_own_channel(_: Host) -> io::Result<()> {
    struct Message {
        _reply_to: Sender<Message>,
        _farewell: Farewell,
    }
    let (trace, (sender, receiver)) = (Trace::default(), sync::channel(1));
    sender.try_send(Message { _reply_to: sender.clone(), _farewell: trace.on_drop("dropped") })?;
    drop(sender);
    drop(receiver);
    assert_eq!(trace.take(), ["dropped"]);
    Ok(())
}

const EACH: usize = 100;

/// Sends its own numbers, and gives up many of its waits.
async fn produce<R: Reach>(host: Host, sender: Sender<usize, R>, index: usize) {
    let mut numbers = index * EACH..(index + 1) * EACH;
    while !numbers.is_empty() {
        if let Either::Second(room) = select(host.dawdle(), sender.reserve()).await {
            room.unwrap().send(numbers.next().unwrap()).unwrap();
        } else if host.below(4) == 0 {
            sender.send(numbers.next().unwrap()).await.unwrap();
        }
    }
}

/// Receives to the end, and gives up many of its waits.
async fn consume<R: Reach>(host: Host, receiver: Receiver<usize, R>) -> Vec<usize> {
    let mut numbers = Vec::new();
    loop {
        let batch = match select(host.dawdle(), receiver.recv_many(host.below(4))).await {
            Either::First(()) if host.below(4) > 0 => continue,
            Either::First(()) => Vec::from_iter(receiver.recv().await.unwrap()),
            Either::Second(batch) => batch.unwrap(),
        };
        if batch.is_empty() {
            return numbers;
        }
        numbers.extend(batch);
    }
}

fn assert_complete_and_in_order(first: Vec<usize>, second: Vec<usize>) {
    for index in 0..3 {
        let in_order =
            |numbers: &[usize]| numbers.iter().filter(|&n| n / EACH == index).is_sorted();
        assert!(in_order(&first) && in_order(&second));
    }
    let mut all = [first, second].concat();
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter(0..3 * EACH));
}

async fn impatient_tasks_lose_no_message_on_one_core(host: Host) -> io::Result<()> {
    let (sender, receiver) = sync::channel(1 + host.below(3));
    (0..3).for_each(|index| drop(task::spawn(produce(host, sender.clone(), index))));
    drop(sender);
    let other = task::spawn(consume(host, receiver.clone()));
    assert_complete_and_in_order(consume(host, receiver).await, other.await?);
    Ok(())
}

async fn impatient_tasks_lose_no_message_between_cores(host: Host) -> io::Result<()> {
    let server = host.start(workers(2)).await?;
    let (sender, receiver) = sync::shared_channel(1 + host.below(3));
    for (index, sender) in std::iter::repeat_n(sender, 3).enumerate() {
        drop(server.cores().spawn_on_core(index % 2, move || produce(host, sender, index)));
    }
    let here = consume(host, receiver.clone());
    let there = server.cores().spawn_on_core(0, move || consume(host, receiver));
    let (here, there) = join(here, there).await;
    assert_complete_and_in_order(here, there?);
    Ok(())
}

async fn busy_channel_starves_no_other_task(_: Host) -> io::Result<()> {
    let (sender, receiver) = sync::channel(1);
    let timer = task::spawn(anser::time::sleep(Duration::from_micros(1)));
    while !timer.is_finished() {
        sender.send(()).await?;
        receiver.recv().await?;
    }
    timer.await?
}

async fn receives_wake_a_combinator_with_wakers_of_its_own(host: Host) -> io::Result<()> {
    let server = host.start(workers(2)).await?;
    let (sender, receiver) = sync::shared_channel(4);
    let receives: FuturesUnordered<_> = (0..300).map(|_| receiver.recv().into_future()).collect();
    let sending = server.cores().spawn_on_core(1, async move || {
        for n in 0..300 {
            sender.send(n).await.unwrap();
        }
    });
    let sum = receives.fold(0, async |sum, n| sum + n.unwrap().unwrap()).await;
    assert_eq!(sum, (0..300).sum::<i32>());
    sending.await
}

async fn drain_waits_for_a_send_to_another_core(host: Host) -> io::Result<()> {
    let server = host.start(workers(1)).await?;
    let (sender, receiver) = sync::shared_channel(1);
    sender.try_send(1)?;
    server.cores().on_core(0, move || drop(task::spawn(sender.send(2)))).await?;
    server.drain();
    anser::time::sleep(Duration::from_millis(50)).await?;
    assert_eq!((receiver.recv().await?, receiver.recv().await?), (Some(1), Some(2)));
    server.join().await
}

async fn oneshot_keeps_its_message_through_a_receive_that_is_given_up(_: Host) -> io::Result<()> {
    let (sender, receiver) = sync::oneshot();
    drop(waiting(receiver.recv()).await);
    let given_up = waiting(receiver.recv()).await;
    assert_eq!(kind(receiver.recv().await), ErrorKind::ResourceBusy);
    sender.send(7)?;
    drop(given_up);
    assert_eq!(receiver.recv().await?, 7);
    assert_eq!(receiver.try_recv(), Err(TryRecvError::Closed));
    Ok(())
}

async fn oneshot_reports_the_end_that_has_gone(_: Host) -> io::Result<()> {
    let (sender, receiver) = sync::shared_oneshot::<()>();
    let job = task::spawn_blocking(|| drop(sender));
    assert_eq!(kind(receiver.recv().await), ErrorKind::BrokenPipe);

    let (sender, receiver) = sync::oneshot();
    let receive = receiver.recv();
    drop(receiver);
    assert!(!sender.is_closed(), "the receive still listens");
    drop(receive);
    assert_eq!(sender.send(7), Err(SendError::Closed(7)));
    job.await
}

on_both_drivers!(threads_and_a_loop_wake_each_other_without_fail, loop_refuses_to_block);

/// With room for one, each message puts somebody to sleep.
fn threads_and_a_loop_wake_each_other_without_fail(driver: Driver) {
    run(driver, async |_| {
        let (sender, receiver) = sync::shared_channel(1);
        for sender in [sender.clone(), sender] {
            thread::spawn(move || (0..2000).try_for_each(|n| sync::block(sender.send(n)).unwrap()));
        }
        let mut sum = 0;
        while let Some(n) = receiver.recv().await? {
            sum += n;
        }
        assert_eq!(sum, 2 * (0..2000).sum::<u64>());
        Ok(())
    });
}

fn loop_refuses_to_block(driver: Driver) {
    let refusal = anser::block_on_driver(driver, async { kind(sync::block(async {})) });
    assert_eq!(refusal.unwrap(), ErrorKind::Deadlock);
}
