//! Logging what a peer can cause, without letting the peer fill a disk.

use std::any::Any;
use std::backtrace::{Backtrace, BacktraceStatus};
use std::panic::Location;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use tracing::field;

use super::Label;
use crate::core::try_with_core;

const BURST: u32 = 10;
const REFILL_TIME: Duration = Duration::from_secs(10);

/// Like the event macros of [`tracing`], for events that a peer can cause at will.
///
/// Each place that uses it logs ten events at once, and after that one in ten seconds, in the
/// whole process. The field `suppressed` counts those left out since the one before.
///
/// ```
/// # use anser_reactor::log_limited;
/// # let error = "too long";
/// log_limited!(warn, %error, "a client sent a bad command");
/// ```
#[macro_export]
macro_rules! log_limited {
    ($level:ident, $($event:tt)+) => {{
        static LIMITER: $crate::monitor::LogLimiter = $crate::monitor::LogLimiter::new();
        if let ::std::option::Option::Some(suppressed) = LIMITER.admit() {
            $crate::tracing::$level!(suppressed = (suppressed > 0).then_some(suppressed), $($event)+);
        }
    }};
}

/// The state behind one [`log_limited`].
#[derive(Debug, Default)]
pub struct LogLimiter(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    /// When a whole burst is allowed again.
    refilled: Option<Instant>,
    suppressed: u64,
}

impl LogLimiter {
    /// A limiter with a whole burst to spend.
    pub const fn new() -> Self {
        Self(Mutex::new(State { refilled: None, suppressed: 0 }))
    }

    /// If an event may be logged, the count of those before it that might not.
    pub fn admit(&self) -> Option<u64> {
        // Not the loop's clock: the core may be borrowed, and a disk fills in real time.
        self.0.lock().unwrap_or_else(PoisonError::into_inner).admit(Instant::now())
    }
}

impl State {
    fn admit(&mut self, now: Instant) -> Option<u64> {
        let refilled = self.refilled.map_or(now, |refilled| refilled.max(now)) + REFILL_TIME;
        if refilled - now > REFILL_TIME * BURST {
            self.suppressed += 1;
            return None;
        }
        self.refilled = Some(refilled);
        Some(std::mem::take(&mut self.suppressed))
    }
}

static HOOKED: AtomicBool = AtomicBool::new(false);

/// Replaces the process's panic hook with one that logs, [within limits](log_limited).
///
/// The standard hook prints every panic, however many a client provokes.
pub fn log_all_panics() {
    HOOKED.store(true, Ordering::Relaxed);
    std::panic::set_hook(Box::new(|panic| log_panic(panic.payload(), panic.location())));
}

/// Counts a handler's panic that has been caught, and logs it unless the hook has.
#[cold]
pub fn report_panic(payload: &(dyn Any + Send)) {
    try_with_core(|core| core.tally.panics += 1);
    if !HOOKED.load(Ordering::Relaxed) {
        log_panic(payload, None);
    }
}

fn log_panic(payload: &(dyn Any + Send), place: Option<&Location<'_>>) {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
    // Only in the hook, which has the place, is the panic's stack still there.
    let backtrace = || {
        let backtrace = place.map(|_| Backtrace::capture());
        backtrace.filter(|backtrace| backtrace.status() == BacktraceStatus::Captured)
    };
    log_limited!(
        error,
        panic = text.unwrap_or("no message"),
        at = place.map(field::display),
        handler = Label::current().map(|label| label.to_string()),
        backtrace = backtrace().map(field::display),
        "a panic"
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flood_gets_a_burst_then_a_trickle_that_accounts_for_the_rest() {
        let (mut state, start) = (State::default(), Instant::now());
        let mut flood = |seconds| -> Vec<u64> {
            (0..100).filter_map(|_| state.admit(start + Duration::from_secs(seconds))).collect()
        };
        assert_eq!(flood(0), [0; 10]);
        assert_eq!(flood(9), [0; 0]);
        assert_eq!(flood(10), [190]);
        assert_eq!(flood(10_000), [99, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
    }
}
