use anser_coro::coro;

#[coro(yield = u32)]
async fn countdown(n: u32) {
    yield_!(n);
    countdown(n - 1).await;
}

struct Tree;

impl Tree {
    #[coro(yield = u32)]
    async fn walk(self) {
        self.walk().await;
    }
}

#[coro(yield = u32)]
async fn by_its_path() {
    crate::by_its_path().await;
}

fn main() {}
