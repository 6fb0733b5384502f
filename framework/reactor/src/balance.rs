//! Handing connections over from a core that stays overloaded to one that has room.
//!
//! ```text
//!           overloaded twice in a row,           some connections would
//!           and a teammate has room              narrow the gap
//! Watching ───────────────────────────▶ Surveying ──────────────────────▶ Shedding
//!    ▲───────────────────────────────────────┴────────────────────────────────┘
//! ```
//!
//! Each step takes a period. A core that is only watching publishes its load once in each, and
//! keeps nothing about its connections. `socket/migration.rs` does the moving.

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::core::{Core, with_core};
use crate::link::Link;
use crate::time::Instant;

const PERIOD: Duration = Duration::from_millis(50);
/// The share of its time from which a core is overloaded.
const OVERLOAD: f32 = 0.7;
/// A teammate has room if its share is lower by this much.
const GAP_MIN: f32 = 0.3;
/// For how many periods in a row both must hold before a survey.
const PATIENCE: i8 = 2;
/// How many more periods pass after a survey that found nothing to move.
const RESPITE: i8 = 20;
/// Bounds the work that one decision makes for both cores.
const MOVES_MAX: usize = 2048;

/// Has this core share its load with the rest of its team, all of whom must call this.
pub fn enable_rebalancing() {
    with_core(|core| {
        if core.seat.worker().count > 1 {
            core.balancer.since = (core.now, core.load.busy(&*core.host));
            core.balancer.due = core.now + PERIOD;
        }
    });
}

pub(crate) struct Balancer {
    /// When this period ends. It wakes no core: one that sleeps through it has room.
    pub(crate) due: Instant,
    /// When it began, and the core's busy time then.
    since: (Instant, Duration),
    stage: Stage,
}

enum Stage {
    Watching { strikes: i8 },
    Surveying(Survey),
    Shedding { worker: u16, sockets: FxHashSet<u32> },
}

impl Default for Balancer {
    fn default() -> Self {
        let stage = Stage::Watching { strikes: 0 };
        Self { due: Instant::NEVER, since: (Instant::ZERO, Duration::ZERO), stage }
    }
}

impl Balancer {
    /// Whether it wants to hear of each resume and each rest.
    #[inline]
    pub(crate) fn is_active(&self) -> bool {
        !matches!(self.stage, Stage::Watching { .. })
    }

    /// Notes that the socket in `slot` could move now, and names a worker if it should.
    #[cold]
    pub(crate) fn note_rest(&mut self, slot: u32) -> Option<u16> {
        match &mut self.stage {
            Stage::Watching { .. } => None,
            Stage::Surveying(survey) => {
                survey.costs.entry(slot).or_default().movable = true;
                None
            }
            Stage::Shedding { worker, sockets } => sockets.remove(&slot).then_some(*worker),
        }
    }
}

/// What a core tells its team.
#[derive(Clone, Copy)]
pub(crate) struct Report {
    share: f32,
    made: Instant,
    /// Until then its share does not show the connections that a teammate is sending.
    spoken_for: Instant,
}

impl Report {
    pub(crate) const NONE: Self =
        Self { share: 0.0, made: Instant::ZERO, spoken_for: Instant::ZERO };

    /// A core that has not reported lately is asleep, or stuck in a long turn.
    fn share(&self, now: Instant, asleep: bool) -> f32 {
        match now - self.made < PERIOD * 2 {
            _ if now < self.spoken_for => 1.0,
            true => self.share,
            false if asleep => 0.0,
            false => 1.0,
        }
    }
}

/// What each connection costs in one period.
#[derive(Default)]
struct Survey {
    costs: FxHashMap<u32, Cost>,
    /// That of all tasks, with or without a connection.
    total: Cost,
    /// The socket of the running task, and when that was resumed.
    running: Option<(Link, Instant)>,
}

#[derive(Clone, Copy, Default)]
struct Cost {
    running: Duration,
    resumes: u32,
    movable: bool,
}

impl Survey {
    fn end_resume(&mut self, now: Instant) {
        let Some((socket, began)) = self.running.take() else { return };
        let own = socket.get().map(|slot| self.costs.entry(slot).or_default());
        for cost in own.into_iter().chain([&mut self.total]) {
            cost.running += now - began;
            cost.resumes += 1;
        }
    }

    /// Each movable connection's part of the `busy` time. The kernel's work goes by resumes.
    fn parts(&self, busy: Duration) -> impl Iterator<Item = (u32, f32)> {
        let per_resume = busy.saturating_sub(self.total.running) / self.total.resumes.max(1);
        let whole = busy.max(self.total.running);
        self.costs.iter().filter(|(_, cost)| cost.movable).map(move |(&slot, cost)| {
            (slot, (cost.running + per_resume * cost.resumes).div_duration_f32(whole))
        })
    }
}

