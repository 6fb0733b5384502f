//! The loop's clock, which is virtual under the simulator.

use std::ops::{Add, AddAssign, Sub};
use std::time::{Duration, SystemTime};

use crate::Wait;
use crate::core::try_with_core;
use crate::driver::Kernel;
use crate::wait::operation;

/// A reading of the monotonic clock, valid on every core. Its arithmetic saturates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Instant {
    nanos: u64,
}

impl Instant {
    pub(crate) const ZERO: Self = Self { nanos: 0 };
    /// Later than any other moment, whatever is added to either.
    pub const NEVER: Self = Self { nanos: u64::MAX };

    /// The time since this instant.
    pub fn elapsed(self) -> Duration {
        now() - self
    }

    #[inline]
    pub(crate) fn from_nanos(nanos: u64) -> Self {
        Self { nanos }
    }

    #[inline]
    pub(crate) fn nanos(self) -> u64 {
        self.nanos
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        let nanos = u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX);
        Self { nanos: self.nanos.saturating_add(nanos) }
    }
}

impl AddAssign<Duration> for Instant {
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

impl Sub for Instant {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.nanos.saturating_sub(earlier.nanos))
    }
}

/// Reads the monotonic clock.
#[inline]
pub fn now() -> Instant {
    try_with_core(|core| core.host.now()).unwrap_or_else(Kernel::clock)
}

/// The time at which this turn of the loop began: free to read, and behind [`now`] by
/// as long as the turn's handlers have run.
#[inline]
pub fn recent() -> Instant {
    try_with_core(|core| core.now).unwrap_or_else(Kernel::clock)
}

/// Reads the calendar clock, as the time since the Unix epoch.
pub fn unix_time() -> Duration {
    let time = try_with_core(|core| core.host.system_time());
    time.unwrap_or_else(SystemTime::now).duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}

/// Waits for `duration`, rounded up to the loop's next millisecond.
#[inline]
pub fn sleep(duration: Duration) -> Sleep {
    sleep_until(now() + duration)
}

/// Waits until `time`, rounded up to the loop's next millisecond.
#[inline]
pub fn sleep_until(time: Instant) -> Sleep {
    Sleep(time)
}

/// The operation behind [`sleep`]. It fails only if its task is cancelled.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[must_use = "an operation does nothing until it is awaited"]
pub struct Sleep(Instant);

operation!(Sleep => (), |sleep| Wait::Sleep { until: sleep.0 }, |_| ());
