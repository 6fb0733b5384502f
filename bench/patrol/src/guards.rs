//! One guard, written three ways. It walks out, rests and walks back, for ever.
//!
//! Each tick it reports where it stands.

use std::cell::Cell;
use std::future::poll_fn;
use std::hint::black_box;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use anser_coro::{Coroutine, Step, coro};

pub const GUARDS: usize = 10_000;

#[derive(Clone, Copy)]
struct Route {
    home: i32,
    post: i32,
    rest: u32,
}

/// Routes differ, so that the guards are in different states on any tick.
fn routes() -> impl Iterator<Item = Route> {
    (0..GUARDS as i32).map(|index| {
        black_box(Route { home: index % 7, post: 12 + index % 13, rest: 2 + index as u32 % 5 })
    })
}

/// What a run found.
#[derive(Debug, PartialEq)]
pub struct Outcome {
    /// A digest of every position reported, in order.
    pub digest: u64,
    pub frame_size: usize,
}

#[inline(never)]
fn run<G>(guards: &mut [G], ticks: u32, mut resume: impl FnMut(&mut G) -> i32) -> u64 {
    let mut digest = 0_u64;
    for _ in 0..ticks {
        for guard in &mut *guards {
            digest = digest.rotate_left(1) ^ resume(guard) as u64;
        }
    }
    digest
}

fn run_coroutines<C>(make: impl Fn(Route) -> C, ticks: u32) -> Outcome
where
    C: Coroutine<Yield = i32, Resume = ()>,
{
    let mut guards: Vec<_> = routes().map(make).collect();
    let digest = run(&mut guards, ticks, |guard| match guard.resume(&mut (), ()) {
        Step::Yield(position) => position,
        Step::Done(_) => unreachable!("a patrol never ends"),
    });
    let frame_size = size_of::<C>();
    Outcome { digest, frame_size }
}

pub mod by_macro {
    use super::{Outcome, Route, coro, run_coroutines};

    #[coro(yield = i32)]
    async fn walk(mut at: i32, to: i32) {
        while at != to {
            at += (to - at).signum();
            yield_!(at);
        }
    }

    #[coro(yield = i32)]
    async fn rest(at: i32, mut ticks: u32) {
        while ticks > 0 {
            ticks -= 1;
            yield_!(at);
        }
    }

    #[coro(yield = i32)]
    async fn patrol(route: Route) {
        loop {
            walk(route.home, route.post).await;
            rest(route.post, route.rest).await;
            walk(route.post, route.home).await;
        }
    }

    pub fn run(ticks: u32) -> Outcome {
        run_coroutines(patrol, ticks)
    }
}

pub mod by_hand {
    use super::{Coroutine, Outcome, Route, Step, run_coroutines};

    struct Walk {
        at: i32,
        to: i32,
    }

    impl Walk {
        fn step(&mut self) -> Option<i32> {
            (self.at != self.to).then(|| {
                self.at += (self.to - self.at).signum();
                self.at
            })
        }
    }

    struct Rest {
        at: i32,
        ticks: u32,
    }

    impl Rest {
        fn step(&mut self) -> Option<i32> {
            self.ticks = self.ticks.checked_sub(1)?;
            Some(self.at)
        }
    }

    enum Phase {
        Out(Walk),
        Resting(Rest),
        Back(Walk),
    }

    struct Patrol {
        route: Route,
        phase: Phase,
    }

    impl Coroutine for Patrol {
        type Yield = i32;
        type Resume = ();
        type Output = ();

        fn start(&mut self, cx: &mut ()) -> Step<i32, ()> {
            self.resume(cx, ())
        }

        #[inline]
        fn resume(&mut self, (): &mut (), (): ()) -> Step<i32, ()> {
            loop {
                let Route { home, post, rest } = self.route;
                self.phase = match &mut self.phase {
                    Phase::Out(walk) => match walk.step() {
                        Some(at) => return Step::Yield(at),
                        None => Phase::Resting(Rest { at: post, ticks: rest }),
                    },
                    Phase::Resting(rest) => match rest.step() {
                        Some(at) => return Step::Yield(at),
                        None => Phase::Back(Walk { at: post, to: home }),
                    },
                    Phase::Back(walk) => match walk.step() {
                        Some(at) => return Step::Yield(at),
                        None => Phase::Out(Walk { at: home, to: post }),
                    },
                };
            }
        }
    }

    pub fn run(ticks: u32) -> Outcome {
        let patrol = |route: Route| Patrol {
            route,
            phase: Phase::Out(Walk { at: route.home, to: route.post }),
        };
        run_coroutines(patrol, ticks)
    }
}

pub mod by_async {
    use super::{Cell, Context, Outcome, Pin, Poll, Route, Waker, poll_fn, routes};

    // A future cannot yield a value, so it leaves it here.
    thread_local!(static REPORTED: Cell<i32> = const { Cell::new(0) });

    fn report(at: i32) -> impl Future<Output = ()> {
        REPORTED.set(at);
        let mut resumed = false;
        poll_fn(move |_| match std::mem::replace(&mut resumed, true) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        })
    }

    async fn walk(mut at: i32, to: i32) {
        while at != to {
            at += (to - at).signum();
            report(at).await;
        }
    }

    async fn rest(at: i32, mut ticks: u32) {
        while ticks > 0 {
            ticks -= 1;
            report(at).await;
        }
    }

    async fn patrol(route: Route) {
        loop {
            walk(route.home, route.post).await;
            rest(route.post, route.rest).await;
            walk(route.post, route.home).await;
        }
    }

    pub fn run(ticks: u32) -> Outcome {
        let mut guards: Vec<_> = routes().map(|route| Box::pin(patrol(route))).collect();
        let mut cx = Context::from_waker(Waker::noop());
        let digest = super::run(&mut guards, ticks, |guard| {
            let _ = Pin::as_mut(guard).poll(&mut cx);
            REPORTED.get()
        });
        let frame_size = size_of_val(&*guards[0]);
        Outcome { digest, frame_size }
    }
}

#[cfg(test)]
mod tests {
    use super::{by_async, by_hand, by_macro};

    #[test]
    fn all_three_walk_alike_and_the_frame_is_nearly_as_small() {
        let (hand, coro, plain) = (by_hand::run(60), by_macro::run(60), by_async::run(60));
        assert_eq!((coro.digest, plain.digest), (hand.digest, hand.digest));
        assert!(coro.frame_size <= hand.frame_size + 8);
    }
}
