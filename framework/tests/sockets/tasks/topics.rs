//! Topics on real threads. The simulator's tests have them across cores.

use std::sync::Arc;
use std::{io, thread};

use anser::sync::{Subscription, TopicError, Topics};
use anser::{Either, block_on, select, task};

fn run(test: impl Future<Output = io::Result<()>> + 'static) {
    block_on(test).unwrap().unwrap();
}

fn drain<T: Clone>(subscription: &Subscription<T>) -> Vec<Result<T, TopicError>> {
    std::iter::from_fn(|| subscription.try_recv().transpose()).collect()
}

#[test]
fn subscribers_on_two_loops_see_racing_publishers_in_one_order() {
    const COUNT: usize = 2000;
    let topics: Topics<u8, (usize, usize)> = Topics::with_backlog(2 * COUNT);
    let subscribed = Arc::new(std::sync::Barrier::new(4));
    let listeners = [(); 2].map(|()| {
        let (topics, subscribed) = (topics.clone(), subscribed.clone());
        let listen = async move || {
            let (subscription, mut heard) = (topics.subscribe(0), Vec::new());
            subscribed.wait();
            while heard.len() < 2 * COUNT {
                heard.push(subscription.recv().await.unwrap());
            }
            heard
        };
        thread::spawn(|| block_on(async move { listen().await }).unwrap())
    });
    thread::scope(|scope| {
        for publisher in 0..2 {
            let (topics, subscribed) = (&topics, &subscribed);
            scope.spawn(move || {
                subscribed.wait();
                assert!((0..COUNT).all(|number| topics.publish(&0, (publisher, number))));
            });
        }
    });
    let [first, second] = listeners.map(|listener| listener.join().unwrap());
    assert!(first == second);
    for publisher in 0..2 {
        let own = first.iter().filter(|message| message.0 == publisher);
        assert!(own.map(|message| message.1).eq(0..COUNT));
    }
    assert_eq!(topics.count(), 0);
}

#[test]
fn subscription_gets_only_its_keys_messages_from_its_start() {
    run(async {
        let topics: Topics<String, u8> = Topics::new();
        assert!(!topics.publish("a", 0));
        let (early, other) = (topics.subscribe("a".into()), topics.subscribe("b".into()));
        topics.publish("a", 1);
        let late = topics.subscribe("a".into());
        topics.publish("a", 2);
        assert_eq!([&early, &late, &other].map(drain), [vec![Ok(1), Ok(2)], vec![Ok(2)], vec![]]);
        drop((early, other));
        assert_eq!((topics.count(), topics.publish("a", 3)), (1, true));
        drop(late);
        assert_eq!((topics.count(), topics.publish("a", 4)), (0, false));
        Ok(())
    });
}

#[test]
fn subscriber_that_falls_behind_loses_the_oldest_and_is_told_how_many() {
    run(async {
        let topics = Topics::with_backlog(2);
        let (slow, prompt) = (topics.subscribe(()), topics.subscribe(()));
        for number in 0..5 {
            topics.publish(&(), number);
            assert_eq!(prompt.recv().await?, number);
        }
        assert_eq!(slow.recv().await, Err(TopicError::Lagged(3)));
        assert_eq!(slow.recv().await, Ok(3));
        // These overflow the inbox, since the core has no turn between them.
        (5..10).for_each(|number| _ = topics.publish(&(), number));
        assert_eq!(drain(&prompt), [Err(TopicError::Lagged(3)), Ok(8), Ok(9)]);
        assert_eq!(drain(&slow), [Err(TopicError::Lagged(4)), Ok(8), Ok(9)]);
        Ok(())
    });
}

#[test]
fn message_is_freed_once_every_subscriber_has_read_it_or_left() {
    run(async {
        let (topics, message) = (Topics::new(), Arc::new(()));
        let [first, second, third] = [(); 3].map(|()| topics.subscribe(()));
        topics.publish(&(), message.clone());
        first.recv().await?;
        drop(second);
        assert_eq!(Arc::strong_count(&message), 2);
        drop(third);
        topics.publish(&(), message.clone());
        first.recv().await?;
        assert_eq!(Arc::strong_count(&message), 1);
        Ok(())
    });
}

#[test]
fn receive_that_is_given_up_or_cancelled_takes_no_message() {
    run(async {
        let topics = Topics::new();
        let subscription = topics.subscribe(());
        let raced = select(subscription.recv(), task::yield_now()).await;
        assert!(matches!(raced, Either::Second(_)));
        let waiter = task::spawn(subscription.recv());
        task::yield_now().await?;
        waiter.cancel();
        assert_eq!(waiter.await?, Err(TopicError::Cancelled));
        topics.publish(&(), "kept");
        assert_eq!(subscription.recv().await, Ok("kept"));
        Ok(())
    });
}
