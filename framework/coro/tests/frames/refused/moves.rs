use anser_coro::coro;

trait Finish {
    fn finish(self);
}

impl Finish for String {
    fn finish(self) {}
}

#[coro(yield = ())]
async fn moved_on_some_turns(count: u32) {
    let text = String::new();
    for turn in 0..count {
        if turn == 3 {
            drop(text);
            break;
        }
    }
    yield_!();
}

#[coro(yield = ())]
async fn moved_in_part(pair: (String, String)) {
    drop(pair.0);
    yield_!();
}

#[coro(yield = ())]
async fn consumed_by_a_trait_method(text: String) {
    text.finish();
    yield_!();
}

#[coro(yield = (), resume = String)]
async fn consumed_before_its_argument_waits(name: Option<String>) -> String {
    name.unwrap_or(yield_!())
}

const NAMES: std::cell::RefCell<Vec<String>> = std::cell::RefCell::new(Vec::new());

#[coro(yield = usize)]
async fn constant_with_a_destructor() {
    yield_!(NAMES.take().len());
}

struct Parcel(String);

impl Parcel {
    fn open<T: From<String>>(self) -> T {
        self.0.into()
    }
}

#[coro(yield = ())]
async fn consumed_by_a_generic_method(parcel: Parcel) {
    let _: Box<str> = parcel.open();
    yield_!();
}

#[coro(yield = (), resume = usize)]
async fn closure_consumed_before_its_argument_waits(text: String) {
    let finish = |_: usize| drop(text);
    finish(yield_!());
}

#[coro(yield = ())]
async fn temporary_of_one_branch(empty: bool) {
    let _text = if empty { &String::new() } else { "text" };
    yield_!();
}

fn main() {}
