use anser_coro::coro;
use anser_coro_foreign::foreign;

foreign! {
    #[coro(yield = ())]
    async fn ~of_edition_2021() {
        yield_!();
    }
}

foreign! {
    #[coro(yield = ())]
    async fn name_with_another_span() {
        let mut text = String::new();
        drop(text);
        ~text = String::new();
        yield_!();
    }
}

fn main() {}
