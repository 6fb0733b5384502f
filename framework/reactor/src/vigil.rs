//! Whether a core that has just had mail should look out for more before it sleeps.
//!
//! Threads that call each other answer within a microsecond, while falling asleep and being woken
//! costs each several. So a core may stay awake for a moment, but only as long as that has been
//! saving more time than it took.

use std::time::Duration;

/// Long enough for a thread that was asleep to wake and answer.
pub(crate) const VIGIL_MAX: Duration = Duration::from_micros(25);
/// What a sleep and its wake-up cost, at the least.
const SLEEP_NANOS: i32 = 4_000;
/// Earned by each sleep in a vigil's stead, so that one is tried again now and then. It is all
/// that vigils can waste.
const ALLOWANCE_NANOS: i32 = 200;
const CREDIT_NANOS_MAX: i32 = 100_000;

pub(crate) struct Vigil {
    had_mail: bool,
    /// The nanoseconds that vigils have saved lately.
    credit: i32,
}

impl Vigil {
    pub(crate) fn new() -> Self {
        Self { had_mail: false, credit: CREDIT_NANOS_MAX }
    }

    #[inline]
    pub(crate) fn note_mail(&mut self, has_mail: bool) {
        self.had_mail |= has_mail;
    }

    /// Whether to keep one, now that the core has nothing to do.
    #[inline]
    pub(crate) fn begin(&mut self) -> bool {
        if !std::mem::take(&mut self.had_mail) {
            return false;
        }
        self.credit += if self.credit < 0 { ALLOWANCE_NANOS } else { 0 };
        self.credit >= 0
    }

    pub(crate) fn end(&mut self, length: Duration, work_came: bool) {
        let saved = if work_came { SLEEP_NANOS } else { 0 };
        let spent = length.min(VIGIL_MAX).as_nanos() as i32;
        self.credit = CREDIT_NANOS_MAX.min(self.credit + saved - spent);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 10,000 chances are taken, if work comes after `delay` each time.
    fn vigils(vigil: &mut Vigil, delay: Duration) -> usize {
        let mut take_chance = || {
            vigil.note_mail(true);
            vigil.begin().then(|| vigil.end(delay, delay < VIGIL_MAX))
        };
        (0..10_000).filter_map(|_| take_chance()).count()
    }

    #[test]
    fn vigils_stop_while_they_do_not_pay_and_resume_when_they_do() {
        let vigil = &mut Vigil::new();
        assert!(!vigil.begin(), "there was no mail");
        assert_eq!(vigils(vigil, Duration::from_micros(1)), 10_000);
        assert!(vigils(vigil, Duration::from_secs(1)) < 100);
        assert!(vigils(vigil, Duration::from_micros(20)) < 150);
        assert!(vigils(vigil, Duration::from_micros(1)) > 9_850);
    }
}
