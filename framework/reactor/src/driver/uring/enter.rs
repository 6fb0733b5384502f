//! The one system call of a turn, and what ends its sleep.

use std::io;
use std::ops::RangeInclusive;
use std::time::Duration;

use io_uring::types::{SubmitArgs, Timespec};
use io_uring::{EnterFlags, opcode};

use super::{Token, Uring, batching};
use crate::time::Instant;

/// A sleep that may last so long is ended by an alarm. A busy loop sleeps towards the same far
/// time again and again, and the call's own timeout would start and stop a timer for each.
const ALARM_RANGE: RangeInclusive<Duration> = Duration::from_millis(10)..=Duration::from_secs(1);
/// The kernel adds a timeout to its clock without a check for overflow.
const TIMEOUT_MAX: Duration = Duration::from_secs(86_400);

impl Uring {
    /// Sets the alarm for `until`, if it is free and that pays.
    #[inline]
    pub(super) fn offer_alarm(&mut self, now: Instant, until: Instant) {
        if self.alarm == Instant::NEVER && ALARM_RANGE.contains(&(until - now)) {
            self.alarm = until;
            // Relative, since older kernels read an absolute time without its time namespace.
            *self.memory.alarm_time = Timespec::from(until - now);
            let entry = opcode::Timeout::new(&raw const *self.memory.alarm_time).build();
            // SAFETY: The time lies in `memory`, and changes only once this has completed.
            unsafe { self.submit(entry, Token::new(Token::ALARM, 0, 0)) };
        }
    }

    /// Submits the queue and runs deferred completions; sleeps for some if `until` is ahead.
    pub(super) fn enter(&mut self, now: Instant, until: Instant) -> io::Result<()> {
        let queued = self.ring.submission().len() as u32;
        let (submitter, flags) = (self.ring.submitter(), self.enter_flags);
        let batch = self.batching.as_mut().map_or(1, |batching| batching.size(now));
        let entered = if until <= now || (until >= self.alarm && batch == 1) {
            let wanted = u32::from(until > now);
            // SAFETY: No argument is passed, and `push` vouched for the queued entries.
            unsafe { submitter.enter::<libc::sigset_t>(queued, wanted, flags.bits(), None) }
        } else {
            let timeout = TIMEOUT_MAX.min(until - now);
            let window = if batch > 1 { batching::WINDOW.min(timeout) } else { Duration::ZERO };
            let (timeout, flags) = (Timespec::from(timeout), flags | EnterFlags::EXT_ARG);
            let args =
                SubmitArgs::new().timespec(&timeout).min_wait_usec(window.as_micros() as u32);
            // SAFETY: `SubmitArgs` is the extended argument, and `push` vouched for the entries.
            unsafe { submitter.enter(queued, batch, flags.bits(), Some(&args)) }
        };
        match entered.as_ref().map_err(io::Error::raw_os_error) {
            // What was not submitted stays queued for the next call.
            Err(Some(libc::EINTR | libc::ETIME | libc::EAGAIN | libc::EBUSY)) => Ok(()),
            _ => entered.map(drop),
        }
    }
}
