use anser_coro::coro;

#[coro(yield = u32)]
async fn countdown(n: u32) {
    yield_!(n);
    countdown(n - 1).await;
}

fn main() {}
