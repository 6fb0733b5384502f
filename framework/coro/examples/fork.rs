//! Backtracking: clone a suspended frame to try every answer to its question.

use anser_coro::{Coroutine, Step, coro};

/// Yields a number of choices, and is resumed with one of them.
#[coro(yield = usize, resume = usize, fork)]
async fn queens(size: usize) -> Option<Vec<usize>> {
    let mut columns: Vec<usize> = Vec::new();
    for row in 0..size {
        let column = yield_!(size);
        let attacks = |(r, &c): (usize, &usize)| c == column || c.abs_diff(column) == row - r;
        if columns.iter().enumerate().any(attacks) {
            return None;
        }
        columns.push(column);
    }
    Some(columns)
}

fn explore<C>(mut frame: C, choice: usize)
where
    C: Coroutine<Yield = usize, Resume = usize, Output = Option<Vec<usize>>> + Clone,
{
    match frame.resume(&mut (), choice) {
        Step::Yield(choices) => (0..choices).for_each(|choice| explore(frame.clone(), choice)),
        Step::Done(Some(columns)) => println!("{columns:?}"),
        Step::Done(None) => {}
    }
}

fn main() {
    explore(queens(6), 0);
}
