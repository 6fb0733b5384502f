//! A generator: a body that only yields is an `Iterator`.

use anser_coro::coro;

#[coro(yield = u64)]
async fn collatz(mut n: u64) {
    while n != 1 {
        yield_!(n);
        n = if n.is_multiple_of(2) { n / 2 } else { 3 * n + 1 };
    }
    yield_!(1);
}

fn main() {
    println!("{:?}", collatz(6).collect::<Vec<_>>());
    println!("{}", collatz(6).layout());
}
