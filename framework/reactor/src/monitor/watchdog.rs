//! The thread that notices a task that keeps its core.
//!
//! Each core has an alarm, which it puts back now and then as it begins a turn. So the watchdog
//! sleeps while a core turns, and but for one look also while it idles. Once an alarm rings, it
//! samples that core's pulse for as long as it finds it in a task.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};
use std::{io, thread};

use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

use super::pulse::Sighting;
use super::{Label, Pulse, Pulses};
use crate::log_limited;

const LOOKS_PER_THRESHOLD: u32 = 4;
const INTERVAL_MIN: Duration = Duration::from_millis(1);
const INTERVAL_MAX: Duration = Duration::from_secs(1);
/// A stall is reported when it ends. One that goes on is reported now, and each time it doubles.
const FIRST_REMINDER: Duration = Duration::from_secs(1);

/// Watches a team's cores until it is dropped.
#[derive(Debug)]
pub struct Watchdog {
    dismissal: Arc<OwnedFd>,
    thread: Option<thread::JoinHandle<()>>,
}

impl Watchdog {
    /// Starts a thread that logs each task that holds its core for longer than `threshold`.
    pub fn start(pulses: Pulses, threshold: Duration) -> io::Result<Self> {
        let interval = (threshold / LOOKS_PER_THRESHOLD).clamp(INTERVAL_MIN, INTERVAL_MAX);
        let alarms = pulses.iter().map(|_| Alarm::new(interval).map(Arc::new));
        let alarms = alarms.collect::<io::Result<_>>()?;
        let dismissal = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
        let rounds = Rounds { pulses, alarms, dismissal: dismissal.clone(), threshold, interval };
        let thread = thread::Builder::new().name("anser-watchdog".into()).spawn(|| rounds.run())?;
        Ok(Self { dismissal, thread: Some(thread) })
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        if rustix::io::write(&self.dismissal, &1_u64.to_ne_bytes()).is_ok() {
            // Only a subscriber can have panicked, which the hook has reported.
            self.thread.take().map(thread::JoinHandle::join);
        }
    }
}

/// A timer that wakes the watchdog, unless its core sets it again in time.
pub(super) struct Alarm {
    timer: OwnedFd,
    delay: Duration,
}

impl Alarm {
    fn new(delay: Duration) -> io::Result<Self> {
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        Ok(Self { timer: timerfd_create(TimerfdClockId::Monotonic, flags)?, delay })
    }

    /// Returns the time until it rings.
    pub(super) fn set(&self) -> Duration {
        let once = Itimerspec { it_interval: Timespec::default(), it_value: timespec(self.delay) };
        // This fails only for a bad descriptor or time.
        let _ = timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once);
        self.delay
    }

    fn silence(&self) {
        // This fails if the core has set it again, which silences it too.
        let _ = rustix::io::read(&self.timer, &mut [0; 8]);
    }
}

fn timespec(time: Duration) -> Timespec {
    time.try_into().expect("an interval is at most a second")
}

/// The work of the watchdog's thread.
struct Rounds {
    pulses: Pulses,
    alarms: Vec<Arc<Alarm>>,
    dismissal: Arc<OwnedFd>,
    threshold: Duration,
    interval: Duration,
}

impl Rounds {
    fn run(self) {
        let cores = || self.pulses.iter().zip(&self.alarms);
        cores().for_each(|(pulse, alarm)| pulse.set_alarm(Some(alarm.clone())));
        let mut watches: Vec<_> = cores().map(|_| Watch::new(self.threshold)).collect();
        // As if each had rung: a core sets its alarm once it has been looked at.
        let (mut rung, mut dismissed) = (vec![true; watches.len()], false);
        let mut last_look = Instant::now();
        loop {
            let now = Instant::now();
            // If this thread was held up too, as by SIGSTOP, no handler is to blame for that time.
            let elapsed = (now - std::mem::replace(&mut last_look, now)).min(self.interval * 2);
            for (worker, ((pulse, alarm), watch)) in cores().zip(&mut watches).enumerate() {
                if rung[worker] || watch.held.is_some() {
                    alarm.silence();
                    let finding = watch.look(pulse.sight(), elapsed);
                    pulse.held.store(watch.stall().as_nanos() as u64, Ordering::Relaxed);
                    finding.inspect(|finding| finding.report(worker, pulse));
                }
            }
            if dismissed {
                return cores().for_each(|(pulse, _)| pulse.set_alarm(None));
            }
            dismissed = self.sleep(watches.iter().any(|watch| watch.held.is_some()), &mut rung);
        }
    }

    /// Notes which alarms have rung, and returns whether the watchdog has been dismissed.
    fn sleep(&self, is_sampling: bool, rung: &mut Vec<bool>) -> bool {
        let descriptors = self.alarms.iter().map(|alarm| &alarm.timer).chain([&*self.dismissal]);
        let mut polled: Vec<_> = descriptors.map(|it| PollFd::new(it, PollFlags::IN)).collect();
        // A signal fails it, and so does a limit on descriptors that is below their count.
        if poll(&mut polled, is_sampling.then_some(&timespec(self.interval))).is_err() {
            thread::sleep(self.interval);
            rung.fill(true);
            return rustix::io::read(&*self.dismissal, &mut [0; 8]).is_ok();
        }
        rung.clear();
        rung.extend(polled.iter().map(|polled| !polled.revents().is_empty()));
        rung.pop() == Some(true)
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
