//! How busy a core is.

use std::time::Duration;

use crate::driver::Host;

/// Adds up the time in which a core had work, by the greater of two accounts that each miss some.
///
/// The time outside the driver's wait misses the kernel's sending and receiving, which happen
/// inside it. The thread's time misses a handler that blocks.
#[derive(Default)]
pub(crate) struct Load {
    busy: Duration,
    /// Nanoseconds outside the driver's wait, since the last reading.
    pub(crate) awake: u64,
    /// The thread's time at the last reading.
    thread_time: Duration,
}

impl Load {
    pub(crate) fn new(host: &dyn Host) -> Self {
        Self { thread_time: host.thread_time(), ..Self::default() }
    }

    /// All the time in which the core has had work. It takes a few system calls.
    pub(crate) fn busy(&mut self, host: &dyn Host) -> Duration {
        let before = self.thread_time;
        self.thread_time = host.thread_time().max(before);
        let awake = Duration::from_nanos(std::mem::take(&mut self.awake));
        self.busy += awake.max(self.thread_time - before);
        self.busy
    }
}
