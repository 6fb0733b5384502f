use anser_coro::coro;

#[coro(yield = ())]
async fn borrow_of_local() -> usize {
    let text = String::from("ab");
    let rest = &text[1..];
    yield_!();
    rest.len()
}

#[coro(yield = u32)]
async fn loop_over_borrow(items: Vec<u32>) {
    for item in &items {
        yield_!(*item);
    }
}

#[coro(yield = ())]
async fn borrow_of_context(#[context] items: &mut Vec<u32>) -> u32 {
    let rest = &items[1..];
    yield_!();
    rest[0]
}

fn main() {}
