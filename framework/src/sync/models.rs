//! The shared primitives under every interleaving, with loom's mutex in the place of std's.
//! A lost wake-up shows as a deadlock.

use std::ops::DerefMut;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use loom::future::block_on;
use loom::sync::Mutex;
use loom::thread;

use super::reach::Storage;
use super::{channel, oneshot};

enum Modelled {}

impl Storage for Modelled {
    const CROSSES_THREADS: bool = true;
    type Pointer<T> = Arc<T>;
    type Lock<T> = Mutex<T>;

    fn new_lock<T>(value: T) -> Mutex<T> {
        Mutex::new(value)
    }

    fn lock<T>(lock: &Mutex<T>) -> impl DerefMut<Target = T> {
        lock.lock().unwrap()
    }
}

fn give_up<F: Future + Unpin>(mut work: F) -> Poll<F::Output> {
    Pin::new(&mut work).poll(&mut Context::from_waker(Waker::noop()))
}

#[test]
fn full_channel_delivers_every_message_and_then_its_end() {
    loom::model(|| {
        let (sender, receiver) = channel::pair::<_, Modelled>(1);
        thread::spawn(move || (0..2).for_each(|n| block_on(sender.send(n).0).unwrap()));
        for expected in [Some(0), Some(1), None] {
            assert_eq!(block_on(receiver.recv().0).unwrap(), expected);
        }
    });
}

#[test]
fn receive_that_is_given_up_leaves_its_message_to_another_thread() {
    loom::model(|| {
        let (sender, receiver) = channel::pair::<_, Modelled>(1);
        let (impatient, sender_too) = (receiver.clone(), sender.clone());
        thread::spawn(move || {
            if let Poll::Ready(message) = give_up(impatient.recv().0) {
                sender_too.try_send(message.unwrap().unwrap()).unwrap();
            }
        });
        let patient = thread::spawn(move || block_on(receiver.recv().0).unwrap());
        sender.try_send(7).unwrap();
        assert_eq!(patient.join().unwrap(), Some(7));
    });
}

#[test]
fn waiting_sender_learns_that_the_receiver_has_gone() {
    loom::model(|| {
        let (sender, receiver) = channel::pair::<_, Modelled>(1);
        sender.try_send(1).unwrap();
        thread::spawn(move || drop(receiver));
        assert_eq!(block_on(sender.send(2).0).unwrap_err().into_message(), 2);
    });
}

#[test]
fn oneshot_ends_with_its_message_or_without() {
    for message in [Some(7), None] {
        loom::model(move || {
            let (sender, receiver) = oneshot::pair::<_, Modelled>();
            thread::spawn(move || message.map(|message| sender.send(message)));
            let received = match give_up(receiver.recv().0) {
                Poll::Ready(received) => received,
                Poll::Pending => block_on(receiver.recv().0),
            };
            assert_eq!(received.ok(), message);
        });
    }
}