/// The connections that close most of the `gap` between two cores, given each one's share.
///
/// One that would only turn the gap around stays, so nothing goes back and forth.
fn choose(mut shares: Vec<(u32, f32)>, mut gap: f32) -> FxHashSet<u32> {
    shares.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
    let narrows = |&(_, share): &(u32, f32)| {
        let narrows = share <= gap * 2.0 / 3.0;
        gap -= if narrows { 2.0 * share } else { 0.0 };
        narrows
    };
    shares.into_iter().filter(narrows).take(MOVES_MAX).map(|(slot, _)| slot).collect()
}

impl Core {
    /// Charges the time until the next call to the task that is resumed next, if any.
    #[cold]
    pub(crate) fn survey(&mut self, next: Option<u32>) {
        if let Stage::Surveying(survey) = &mut self.balancer.stage {
            let now = self.host.now();
            survey.end_resume(now);
            let task = next.and_then(|task| self.scheduler.tasks.get_mut(task));
            survey.running = task.map(|task| (task.socket, now));
        }
    }

    /// Ends a period: reports, and takes the next step.
    #[cold]
    pub(crate) fn rebalance(&mut self) {
        self.survey(None);
        let (now, busy_total) = (self.now, self.load.busy(&*self.host));
        let (began, busy_before) = std::mem::replace(&mut self.balancer.since, (now, busy_total));
        let busy = busy_total - busy_before;
        let share = busy.div_duration_f32(now - began).min(1.0);
        self.seat.mailbox().with_report(|report, _| (report.share, report.made) = (share, now));
        self.balancer.due = now + PERIOD;

        let relief = if share >= OVERLOAD { self.find_relief(share) } else { None };
        self.balancer.stage = match (&self.balancer.stage, relief) {
            (&Stage::Watching { strikes }, Some(_)) if strikes + 1 == PATIENCE => {
                Stage::Surveying(Survey::default())
            }
            (&Stage::Watching { strikes }, Some(_)) => Stage::Watching { strikes: strikes + 1 },
            (Stage::Surveying(survey), Some((worker, gap))) => {
                let shares = survey.parts(busy).map(|(slot, part)| (slot, part * share));
                self.shed(worker, choose(shares.collect(), gap))
            }
            _ => Stage::Watching { strikes: 0 },
        };
    }

    /// The least loaded teammate and its distance from `share`, if it has room.
    fn find_relief(&self, share: f32) -> Option<(u16, f32)> {
        let gaps = (0..self.seat.worker().count).filter_map(|worker| {
            let mailbox = self.seat.teammate(worker)?;
            let theirs = mailbox.with_report(|report, asleep| report.share(self.now, asleep));
            Some((worker as u16, share - theirs))
        });
        gaps.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|&(_, gap)| gap >= GAP_MIN)
    }

    fn shed(&self, worker: u16, sockets: FxHashSet<u32>) -> Stage {
        if sockets.is_empty() {
            return Stage::Watching { strikes: -RESPITE };
        }
        // Or all overloaded cores would bury the same one.
        let mailbox = self.seat.teammate(worker.into()).expect("it has reported");
        mailbox.with_report(|report, _| report.spoken_for = self.now + PERIOD * 3);
        Stage::Shedding { worker, sockets }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moved(shares: &[f32], gap: f32) -> Vec<f32> {
        let chosen = choose((0..).zip(shares.iter().copied()).collect(), gap);
        (0..).zip(shares).filter(|(slot, _)| chosen.contains(slot)).map(|(_, &it)| it).collect()
    }

    #[test]
    fn equal_connections_are_halved() {
        assert_eq!(moved(&[1.0 / 16.0; 16], 1.0).len(), 8);
        assert_eq!(moved(&[0.49, 0.51], 1.0), [0.51]);
    }

    #[test]
    fn connection_that_fills_a_core_stays_and_its_neighbours_leave() {
        assert_eq!(moved(&[1.0], 1.0), []);
        assert_eq!(moved(&[0.05, 0.9, 0.05], 1.0), [0.05, 0.05]);
    }

    #[test]
    fn no_choice_is_undone_by_the_other_core() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let weights: Vec<_> = (0..rng.usize(1..12)).map(|_| rng.f32().powi(3)).collect();
            let (share, total) = (OVERLOAD + rng.f32() * 0.3, weights.iter().sum::<f32>());
            let shares: Vec<_> = weights.iter().map(|weight| weight / total * share).collect();
            let gap = GAP_MIN + rng.f32() * (share - GAP_MIN);
            let shed: f32 = moved(&shares, gap).iter().sum();
            let (ours, theirs) = (share - shed, share - gap + shed);
            assert!(theirs < OVERLOAD || theirs - ours < GAP_MIN, "{shares:?} over a gap of {gap}");
        }
    }
}
