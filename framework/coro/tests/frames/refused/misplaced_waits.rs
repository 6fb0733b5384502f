use anser_coro::coro;

#[coro(yield = u32, resume = u32)]
async fn child() -> u32 {
    yield_!(0)
}

#[coro(yield = u32, resume = u32)]
async fn in_closure() {
    (0..3).map(|_| child().await);
}

#[coro(yield = u32, resume = u32)]
async fn in_async_block() {
    let _ = async { yield_!(1) };
}

#[coro(yield = u32, resume = u32)]
async fn in_macros() {
    println!("{}", child().await);
    dbg!(yield_!(1));
}

#[coro(yield = u32, resume = u32)]
async fn in_guard(n: u32) {
    match n {
        0 if child().await > 0 => {}
        _ => {}
    }
}

#[coro(yield = u32, resume = u32)]
async fn in_unsafe() {
    unsafe { child().await };
}

#[coro(yield = u32, resume = u32)]
async fn under_cfg() {
    #[cfg(unix)]
    let _guard = String::new();
    #[cfg(unix)]
    child().await;
}

#[coro(yield = u32, resume = u32)]
async fn two_values() {
    yield_!(1, 2);
}

#[coro(yield = u32, resume = u32)]
async fn stray_break() {
    child().await;
    break;
}

#[coro(yield = u32, resume = u32)]
async fn after_an_if_let_guard(n: u32) -> u32 {
    match n {
        _ if let Some(less) = n.checked_sub(1) => yield_!(less),
        _ => 0,
    }
}

fn main() {}
