//! Drivers for both kinds of body, and the traced values that bodies are written with.

use std::cell::RefCell;
use std::fmt::Debug;
use std::panic::{self, AssertUnwindSafe};
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use anser_coro::{Coroutine, Step};

/// Declares each function both ways, with a test that compares them.
macro_rules! corpus {
    ($(async fn $name:ident $parameters:tt $(-> $output:ty)? $body:block with $arguments:tt;)*) => {
        mod coro {
            use super::*;
            corpus!(@children #[anser_coro::coro(yield = u32, resume = u32)]);
            $(
                #[anser_coro::coro(yield = u32, resume = u32)]
                pub async fn $name $parameters $(-> $output)? $body
            )*
        }

        mod plain {
            use super::*;
            macro_rules! yield_ {
                ($value:expr) => {
                    suspend($value).await
                };
            }
            corpus!(@children);
            $(pub async fn $name $parameters $(-> $output)? $body)*
        }

        $(
            #[test]
            fn $name() {
                compare(
                    |yields| drive_coro(coro::$name $arguments, yields),
                    |yields| drive_plain(plain::$name $arguments, yields),
                );
            }
        )*
    };
    (@children $(#[$attribute:meta])?) => {
        /// Ends at once, or after one or two yields.
        $(#[$attribute])?
        async fn child(held: Traced) -> u32 {
            let mut sum = held.peek();
            for _ in 0..pick(3) {
                sum += yield_!(sum);
            }
            sum
        }

        $(#[$attribute])?
        async fn fallible(id: u32) -> Result<Traced, Traced> {
            child(new(id)).await;
            attempt(id + 1)
        }
    };
}

#[derive(Default)]
struct World {
    log: Vec<String>,
    random: u64,
    /// The side effects that remain before one panics.
    fuse: Option<usize>,
    effects: usize,
    yields: usize,
    answer: u32,
}

thread_local!(static WORLD: RefCell<World> = RefCell::default());

fn log(event: String) {
    WORLD.with_borrow_mut(|world| world.log.push(event));
}

/// A side effect, which may be made to panic.
pub fn note(what: impl Debug) {
    log(format!("{what:?}"));
    let blown = WORLD.with_borrow_mut(|world| {
        world.effects += 1;
        world.fuse == Some(world.effects)
    });
    if blown {
        panic::resume_unwind(Box::new(()));
    }
}

/// A seeded number below `bound`.
pub fn pick(bound: u32) -> u32 {
    WORLD.with_borrow_mut(|world| {
        world.random = (world.random.wrapping_mul(6_364_136_223_846_793_005)).wrapping_add(1);
        (world.random >> 33) as u32 % bound
    })
}

pub fn flip() -> bool {
    pick(2) == 0
}

/// A value that logs its uses and its drop.
#[derive(Debug)]
pub struct Traced(pub u32);

pub fn new(id: u32) -> Traced {
    note(("new", id));
    Traced(id)
}

pub fn maybe(id: u32) -> Option<Traced> {
    flip().then(|| new(id))
}

pub fn attempt(id: u32) -> Result<Traced, Traced> {
    if pick(4) > 0 { Ok(new(id)) } else { Err(new(id)) }
}

pub fn eat(value: Traced) -> u32 {
    value.finish()
}

/// Uses a value, a borrow and a number, so that a call has one operand of each kind.
pub fn mix(value: Traced, borrowed: &Traced, number: u32) -> u32 {
    (value.peek() + borrowed.peek() + number) % 100
}

impl Traced {
    pub fn peek(&self) -> u32 {
        note(("peek", self.0));
        self.0 % 100
    }

    pub fn plus(&self, number: u32) -> u32 {
        (self.peek() + number) % 100
    }

    pub fn finish(self) -> u32 {
        note(("finish", self.0));
        self.0 % 100
    }
}

impl PartialEq for Traced {
    fn eq(&self, other: &Self) -> bool {
        self.peek() % 2 == other.peek() % 2
    }
}

impl Drop for Traced {
    fn drop(&mut self) {
        log(format!("drop {}", self.0));
    }
}

fn answer(yielded: u32) -> u32 {
    log(format!("yield {yielded}"));
    WORLD.with_borrow_mut(|world| world.yields += 1);
    pick(4)
}

/// What `yield_!` is in a plain `async fn`.
pub async fn suspend(yielded: u32) -> u32 {
    let mut answered = Some(answer(yielded));
    std::future::poll_fn(|_| match answered.take() {
        Some(answer) => {
            WORLD.with_borrow_mut(|world| world.answer = answer);
            Poll::Pending
        }
        None => Poll::Ready(WORLD.with_borrow(|world| world.answer)),
    })
    .await
}

/// Takes at most `steps` steps. The frame moves to the heap and back between any two.
pub fn drive_coro<C>(mut frame: C, steps: usize)
where
    C: Coroutine<Yield = u32, Resume = u32, Output: Debug>,
{
    let mut with = None;
    for _ in 0..steps {
        let mut moved = Box::new(frame);
        let step = AssertUnwindSafe(|| match with {
            None => moved.start(&mut ()),
            Some(with) => moved.resume(&mut (), with),
        });
        match panic::catch_unwind(step) {
            Ok(Step::Yield(yielded)) => with = Some(answer(yielded)),
            Ok(Step::Done(output)) => return log(format!("done {output:?}")),
            Err(_) => return log("panicked".into()),
        }
        frame = *moved;
    }
    log("cancelled".into());
}

pub fn drive_plain(future: impl Future<Output: Debug>, steps: usize) {
    let mut future = pin!(future);
    for _ in 0..steps {
        let step = || future.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        match panic::catch_unwind(AssertUnwindSafe(step)) {
            Ok(Poll::Pending) => {}
            Ok(Poll::Ready(output)) => return log(format!("done {output:?}")),
            Err(_) => return log("panicked".into()),
        }
    }
    log("cancelled".into());
}

pub fn compare(coro: impl Fn(usize), plain: impl Fn(usize)) {
    const STEPS_MAX: usize = 40;
    for seed in 0..16_u64 {
        let run = |driver: &dyn Fn(usize), steps, fuse| {
            WORLD.set(World {
                random: seed.wrapping_mul(0x9e37_79b9_7f4a_7c15),
                fuse,
                ..World::default()
            });
            // The arguments are made outside the body, and that may panic too.
            let finished = panic::catch_unwind(AssertUnwindSafe(|| driver(steps))).is_ok();
            (WORLD.take(), finished)
        };
        let both = |steps, fuse| {
            let (actual, expected) = (run(&coro, steps, fuse), run(&plain, steps, fuse));
            assert_eq!(
                (&actual.0.log, actual.1),
                (&expected.0.log, expected.1),
                "seed {seed}, dropped after {steps} steps, panic at effect {fuse:?}"
            );
            expected.0
        };
        let whole = both(STEPS_MAX, None);
        for steps in 0..=whole.yields {
            both(steps, None);
        }
        for fuse in 1..=whole.effects.min(60) {
            both(STEPS_MAX, Some(fuse));
        }
    }
}
