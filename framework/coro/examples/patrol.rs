//! Game logic: each guard is a script that is resumed once a tick, and lent the corridor.

use anser_coro::{Body, Coroutine, Frame, coro};

type Corridor = [u8; 16];

#[coro(yield = ())]
async fn walk(#[context] corridor: &mut Corridor, mut at: usize, to: usize) {
    while at != to {
        at = if at < to { at + 1 } else { at - 1 };
        corridor[at] = b'G';
        yield_!();
    }
}

#[coro(yield = ())]
async fn patrol(#[context] corridor: &mut Corridor, home: usize, post: usize) {
    loop {
        walk(home, post).await;
        for _ in 0..2 {
            corridor[post] = b'z';
            yield_!();
        }
        walk(post, home).await;
    }
}

/// A frame's type has no name, so whatever holds frames is generic over it.
struct Level<B> {
    guards: Vec<Frame<B>>,
}

impl<B: Body<Corridor, Resume = ()>> Level<B> {
    fn tick(&mut self) -> Corridor {
        let mut corridor = [b'.'; 16];
        for guard in &mut self.guards {
            let _ = guard.resume(&mut corridor, ());
        }
        corridor
    }
}

fn main() {
    let mut level = Level { guards: vec![patrol(0, 4), patrol(15, 9)] };
    for _ in 0..12 {
        println!("{}", level.tick().escape_ascii());
    }
}
