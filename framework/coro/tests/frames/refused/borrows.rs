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

#[coro(yield = ())]
async fn finished_borrower(line: String) {
    let mut words = line.split(' ');
    words.next();
    yield_!();
}

#[coro(yield = ())]
async fn borrow_at_the_head_of_a_loop(text: String) {
    let rest = &text[1..];
    while rest.is_empty() {
        yield_!();
        return;
    }
}

#[coro(yield = ())]
async fn raw_pointer_to_a_local(count: u32) -> u32 {
    let pointer = &raw const count;
    yield_!();
    unsafe { *pointer }
}

fn main() {}
