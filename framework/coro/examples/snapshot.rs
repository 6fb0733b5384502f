//! Saves a suspended frame as bytes, and goes on from them on another thread.

use std::thread;

use anser_coro::{SnapshotError, coro};

#[coro(yield = u64, snapshot)]
async fn fibonacci() {
    let (mut a, mut b) = (0, 1);
    loop {
        yield_!(a);
        (a, b) = (b, a + b);
    }
}

fn main() -> Result<(), SnapshotError> {
    let mut numbers = fibonacci();
    println!("here:  {:?}", numbers.by_ref().take(5).collect::<Vec<_>>());
    let bytes = numbers.snapshot()?;
    println!("cut short: {:?}", numbers.restore(&bytes[1..]));

    let elsewhere = thread::spawn(move || {
        let mut numbers = fibonacci();
        numbers.restore(&bytes)?;
        println!("there: {:?}", numbers.take(5).collect::<Vec<_>>());
        Ok(())
    });
    elsewhere.join().expect("the thread does not panic")
}
