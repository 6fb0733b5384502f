//! One round of a workload, in which each contender is started, measured once and ended.
//!
//! New processes in every round keep anyone from holding on to a lucky memory layout.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;

use crate::bulk::SlowReaders;
use crate::contenders::Contender;
use crate::exchange::Exchange;
use crate::generator::{Generator, Pace};
use crate::report::{Memory, Sample};
use crate::server::{Server, Site};
use crate::tools::Tool;

pub const WARM_UP: Duration = Duration::from_millis(50);
/// A shared machine's speed shifts from one second to the next, so a closed loop visits all
/// contenders many times a second, and they meet the same conditions.
const SLICE: Duration = Duration::from_millis(25);
/// With many connections a slice is longer, so that each exchanges more than once in it.
const SLICE_PER_CONNECTION: Duration = Duration::from_micros(25);
/// How long the first contender runs flat out, to find what half load is.
const CALIBRATION: Duration = Duration::from_millis(250);
/// How long connections rest before their memory is read.
const IDLE_TIME: Duration = Duration::from_secs(1);

/// The ways to measure. Each returns an outcome for every contender, in their order.
pub struct Round<'a> {
    pub site: &'a Site,
    pub connections: u32,
    /// How long each contender is under load.
    pub duration: Duration,
    pub contenders: Vec<&'a Contender>,
    /// Whether the last goes first. Alternating cancels a steady drift in the machine's speed.
    pub backwards: bool,
}

impl Round<'_> {
    pub fn closed_loop(&self, exchange: Exchange, slow_readers: u32) -> Vec<Result<Sample>> {
        let slice_count = self
            .duration
            .div_duration_f64(SLICE.max(SLICE_PER_CONNECTION * self.connections))
            .ceil() as u32;
        let mut sessions =
            self.each(|contender| Session::start(self, contender, exchange, slow_readers));
        for slice in 1..=slice_count {
            let total = self.duration * slice / slice_count;
            for outcome in &mut sessions {
                let Ok(session) = outcome else { continue };
                // Waiting for its last answers makes a slice overrun, so the next is shorter.
                let remaining = total.saturating_sub(session.generator.elapsed());
                if let Err(error) = session.run(Pace::ClosedLoop, remaining) {
                    *outcome = Err(error);
                }
            }
        }
        sessions.into_iter().map(|session| session?.finish()).collect()
    }

    /// The load is not sliced, because the cold start of each slice would be the tail of the latency.
    pub fn half_load(&self, exchange: Exchange) -> Vec<Result<Sample>> {
        let measure = |contender: &Contender, pace, duration| {
            let mut session = Session::start(self, contender, exchange, 0)?;
            session.run(pace, duration)?;
            session.finish()
        };
        let mut failures = Vec::new();
        for contender in &self.contenders {
            match measure(contender, Pace::ClosedLoop, CALIBRATION.min(self.duration)) {
                Ok(full) => {
                    let pace = Pace::Fixed {
                        requests_per_second: full.traffic.requests_per_second() / 2.0,
                    };
                    return self.each(|contender| measure(contender, pace, self.duration));
                }
                failure => failures.push(failure),
            }
        }
        failures
    }

    pub fn with_tool(&self, tool: Tool) -> Vec<Result<Sample>> {
        self.each(|contender| {
            let mut server = Server::start(contender, self.site, self.connections)?;
            let sample = tool.run(&server, self.connections, self.duration);
            server.check_alive().and(sample)
        })
    }

    pub fn idle(&self, exchange: Exchange) -> Vec<Result<Memory>> {
        let (few, all) = (self.connections / 3, self.connections);
        self.each(|contender| {
            let server = Server::start(contender, self.site, all)?;
            let mut generator = Generator::new(server.address, exchange, all)?;
            let mut memory_with = |count| {
                generator.connect(count)?;
                sleep(IDLE_TIME);
                let bytes = server.memory()?;
                generator.finish().map(|()| bytes as f64)
            };
            let (with_few, with_all) = (memory_with(few)?, memory_with(all)?);
            Ok(Memory {
                total: with_all,
                each_further: (with_all - with_few) / f64::from(all - few),
            })
        })
    }

    pub fn tls_loop(&self, storm: bool) -> Vec<Result<Sample>> {
        self.each(|contender| {
            let server = Server::start(contender, self.site, self.connections)?;
            crate::tls::established(&server, self.connections as usize, self.duration, storm)
        })
    }

    pub fn skewed(&self, load: Option<f64>) -> Vec<Result<Sample>> {
        self.each(|contender| {
            let server = Server::start(contender, self.site, self.connections)?;
            crate::skew::run(&server, self.connections, self.duration, load)
        })
    }

    pub fn idle_tls(&self) -> Vec<Result<Memory>> {
        self.each(|contender| {
            let server = Server::start(contender, self.site, self.connections)?;
            let mut sockets = Vec::new();
            let mut grow_to = |count: u32| {
                while sockets.len() < count as usize {
                    sockets.extend(crate::tls::open_batch(&server)?.into_iter().map(|it| it.sock));
                }
                sleep(IDLE_TIME);
                anyhow::Ok((sockets.len() as f64, server.memory()? as f64))
            };
            let (few, with_few) = grow_to(self.connections / 3)?;
            let (all, with_all) = grow_to(self.connections)?;
            Ok(Memory { total: with_all, each_further: (with_all - with_few) / (all - few) })
        })
    }

    fn each<T>(&self, measure: impl Fn(&Contender) -> T) -> Vec<T> {
        let contenders = self.contenders.iter().copied();
        if !self.backwards {
            return contenders.map(measure).collect();
        }
        let mut outcomes: Vec<_> = contenders.rev().map(measure).collect();
        outcomes.reverse();
        outcomes
    }
}

/// A server with our generator connected to it, warmed up, and on the clock.
struct Session {
    generator: Generator,
    slow_readers: SlowReaders,
    server: Server,
    cpu_before: Duration,
}

impl Session {
    fn start(
        round: &Round,
        contender: &Contender,
        exchange: Exchange,
        slow_readers: u32,
    ) -> Result<Self> {
        let server = Server::start(contender, round.site, round.connections)?;
        let slow_readers = SlowReaders::connect(server.address, slow_readers)?;
        let mut generator = Generator::new(server.address, exchange, round.connections)?;
        generator.connect(round.connections)?;
        let mut session = Self { generator, slow_readers, server, cpu_before: Duration::ZERO };
        session.run(Pace::ClosedLoop, WARM_UP)?;
        session.generator.take_traffic();
        session.cpu_before = session.server.cpu_time()?;
        Ok(session)
    }

    fn run(&mut self, pace: Pace, duration: Duration) -> Result<()> {
        self.slow_readers.sip()?;
        // If the server has died, its last words say more than the client's error.
        self.generator
            .run(pace, duration)
            .or_else(|error| self.server.check_alive().and(Err(error)))
    }

    fn finish(mut self) -> Result<Sample> {
        Ok(Sample {
            traffic: self.generator.take_traffic(),
            server_cpu: self.server.cpu_time()? - self.cpu_before,
        })
    }
}
