//! All that lies outside the simulated cores: the clock, the network and what is yet to happen.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::hash::{DefaultHasher, Hash};
use std::time::Duration;

use fastrand::Rng;

use super::Settings;
use super::driver::Rings;
use super::faults::Dice;
use super::files::Files;
use super::machine::Launch;
use super::names::Names;
use super::network::Network;
use super::tcp::Packet;
use super::udp::Parcel;
use crate::time::Instant;

pub(super) struct World {
    pub(super) now: Instant,
    pub(super) began: Instant,
    pub(super) dice: Dice,
    /// Apart from the dice, so that a test's choices do not shift with the world's.
    pub(super) user_rng: Rng,
    pub(super) network: Network,
    pub(super) names: Names,
    pub(super) files: Files,
    pub(super) rings: Rings,
    /// Cores that were asked for and are yet to be made.
    pub(super) launches: Vec<Launch>,
    /// The first breach of a contract, which ends the run.
    pub(super) breach: Option<String>,
    pub(super) trace: DefaultHasher,
    print_trace: bool,
    /// By time, and then by the order in which they were planned.
    agenda: BTreeMap<(Instant, u64), Happening>,
    planned: u64,
}

pub(super) enum Happening {
    Arrival(Packet),
    Datagram(Parcel),
    Job(Box<dyn FnOnce() + Send>),
}

thread_local! {
    pub(super) static WORLD: RefCell<Option<World>> = const { RefCell::new(None) };
}

/// Borrows this thread's world. As with a core, no borrow runs a user's code.
#[track_caller]
pub(super) fn with_world<T>(action: impl FnOnce(&mut World) -> T) -> T {
    let outcome = WORLD.with_borrow_mut(|world| world.as_mut().map(action));
    outcome.expect("this needs a simulation: call it from within `Simulation::run`")
}

impl World {
    pub(super) fn new(seed: u64, settings: &Settings) -> Self {
        let mut user_rng = Rng::with_seed(seed);
        let mut dice = Dice::new(user_rng.fork(), settings.faults);
        // Any uptime, so that timers straddle the digits of the wheel in different ways.
        let now = Instant::from_nanos(dice.rng.u64(1 << 30..1 << 50));
        Self {
            now,
            began: now,
            network: Network::new(&mut dice),
            names: Names::new(),
            files: Files::default(),
            rings: Rings::default(),
            dice,
            user_rng,
            launches: Vec::new(),
            breach: None,
            trace: DefaultHasher::new(),
            print_trace: settings.print_trace,
            agenda: BTreeMap::new(),
            planned: 0,
        }
    }

    /// Has `happening` happen after about `delay`.
    pub(super) fn plan(&mut self, delay: Duration, happening: Happening) {
        self.planned += 1;
        self.agenda.insert((self.now + self.dice.delay(delay), self.planned), happening);
    }

    pub(super) fn next_happening(&self) -> Instant {
        self.agenda.first_key_value().map_or(Instant::NEVER, |((time, _), _)| *time)
    }

    /// Lets the packets that are due arrive, up to the first job, which the caller runs.
    pub(super) fn catch_up(&mut self) -> Option<Box<dyn FnOnce() + Send>> {
        while self.next_happening() <= self.now {
            match self.agenda.pop_first()?.1 {
                Happening::Arrival(packet) => self.arrive(packet),
                Happening::Datagram(parcel) => self.deliver(parcel),
                Happening::Job(job) => {
                    self.record("job", ());
                    return Some(job);
                }
            }
        }
        None
    }

    /// Adds a line to the trace. `detail` must hold nothing that differs between two runs of
    /// one seed, such as an id or a core's number.
    pub(super) fn record(&mut self, what: &str, detail: impl Hash + Debug) {
        (self.now, what, &detail).hash(&mut self.trace);
        if self.print_trace {
            eprintln!("{:12.6} {what} {detail:?}", (self.now - self.began).as_secs_f64());
        }
    }

    /// Not a panic, which the loop might take for a handler's and contain.
    pub(super) fn note_breach(&mut self, message: String) {
        self.breach.get_or_insert(format!("the loop broke its driver's contract: {message}"));
    }
}
