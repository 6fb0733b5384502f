use anser_coro::coro;

#[coro(yield = u32)]
struct NoFunction;

#[coro(yield = u32)]
fn not_async() {}

#[coro(yields = u32)]
async fn unknown_argument() {}

#[coro(resume = u32)]
async fn resume_without_yield() {}

#[coro(yield = u32)]
async fn context_by_value(#[context] count: u32) {}

#[coro(yield = u32)]
async fn two_contexts(#[context] first: &mut u32, #[context] second: &mut u32) {}

#[coro(yield = u32)]
async fn configured_parameter(#[cfg(unix)] count: u32) {}

fn main() {
    let _ = two_contexts();
}
