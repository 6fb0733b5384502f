//! What a server's workers and its handle tell each other.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};

#[derive(Default)]
pub(crate) struct Control(Mutex<State>);

#[derive(Default)]
struct State {
    order: Order,
    /// Whether another process has taken the listeners over.
    has_heir: bool,
    /// How many workers have reached each milestone.
    arrivals: [usize; 4],
    waiting: Vec<Waker>,
}

/// What the server has been told to do. It only ever moves on.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Order {
    #[default]
    Serve,
    Drain,
    Stop,
}

/// Where workers wait for each other, because each may need the others' state until then.
#[derive(Clone, Copy)]
pub(super) enum Milestone {
    Constructed,
    StoppedAccepting,
    Quiescent,
    HooksRun,
}

impl Control {
    /// Whether a balancer should send clients here. Workers accept only once all of them can.
    ///
    /// A restart leaves it so, since the heir serves the same addresses.
    pub(crate) fn is_ready(&self) -> bool {
        let state = self.lock();
        state.order == Order::Serve || state.has_heir
    }

    pub(crate) fn has_heir(&self) -> bool {
        self.lock().has_heir
    }

    pub(super) fn give(&self, order: Order) {
        self.update(|state| state.order = state.order.max(order));
    }

    /// Orders the drain that follows a restart; false if the server is ending already.
    pub(super) fn hand_over(&self) -> bool {
        self.update(|state| {
            if state.order == Order::Serve {
                (state.order, state.has_heir) = (Order::Drain, true);
            }
        });
        self.has_heir()
    }

    pub(super) async fn until(&self, order: Order) {
        self.wait(|state| state.order >= order).await;
    }

    /// Notes that this worker has reached `milestone`, and waits until all `workers` have.
    pub(super) async fn meet(&self, milestone: Milestone, workers: usize) {
        self.update(|state| state.arrivals[milestone as usize] += 1);
        self.wait(|state| state.arrivals[milestone as usize] == workers).await;
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.lock();
        change(&mut state);
        let waiting = std::mem::take(&mut state.waiting);
        drop(state);
        waiting.into_iter().for_each(Waker::wake);
    }

    fn wait(&self, reached: impl Fn(&State) -> bool) -> impl Future<Output = ()> {
        std::future::poll_fn(move |cx| {
            let mut state = self.lock();
            if reached(&state) {
                return Poll::Ready(());
            }
            if !state.waiting.iter().any(|waker| waker.will_wake(cx.waker())) {
                state.waiting.push(cx.waker().clone());
            }
            Poll::Pending
        })
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
