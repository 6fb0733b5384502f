use anser_coro::coro;

macro_rules! bail {
    () => {
        return None
    };
}

macro_rules! leave {
    () => {
        break
    };
}

macro_rules! guard {
    () => {
        let _guard = String::new();
    };
}

macro_rules! borrowed_guard {
    () => {
        &String::new()
    };
}

#[coro(yield = ())]
async fn hidden_return() -> Option<u32> {
    yield_!();
    bail!()
}

#[coro(yield = ())]
async fn hidden_break() {
    loop {
        yield_!();
        leave!();
    }
}

#[coro(yield = ())]
async fn hidden_local() {
    guard!();
    yield_!();
}

#[coro(yield = ())]
async fn hidden_temporary() {
    let _guard = borrowed_guard!();
    yield_!();
}

macro_rules! attempt {
    ($value:expr) => {
        $value?
    };
}

#[coro(yield = ())]
async fn hidden_question_mark(value: Option<u32>) -> Option<u32> {
    yield_!();
    Some(attempt!(value))
}

macro_rules! twice {
    ($call:expr) => {
        $call;
        $call;
    };
}

#[coro(yield = ())]
async fn several_statements() {
    twice!(println!());
    yield_!();
}

macro_rules! zero {
    ($name:ident) => {
        let $name = 0;
    };
}

#[coro(yield = ())]
async fn hidden_shadow(guard: String) {
    {
        zero!(guard);
        drop(guard);
    }
    yield_!();
}

#[coro(yield = ())]
async fn macro_in_the_body() {
    macro_rules! nothing {
        () => {};
    }
    yield_!();
}

fn main() {}
