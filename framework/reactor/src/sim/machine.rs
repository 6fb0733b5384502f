//! Running several cores on one thread, a part of a turn at a time, in an order from the seed.

use std::hash::Hasher;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::time::Duration;

use anser_pool::Usage;

use super::audit::nonzero;
use super::driver::SimulatedDriver;
use super::host::SimulatedHost;
use super::panics::{self, STANCE, Stance};
use super::world::{WORLD, World, with_world};
use super::{Faults, Report, Settings};
use crate::core::{Core, with_core};
use crate::task::{self, JoinHandle};
use crate::time::Instant;
use crate::{Reactor, Seat};

/// The longest that a step takes. Time must pass, or a busy core would never see a timer fire.
const STEP_TIME_MAX: u64 = 10_000;
const AUDIT_INTERVAL: Duration = Duration::from_secs(1);

/// One run: a world and the cores in it. Errors say what went wrong with the run.
pub struct Machine {
    cores: Vec<SimulatedCore>,
    settings: Settings,
    steps: u64,
    audit_due: Instant,
    usage_before: Usage,
}

/// A core that is yet to be made.
pub(super) struct Launch {
    pub(super) seat: Seat,
    pub(super) name: String,
    pub(super) main: Pin<Box<dyn Future<Output = io::Result<()>>>>,
    /// Takes the result of `main` once the loop is gone. Without it, the core is the test's own.
    pub(super) on_end: Option<Box<dyn FnOnce(io::Result<()>)>>,
}

struct SimulatedCore {
    name: String,
    reactor: Reactor,
    ring: usize,
    main: Option<JoinHandle<io::Result<()>>>,
    on_end: Option<Box<dyn FnOnce(io::Result<()>)>>,
    next: Step,
    stalled_until: Instant,
}

/// The parts of a turn. Other cores and the network may get between any two.
#[derive(Clone, Copy)]
enum Step {
    Resume,
    Submit,
    /// The core sleeps, at most until then.
    Collect(Instant),
}

impl Machine {
    /// Makes this thread's world. There can be one at a time.
    pub fn new(seed: u64, settings: Settings) -> Self {
        panics::watch();
        let outer = WORLD.replace(Some(World::new(seed, &settings)));
        assert!(outer.is_none(), "a simulation cannot run inside another");
        let usage_before = anser_pool::usage();
        Self { cores: Vec::new(), settings, steps: 0, audit_due: Instant::ZERO, usage_before }
    }

    /// Starts a core for `main`, and runs all cores until that one has ended.
    pub fn run(
        &mut self,
        name: &str,
        main: impl Future<Output = io::Result<()>> + 'static,
    ) -> Result<(), String> {
        let seat = Seat::reserve(1).map_err(|error| error.to_string())?.remove(0);
        self.launch(Launch { seat, name: name.into(), main: Box::pin(main), on_end: None });
        self.step_while(|machine| machine.cores.iter().any(|core| core.on_end.is_none()))
    }

    /// Runs until all cores have ended and all jobs have run, and looks for leaks.
    pub fn finish(mut self) -> Result<Report, String> {
        self.step_while(|machine| {
            !machine.cores.is_empty() || with_world(|world| world.next_happening()) < Instant::NEVER
        })?;
        let (usage, before) = (anser_pool::usage(), self.usage_before);
        with_world(|world| {
            let leaks = nonzero(&[
                (world.network.descriptors.len(), "descriptors"),
                (world.files.open_count(), "open files"),
                (usage.buffers.saturating_sub(before.buffers), "buffers"),
                (usage.frames.saturating_sub(before.frames), "frames"),
            ]);
            match leaks {
                Some(leaks) => Err(format!("the run leaked {leaks}")),
                None => {
                    Ok(Report { trace: world.trace.finish(), elapsed: world.now - world.began })
                }
            }
        })
    }

