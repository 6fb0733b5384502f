use anser_coro::coro;

#[coro(yield = ())]
async fn awaits_a_future() {
    std::future::ready(1).await;
}

#[coro(yield = char)]
async fn letters() {
    yield_!('a');
}

#[coro(yield = u32)]
async fn awaits_another_protocol() {
    letters().await;
}

#[coro(yield = ())]
async fn question_mark_on_the_wrong_type(value: Option<u32>) -> Result<u32, ()> {
    yield_!();
    Ok(value? + true?)
}

#[coro(yield = ())]
async fn else_that_goes_on(value: Option<u32>) {
    let Some(_) = value else {
        yield_!();
    };
}

#[coro(yield = ())]
async fn capitalised_binding() {
    let Guard = String::new();
    yield_!();
}

#[coro(yield = (), fork)]
async fn fork_of_what_cannot_be_cloned(lock: std::sync::Mutex<u32>) {
    yield_!();
    drop(lock);
}

fn main() {}
