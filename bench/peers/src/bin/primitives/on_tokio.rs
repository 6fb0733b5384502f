//! Each case on tokio, with a current-thread runtime for each core.

use std::pin::pin;
use std::thread;
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::{mpsc, oneshot};
use tokio::time;

use crate::{BURST, Cost, LOCAL_CAPACITY, SHARED_CAPACITY, delay, is_pending, measure};

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

/// As a task, since waking the future of `block_on` itself is dearer.
fn on_one_core(work: impl Future<Output = Cost> + Send + 'static) -> Cost {
    runtime().block_on(async { tokio::spawn(work).await.unwrap() })
}

fn on_first_of_two<W: Future<Output = Cost> + Send + 'static>(
    work: impl FnOnce(Handle) -> W,
) -> Cost {
    let cpus = core_affinity::get_core_ids().unwrap();
    let pin = |index: usize| core_affinity::set_for_current(cpus[index % cpus.len()]);
    let (second, (stop, stopped)) = (runtime(), oneshot::channel::<()>());
    let work = work(second.handle().clone());
    thread::scope(|scope| {
        scope.spawn(|| (pin(1), second.block_on(stopped)));
        let cost = scope.spawn(|| (pin(0), on_one_core(work))).join().unwrap().1;
        drop(stop);
        cost
    })
}

pub fn spawn(count: usize) -> Cost {
    on_one_core(measure(count, async move {
        let mut tasks = Vec::new();
        for _ in 0..count / BURST {
            tasks.extend((0..BURST).map(|n| tokio::spawn(async move { n })));
            for (n, task) in tasks.drain(..).enumerate() {
                assert_eq!(task.await.unwrap(), n);
            }
        }
    }))
}

pub fn cancel_timers<const OTHERS: usize>(count: usize) -> Cost {
    let sleep = |n: usize| time::sleep(Duration::from_secs(60 + n as u64 % 60));
    on_one_core(async move {
        let mut others = Vec::from_iter((0..OTHERS).map(|n| Box::pin(sleep(n))));
        for timer in &mut others {
            assert!(is_pending(timer).await);
        }
        let work = async {
            for n in 0..count {
                assert!(is_pending(pin!(sleep(n))).await);
            }
        };
        measure(count, work).await
    })
}

pub fn fire_timers<const AT_ONCE: usize>(count: usize) -> Cost {
    on_one_core(measure(count, async move {
        for _ in 0..count / AT_ONCE {
            let sleep = |n| tokio::spawn(async move { time::sleep(delay(n, AT_ONCE)).await });
            for task in Vec::from_iter((0..AT_ONCE).map(sleep)) {
                task.await.unwrap();
            }
        }
    }))
}

async fn produce(sender: mpsc::Sender<usize>, count: usize) {
    for n in 0..count {
        sender.send(n).await.unwrap();
    }
}

async fn consume(mut receiver: mpsc::Receiver<usize>, count: usize) {
    for n in 0..count {
        assert_eq!(receiver.recv().await, Some(n));
    }
}

pub fn stream(count: usize) -> Cost {
    on_one_core(measure(count, async move {
        let (sender, receiver) = mpsc::channel(LOCAL_CAPACITY);
        tokio::spawn(produce(sender, count));
        consume(receiver, count).await;
    }))
}

pub fn rally(count: usize) -> Cost {
    on_one_core(measure(count, async move {
        let ((ask, mut questions), (answer, mut answers)) = (mpsc::channel(1), mpsc::channel(1));
        tokio::spawn(async move {
            while let Some(n) = questions.recv().await {
                answer.send(n).await.unwrap();
            }
        });
        for n in 0..count {
            ask.send(n).await.unwrap();
            assert_eq!(answers.recv().await, Some(n));
        }
    }))
}

pub fn stream_across(count: usize) -> Cost {
    on_first_of_two(async move |second| {
        let (sender, receiver) = mpsc::channel(SHARED_CAPACITY);
        second.spawn(produce(sender, count));
        measure(count, consume(receiver, count)).await
    })
}

async fn callers<W: Future<Output = ()> + Send + 'static>(count: usize, caller: impl Fn() -> W) {
    for caller in Vec::from_iter((0..count).map(|_| tokio::spawn(caller()))) {
        caller.await.unwrap();
    }
}

pub fn call_by_spawn<const CALLERS: usize>(count: usize) -> Cost {
    let caller = move |second: Handle| async move {
        for n in 0..count / CALLERS {
            assert_eq!(second.spawn(async move { n + 1 }).await.unwrap(), n + 1);
        }
    };
    on_first_of_two(|second| measure(count, callers(CALLERS, move || caller(second.clone()))))
}

pub fn call_by_channel<const CALLERS: usize>(count: usize) -> Cost {
    type Question = (usize, oneshot::Sender<usize>);
    let caller = move |ask: mpsc::Sender<Question>| async move {
        for n in 0..count / CALLERS {
            let (answer, answered) = oneshot::channel();
            ask.send((n, answer)).await.unwrap();
            assert_eq!(answered.await.unwrap(), n + 1);
        }
    };
    on_first_of_two(|second| {
        let (ask, mut questions) = mpsc::channel::<Question>(SHARED_CAPACITY);
        second.spawn(async move {
            while let Some((n, answer)) = questions.recv().await {
                answer.send(n + 1).unwrap();
            }
        });
        measure(count, callers(CALLERS, move || caller(ask.clone())))
    })
}
