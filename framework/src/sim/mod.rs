//! A seeded simulator, for testing servers.
//!
//! Unchanged servers and their clients run on real loops, which share one thread, a virtual
//! clock and a network in memory. A seed decides the order of everything and the [`Faults`].
//! A panic, an error, a deadlock or a leak fails the test and prints the seed, which replays it.
//!
//! ```
//! use anser::sim::{self, Faults, Simulation};
//! use anser::{Conn, Server, net};
//!
//! async fn greet(conn: Conn) {
//!     conn.write("hello");
//! }
//!
//! Simulation::new().without(Faults::RESETS).run(async || {
//!     let server = sim::start(Server::bind("127.0.0.1:7000").serve(greet)).await?;
//!     let conn = net::connect(server.local_addr()).await?;
//!     while conn.recv().await? > 0 {}
//!     assert_eq!(conn.input(), "hello");
//!     Ok(())
//! });
//! ```

mod run;

use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt, io, thread};

use anser_reactor::sim::Settings;
pub use anser_reactor::sim::{Faults, Report, random, random_bytes, set_host};

pub use self::run::start;
pub use crate::server::simulated::SimulatedServer;

/// Names the one seed to run.
const SEED_VARIABLE: &str = "ANSER_SIM_SEED";
/// Multiplies the count of seeds.
const FACTOR_VARIABLE: &str = "ANSER_SIM_FACTOR";
/// If set, each event is printed.
const TRACE_VARIABLE: &str = "ANSER_SIM_TRACE";

/// The settings for running a test under many seeds.
#[derive(Clone, Copy, Debug)]
#[must_use = "a simulation does nothing until `run`"]
pub struct Simulation {
    seeds: u64,
    settings: Settings,
}

/// A run that failed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failed {
    /// The seed that replays it.
    pub seed: u64,
    /// What went wrong.
    pub reason: String,
}

impl Simulation {
    /// A hundred seeds, with all faults.
    pub fn new() -> Self {
        let print_trace = env::var_os(TRACE_VARIABLE).is_some();
        Self { seeds: 100, settings: Settings { print_trace, ..Settings::default() } }
    }

    /// How many seeds [`run`](Self::run) tries, from 0 up.
    pub fn seeds(self, count: u64) -> Self {
        Self { seeds: count, ..self }
    }

    /// Switches `faults` off. Without [`Faults::RESETS`], a test can expect complete results.
    pub fn without(mut self, faults: Faults) -> Self {
        self.settings.faults -= faults;
        self
    }

    /// Lets handlers and jobs panic, unprinted. A panic on the test's own core still fails it.
    pub fn allow_panics(mut self) -> Self {
        self.settings.allow_panics = true;
        self
    }

    /// The virtual time after which a run fails as endless. A day by default.
    pub fn time_max(mut self, limit: Duration) -> Self {
        self.settings.time_max = limit;
        self
    }

    /// The count of steps after which a run fails as endless: ten million by default.
    /// A turn of one loop is three steps, and a jump of the clock is one.
    pub fn steps_max(mut self, limit: u64) -> Self {
        self.settings.steps_max = limit;
        self
    }

    /// Runs `test` once for each seed, on a core of its own, and panics at the first failure.
    ///
    /// As with [`block_on`](crate::block_on), that core ends once `test` has and it is quiescent.
    /// Each server's connections must then end by themselves, and the server is drained.
    ///
    /// `ANSER_SIM_SEED=N` runs that seed alone, and `ANSER_SIM_FACTOR=N` runs N times as many.
    #[track_caller]
    pub fn run(self, test: impl AsyncFn() -> io::Result<()> + Send + Sync + 'static) {
        let test = Arc::new(test);
        for seed in self.chosen_seeds() {
            let test = test.clone();
            if let Err(failed) = self.try_seed(seed, async move || test().await) {
                panic!("{failed}");
            }
        }
    }

    /// Runs `test` with one seed, and returns how that went.
    pub fn try_seed(
        self,
        seed: u64,
        test: impl AsyncFnOnce() -> io::Result<()> + Send + 'static,
    ) -> Result<Report, Failed> {
        // On a new thread, so that no thread-local state passes from one seed to the next.
        let outcome = thread::Builder::new()
            .name(format!("seed {seed}"))
            .spawn(move || run::run(seed, self.settings, test))
            .map_err(|error| format!("cannot start a thread: {error}"))
            .and_then(|thread| thread.join().unwrap_or_else(|_| Err("the run panicked".into())));
        outcome.map_err(|reason| Failed { seed, reason })
    }

    fn chosen_seeds(&self) -> impl Iterator<Item = u64> + use<> {
        let number = |name: &str| {
            let number = env::var(name).ok()?.parse::<u64>();
            Some(number.unwrap_or_else(|error| panic!("{name} must be a number: {error}")))
        };
        let only = number(SEED_VARIABLE);
        let factor = if only.is_some() { 0 } else { number(FACTOR_VARIABLE).unwrap_or(1) };
        (0..self.seeds.saturating_mul(factor)).chain(only)
    }
}

impl Default for Simulation {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Display for Failed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, reason } = self;
        writeln!(f, "seed {seed}: {reason}")?;
        write!(
            f,
            "replay it with {SEED_VARIABLE}={seed}, and see each event with {TRACE_VARIABLE}=1"
        )
    }
}

impl std::error::Error for Failed {}
