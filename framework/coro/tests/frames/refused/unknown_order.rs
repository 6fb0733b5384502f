use anser_coro::coro;

#[coro(yield = (), resume = usize)]
async fn element_before_wait(mut rows: Vec<Vec<usize>>) {
    rows[0].push(yield_!());
    rows[0][1] += yield_!();
}

#[coro(yield = usize, resume = usize)]
async fn receiver_changed_by_argument(mut n: usize) -> usize {
    n.max(yield_!(std::mem::take(&mut n)))
}

#[coro(yield = (), resume = usize)]
async fn context_before_wait(#[context] level: &mut usize) -> bool {
    *level == yield_!()
}

#[coro(yield = String)]
async fn macro_in_operand() {
    yield_!(dbg!(String::new()));
}

#[coro(yield = ())]
async fn macro_as_pattern(value: u32) {
    let some_pattern!() = value;
    yield_!();
}

#[coro(yield = ())]
async fn item_in_block() {
    loop {
        static COUNT: u32 = 0;
        yield_!();
    }
}

#[coro(yield = ())]
async fn macro_as_scrutinee() {
    match dbg!(1) {
        _ => yield_!(),
    }
}

#[coro(yield = (), resume = usize)]
async fn part_of_the_context(#[context] world: &mut (Vec<usize>,)) {
    world.0.push(yield_!());
}

#[coro(yield = (), resume = usize)]
async fn borrow_through_a_reference_that_changes(mut text: &'static str) {
    let _ = (&*text, yield_!(text = ""));
}

#[coro(yield = ())]
async fn extended_temporary_before_wait() {
    let _ = (&String::new(), yield_!());
}

fn main() {}
