//! Each case on Anser.

use std::time::Duration;

use anser::{Conn, Server, sync, task, time};

use crate::{BURST, Cost, LOCAL_CAPACITY, SHARED_CAPACITY, delay, is_pending, measure};

fn on_one_core(work: impl Future<Output = Cost> + 'static) -> Cost {
    anser::block_on(work).unwrap()
}

fn on_first_of_two<W: Future<Output = Cost> + 'static>(
    work: impl FnOnce() -> W + Send + 'static,
) -> Cost {
    let server = Server::bind("127.0.0.1:0").workers(2).pin(true).serve(async |_: Conn| ());
    let server = server.start().unwrap();
    sync::block(server.cores().spawn_on_core(0, work)).flatten().unwrap()
}

pub fn spawn(count: usize) -> Cost {
    on_one_core(measure(count, async move {
        let mut tasks = Vec::new();
        for _ in 0..count / BURST {
            tasks.extend((0..BURST).map(|n| task::spawn(async move { n })));
            for (n, task) in tasks.drain(..).enumerate() {
                assert_eq!(task.await.unwrap(), n);
            }
        }
    }))
}

pub fn cancel_timers<const OTHERS: usize>(count: usize) -> Cost {
    let sleep = |n: usize| time::sleep(Duration::from_secs(60 + n as u64 % 60)).into_future();
    on_one_core(async move {
        let mut others = Vec::from_iter((0..OTHERS).map(sleep));
        for timer in &mut others {
            assert!(is_pending(timer).await);
        }
        let work = async {
            for n in 0..count {
                assert!(is_pending(sleep(n)).await);
            }
        };
        measure(count, work).await
    })
}

pub fn fire_timers<const AT_ONCE: usize>(count: usize) -> Cost {
    on_one_core(measure(count, async move {
        for _ in 0..count / AT_ONCE {
            let sleep = |n| task::spawn(async move { time::sleep(delay(n, AT_ONCE)).await });
            for task in Vec::from_iter((0..AT_ONCE).map(sleep)) {
                task.await.flatten().unwrap();
            }
        }
    }))
}

async fn produce<R: sync::Reach>(sender: sync::Sender<usize, R>, count: usize) {
    for n in 0..count {
        sender.send(n).await.unwrap();
    }
}

async fn consume<R: sync::Reach>(receiver: sync::Receiver<usize, R>, count: usize) {
    for n in 0..count {
        assert_eq!(receiver.recv().await.unwrap(), Some(n));
    }
}

pub fn stream(count: usize) -> Cost {
    on_one_core(measure(count, async move {
        let (sender, receiver) = sync::channel(LOCAL_CAPACITY);
        task::spawn(produce(sender, count));
        consume(receiver, count).await;
    }))
}

pub fn rally(count: usize) -> Cost {
    on_one_core(measure(count, async move {
        let ((ask, questions), (answer, answers)) = (sync::channel(1), sync::channel(1));
        task::spawn(async move {
            while let Some(n) = questions.recv().await.unwrap() {
                answer.send(n).await.unwrap();
            }
        });
        for n in 0..count {
            ask.send(n).await.unwrap();
            assert_eq!(answers.recv().await.unwrap(), Some(n));
        }
    }))
}

pub fn stream_across(count: usize) -> Cost {
    on_first_of_two(async move || {
        let (sender, receiver) = sync::shared_channel(SHARED_CAPACITY);
        drop(sync::spawn_on_core(1, move || produce(sender, count)));
        measure(count, consume(receiver, count)).await
    })
}

pub fn call<const CALLERS: usize>(count: usize) -> Cost {
    let caller = move || async move {
        for n in 0..count / CALLERS {
            assert_eq!(sync::on_core(1, move || n + 1).await.unwrap(), n + 1);
        }
    };
    on_first_of_two(move || {
        measure(count, async move {
            for caller in Vec::from_iter((0..CALLERS).map(|_| task::spawn(caller()))) {
                caller.await.unwrap();
            }
        })
    })
}
