//! A context that the driver lends for one step at a time.

use anser_coro::{Coroutine, Step, coro};

#[coro(yield = ())]
async fn pause() {
    yield_!();
}

#[coro(yield = ())]
async fn append(#[context] log: &mut Vec<u32>, value: u32) -> usize {
    log.push(value);
    pause().await;
    log.len()
}

#[coro(yield = ())]
async fn script(#[context] log: &mut Vec<u32>) -> usize {
    let first = append(log[0] + 1).await;
    log.clear();
    first + append(7).await
}

#[test]
fn children_see_the_context_of_each_step() {
    let (mut frame, mut early, mut late) = (script(), vec![1], vec![0; 5]);
    assert_eq!(frame.resume(&mut early, ()), Step::Yield(()));
    assert_eq!(early, [1, 2]);
    assert_eq!(frame.resume(&mut late, ()), Step::Yield(()));
    assert_eq!(late, [7]);
    assert_eq!(frame.resume(&mut early, ()), Step::Done(5 + 2));
}

#[test]
fn context_may_be_unsized_and_generic() {
    #[coro(yield = T)]
    async fn ends<T: Copy>(#[context] items: &mut [T]) {
        yield_!(items[0]);
        yield_!(items[items.len() - 1]);
    }
    let mut frame = ends();
    assert_eq!(frame.resume(&mut [1, 2][..], ()), Step::Yield(1));
    assert_eq!(frame.resume(&mut [3, 4, 5][..], ()), Step::Yield(5));
}