    fn step_while(&mut self, go_on: impl Fn(&Self) -> bool) -> Result<(), String> {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            while go_on(self) {
                self.step()?;
            }
            Ok(())
        }));
        STANCE.set(Stance::Unwatched);
        outcome.unwrap_or_else(|_| {
            // A loop's tables are in doubt now, and a panic in its destructor could abort.
            std::mem::forget(std::mem::take(&mut self.cores));
            Err(format!("the loop {}", panics::take_uncontained()))
        })
    }

    fn launch(&mut self, Launch { seat, name, main, on_end }: Launch) {
        let ring = with_world(|world| world.rings.add(world.dice.rng.bool()));
        let (driver, host) = (Box::new(SimulatedDriver { ring }), Box::<SimulatedHost>::default());
        let mut reactor = Reactor::with_driver(seat, driver, host);
        let main = Some(reactor.enter(|_| task::spawn_background(main)));
        let (next, stalled_until) = (Step::Resume, Instant::ZERO);
        self.cores.push(SimulatedCore { name, reactor, ring, main, on_end, next, stalled_until });
    }

    fn step(&mut self) -> Result<(), String> {
        self.steps += 1;
        if self.steps > self.settings.steps_max {
            let limit = self.settings.steps_max;
            return Err(format!("the run has not ended after {limit} steps{}", self.describe()));
        }
        for launch in with_world(|world| std::mem::take(&mut world.launches)) {
            self.launch(launch);
        }
        let servers = if self.settings.allow_panics { Stance::Allowed } else { Stance::Fatal };
        STANCE.set(servers);
        if let Some(job) = with_world(World::catch_up) {
            job();
            return check("a job");
        }
        let Some(index) = with_world(|world| self.choose(world)) else { return self.pass_time() };
        let core = &mut self.cores[index];
        if core.on_end.is_none() {
            STANCE.set(Stance::Fatal);
        }
        let ended = core.step();
        check(&core.name)?;
        ended.map_or(Ok(()), |outcome| self.cores.remove(index).retire(outcome))
    }

    /// Picks one of the cores that can take a step, and has that step take its time.
    fn choose(&mut self, world: &mut World) -> Option<usize> {
        let can_step = |(_, core): &(_, &SimulatedCore)| core.next_step(world) <= world.now;
        let runnable = self.cores.iter().enumerate().filter(can_step).map(|(index, _)| index);
        let runnable: Vec<_> = runnable.collect();
        let index = world.dice.rng.choice(runnable)?;
        let core = &mut self.cores[index];
        world.record(&core.name, core.next.name());
        world.now += Duration::from_nanos(world.dice.rng.u64(..STEP_TIME_MAX));
        core.stalled_until = world.now + world.dice.stall();
        Some(index)
    }

    /// With every core asleep or stalled, moves the clock to whatever comes next.
    fn pass_time(&mut self) -> Result<(), String> {
        let (now, began, next) = with_world(|world| {
            let steps = self.cores.iter().map(|core| core.next_step(world));
            (world.now, world.began, steps.fold(world.next_happening(), Instant::min))
        });
        if next >= self.audit_due {
            self.audit_due = now + AUDIT_INTERVAL;
            for core in self.cores.iter_mut().filter(|core| core.stalled_until <= now) {
                if let Some(neglected) = core.reactor.enter(|_| with_core(|core| core.neglected()))
                {
                    return Err(format!("{} sleeps with {neglected}", core.name));
                }
            }
        }
        if next == Instant::NEVER && !self.cores.is_empty() {
            return Err(format!("deadlock: nothing can happen any more{}", self.describe()));
        }
        if next == Instant::NEVER {
            return Ok(());
        }
        if next - began > self.settings.time_max {
            let limit = self.settings.time_max;
            return Err(format!("the run has not ended after {limit:?}{}", self.describe()));
        }
        with_world(|world| world.now = next);
        Ok(())
    }

    fn describe(&mut self) -> String {
        let describe = |core: &mut SimulatedCore| {
            let state = core.reactor.enter(|_| with_core(|core| core.describe()));
            format!("\n  {} has {state}", core.name)
        };
        self.cores.iter_mut().map(describe).collect()
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.cores.clear();
        // Outside the borrow, since the world may hold a user's jobs.
        drop(WORLD.take());
    }
}

/// Fails if `who` has just broken a contract or panicked.
fn check(who: &str) -> Result<(), String> {
    let breach = with_world(|world| world.breach.take());
    breach.or_else(|| Some(format!("{who} {}", panics::take_fatal()?))).map_or(Ok(()), Err)
}

/// As a fault, the other cores are too full for any connection that tries to move.
fn submit(reactor: &mut Reactor, core: &mut Core) -> Instant {
    let full = with_world(|world| world.dice.strikes(Faults::FULL_QUEUES));
    let others = (0..core.seat.worker().count).filter_map(|index| core.seat.teammate(index));
    let shut: Vec<_> = others.filter(|mailbox| full && mailbox.set_hospitable(false)).collect();
    let until = reactor.submit(core, true);
    for mailbox in shut {
        mailbox.set_hospitable(true);
    }
    until
}

impl Step {
    fn name(self) -> &'static str {
        match self {
            Self::Resume => "resumes",
            Self::Submit => "submits",
            Self::Collect(_) => "collects",
        }
    }
}

impl SimulatedCore {
    /// When it can next take a step, if nothing else happens first.
    fn next_step(&self, world: &World) -> Instant {
        match self.next {
            Step::Collect(until) if !world.rings.has_news(self.ring) => {
                until.max(self.stalled_until)
            }
            _ => self.stalled_until,
        }
    }

    /// Returns the result of the main task, once there is one.
    fn step(&mut self) -> Option<io::Result<()>> {
        self.reactor.enter(|reactor| {
            self.next = match self.next {
                Step::Resume => {
                    reactor.run_ready();
                    match self.main.take()?.try_join() {
                        Ok(outcome) => return Some(outcome.flatten()),
                        Err(running) => self.main = Some(running),
                    }
                    Step::Submit
                }
                Step::Submit => Step::Collect(with_core(|core| submit(reactor, core))),
                Step::Collect(until) => match with_core(|core| reactor.collect(core, until)) {
                    Ok(()) => Step::Resume,
                    Err(error) => return Some(Err(error)),
                },
            };
            None
        })
    }

    fn retire(mut self, outcome: io::Result<()>) -> Result<(), String> {
        let leaks = self.reactor.enter(|reactor| {
            reactor.drop_tasks();
            with_core(|core| core.leaks())
        });
        drop(self.reactor);
        check(&self.name)?;
        match self.on_end {
            Some(on_end) => on_end(outcome),
            None => outcome.map_err(|error| format!("{} failed: {error}", self.name))?,
        }
        leaks.map_or(Ok(()), |leaks| Err(format!("{} leaked {leaks}", self.name)))
    }
}
