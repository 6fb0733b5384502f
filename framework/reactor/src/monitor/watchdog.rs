//! The thread that notices a task that keeps its core.
//!
//! It looks at each core's pulse a few times in each threshold, so no core reads a clock for it,
//! and one that never comes back is noticed too. While the cores sleep, so does it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use super::pulse::Sighting;
use super::{Label, Pulse, Pulses};
use crate::log_limited;

const LOOKS_PER_THRESHOLD: u32 = 4;
const INTERVAL_MIN: Duration = Duration::from_millis(1);
const INTERVAL_MAX: Duration = Duration::from_secs(1);
/// Waking the watchdog costs a core a system call, so it stays up through short lulls.
const LULL_MAX: Duration = Duration::from_secs(1);
/// A stall is reported when it ends. One that goes on is reported now, and each time it doubles.
const FIRST_REMINDER: Duration = Duration::from_secs(1);

/// Watches a team's cores until it is dropped.
#[derive(Debug)]
pub struct Watchdog {
    dismissed: Arc<AtomicBool>,
    thread: Option<thread::JoinHandle<()>>,
}

impl Watchdog {
    /// Starts a thread that logs each task that holds its core for longer than `threshold`.
    pub fn start(pulses: Pulses, threshold: Duration) -> io::Result<Self> {
        let dismissed = Arc::<AtomicBool>::default();
        let thread = thread::Builder::new().name("anser-watchdog".into()).spawn({
            let dismissed = dismissed.clone();
            move || {
                pulses.iter().for_each(|pulse| pulse.set_watchdog(Some(thread::current())));
                watch(&pulses, threshold, &dismissed);
                pulses.iter().for_each(|pulse| pulse.set_watchdog(None));
            }
        })?;
        Ok(Self { dismissed, thread: Some(thread) })
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.dismissed.store(true, Ordering::Release);
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            // Only a subscriber can have panicked, which the hook has reported.
            let _ = thread.join();
        }
    }
}

fn watch(pulses: &Pulses, threshold: Duration, dismissed: &AtomicBool) {
    let interval = (threshold / LOOKS_PER_THRESHOLD).clamp(INTERVAL_MIN, INTERVAL_MAX);
    let mut watches: Vec<_> = pulses.iter().map(|_| Watch::new(threshold)).collect();
    let (mut last_look, mut lull) = (Instant::now(), Duration::ZERO);
    loop {
        let is_last = dismissed.load(Ordering::Acquire);
        let now = Instant::now();
        // If this thread was held up too, as by SIGSTOP, no handler is to blame for that time.
        let elapsed = (now - std::mem::replace(&mut last_look, now)).min(interval * 2);
        lull += elapsed;
        for (worker, (pulse, watch)) in pulses.iter().zip(&mut watches).enumerate() {
            let sighting = pulse.sight();
            if sighting.running || sighting.beats != watch.beats {
                lull = Duration::ZERO;
            }
            let finding = watch.look(sighting, elapsed);
            pulse.held.store(watch.stall().as_nanos() as u64, Ordering::Relaxed);
            finding.inspect(|finding| finding.report(worker, pulse));
        }
        if is_last {
            return;
        }
        if lull >= LULL_MAX && pulses.iter().all(Pulse::stop_watching) {
            thread::park();
        } else {
            thread::park_timeout(interval);
        }
    }
}

/// What is known of the task that one core was last seen in.
struct Watch {
    threshold: Duration,
    beats: u64,
    /// `None` if it was seen in no task.
    held: Option<Duration>,
    label: Option<Label>,
    reminder_due: Duration,
}

struct Finding {
    held: Duration,
    label: Option<Label>,
    is_over: bool,
}

impl Watch {
    fn new(threshold: Duration) -> Self {
        Self { threshold, beats: 0, held: None, label: None, reminder_due: FIRST_REMINDER }
    }

    /// Takes in a sighting that came `elapsed` after the one before.
    fn look(&mut self, sighting: Sighting, elapsed: Duration) -> Option<Finding> {
        let Sighting { running, beats, label } = sighting;
        let Some(held) = self.held.filter(|_| running && beats == self.beats) else {
            let ended = Finding { held: self.stall(), label: self.label, is_over: true };
            let held = running.then_some(Duration::ZERO);
            *self = Self { beats, held, label, ..Self::new(self.threshold) };
            return (!ended.held.is_zero()).then_some(ended);
        };
        (self.held, self.label) = (Some(held + elapsed), label.or(self.label));
        let held = self.stall();
        (held >= self.reminder_due).then(|| {
            self.reminder_due = held * 2;
            Finding { held, label: self.label, is_over: false }
        })
    }

    /// How long the stall under way has lasted, or zero if there is none.
    fn stall(&self) -> Duration {
        self.held.filter(|held| *held >= self.threshold).unwrap_or_default()
    }
}

impl Finding {
    fn report(&self, worker: usize, pulse: &Pulse) {
        let handler = self.label.map_or("a waker or a destructor".into(), |it| it.to_string());
        let held_ms = self.held.as_millis() as u64;
        if self.is_over {
            pulse.stalls.fetch_add(1, Ordering::Relaxed);
            log_limited!(warn, worker, handler, held_ms, "a handler held its core");
        } else {
            log_limited!(error, worker, handler, held_ms, "a handler is still holding its core");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The findings for sightings that are 25 ms apart, each a beat or a core outside any task.
    fn findings(beats: impl IntoIterator<Item = Option<u64>>) -> Vec<(u128, bool)> {
        let mut watch = Watch::new(Duration::from_millis(100));
        let look = |beats: Option<u64>| {
            let sighting =
                Sighting { running: beats.is_some(), beats: beats.unwrap_or(0), label: None };
            watch.look(sighting, Duration::from_millis(25))
        };
        beats.into_iter().filter_map(look).map(|it| (it.held.as_millis(), it.is_over)).collect()
    }

    #[test]
    fn busy_or_sleeping_core_is_not_reported() {
        assert_eq!(findings((0..1000).map(|look| Some(look / 4))), []);
        assert_eq!(findings([None; 1000]), []);
    }

    #[test]
    fn short_stall_is_reported_once_when_it_ends() {
        let looks = [[Some(1); 9].as_slice(), &[Some(2); 5], &[None; 9]].concat();
        assert_eq!(findings(looks), [(200, true), (100, true)]);
    }

    #[test]
    fn endless_stall_is_reported_each_time_it_doubles() {
        assert_eq!(findings([Some(1); 300]), [(1000, false), (2000, false), (4000, false)]);
    }
}
