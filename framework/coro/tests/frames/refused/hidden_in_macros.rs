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

fn main() {}
