//! Runs workloads against contenders, with the server on one core and the load on another.

use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{Args, value_parser};

use crate::contenders::{self, Contender};
use crate::report;
use crate::round::Round;
use crate::server::Site;
use crate::workloads::{self, Method, Workload};

/// What to compare, and for how long.
#[derive(Args)]
pub struct Options {
    /// The workloads to run [default: all]
    #[arg(value_name = "WORKLOAD", value_parser = workload_names())]
    workloads: Vec<String>,
    /// The contenders; ratios are to the first [default: the floor, ours and the peers]
    #[arg(short, long, value_name = "NAME,...", value_delimiter = ',')]
    contenders: Vec<String>,
    /// One more contender, such as 'old=/tmp/echo-server --listen {addr} --workers 1'
    #[arg(short, long, value_name = "NAME=COMMAND", value_parser = Contender::parse)]
    add: Vec<Contender>,
    /// Enter the first contender twice, to show how far equal servers differ
    #[arg(long)]
    self_check: bool,
    /// How many rounds to run
    #[arg(short, long, default_value_t = 10, value_parser = value_parser!(u32).range(1..))]
    rounds: u32,
    /// How long each contender is loaded in a round; wrk rounds it up to whole seconds
    #[arg(short, long, default_value = "1", value_parser = crate::parse_seconds)]
    seconds: Duration,
    /// The directory of Anser's example servers [default: this program's]
    #[arg(long, value_name = "DIR")]
    ours: Option<PathBuf>,
    /// The directory of the built peers
    #[arg(long, value_name = "DIR", env = "ANSER_PEERS", default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/peers/target/release"))]
    peers: PathBuf,
}

fn workload_names() -> PossibleValuesParser {
    workloads::ALL
        .iter()
        .map(|workload| PossibleValue::new(workload.name).help(report::describe(workload)))
        .into()
}

/// Prints a table for each workload. A contender that fails is reported, and the others go on.
pub fn run(options: &Options) -> Result<()> {
    let known: Vec<_> =
        contenders::all().into_iter().map(|(_, contender)| contender.name).collect();
    for name in &options.contenders {
        ensure!(name == "floor" || known.contains(name), "no contender is named {name}");
    }
    let cores = core_affinity::get_core_ids().context("cannot list the cores")?;
    let (load_core, server_core) = (cores[0], cores[cores.len() - 1]);
    if cores.len() == 1 {
        eprintln!("warning: the server and the load share one core, so the figures mean little");
    }
    ensure!(core_affinity::set_for_current(load_core), "cannot pin the load to a core");
    let beside_us =
        std::env::current_exe()?.parent().context("this program is in no directory")?.to_owned();
    let site = Site {
        ours: options.ours.clone().unwrap_or(beside_us),
        peers: options.peers.clone(),
        core: server_core,
    };

    let mut failure_count = 0;
    for workload in workloads::ALL {
        if options.workloads.is_empty()
            || options.workloads.iter().any(|name| name == workload.name)
        {
            failure_count += compare(workload, options, &site);
        }
    }
    ensure!(failure_count == 0, "{failure_count} of the contenders failed");
    Ok(())
}

/// Prints one workload's table, and returns how many contenders failed.
fn compare(workload: &Workload, options: &Options, site: &Site) -> usize {
    let contenders = choose_contenders(workload, options);
    if contenders.is_empty() {
        eprintln!("{}: none of the chosen contenders serves it", workload.name);
        return 0;
    }
    let round = Round {
        site,
        connections: workload.connections,
        duration: options.seconds,
        contenders: contenders.iter().collect(),
        backwards: false,
    };
    let mut contest = Contest { name: workload.name, round, failures: Vec::new() };
    let rounds = options.rounds;
    let table = match workload.method {
        Method::ClosedLoop(exchange) => {
            report::speed(&contest.play(rounds, |round| round.closed_loop(exchange)))
        }
        Method::HalfLoad(exchange) => {
            report::speed(&contest.play(rounds, |round| round.half_load(exchange)))
        }
        Method::Tool(tool) => report::speed(&contest.play(rounds, |round| round.with_tool(tool))),
        Method::TlsLoop { storm } => {
            report::speed(&contest.play(rounds, |round| round.tls_loop(storm)))
        }
        // Memory does not drift with the machine's speed, so one round is enough.
        Method::Idle(exchange) => report::memory(&contest.play(1, |round| round.idle(exchange))),
        Method::IdleTls => report::memory(&contest.play(1, |round| round.idle_tls())),
    };
    println!("### {}: {}\n\n{table}", workload.name, report::describe(workload));
    for failure in &contest.failures {
        println!("{failure}\n");
    }
    contest.failures.len()
}

fn choose_contenders(workload: &Workload, options: &Options) -> Vec<Contender> {
    let rows =
        contenders::all().into_iter().filter(|(services, _)| services.contains(&workload.service));
    let floor = workload.floor.map(Contender::floor);
    let mut chosen: Vec<_> =
        floor.into_iter().chain(rows.map(|(_, contender)| contender)).collect();
    if !options.contenders.is_empty() {
        let find = |name: &String| chosen.iter().find(|contender| contender.name == *name).cloned();
        chosen = options.contenders.iter().filter_map(find).collect();
    }
    chosen.extend_from_slice(&options.add);
    if options.self_check
        && let Some(first) = chosen.first()
    {
        chosen.push(Contender { name: format!("{} again", first.name), ..first.clone() });
    }
    chosen
}

/// The rounds of one workload. A contender that fails takes no further part.
struct Contest<'a> {
    name: &'a str,
    round: Round<'a>,
    failures: Vec<String>,
}

impl<'a> Contest<'a> {
    /// Returns each round's result for the contenders that never failed.
    fn play<T: Display>(
        &mut self,
        rounds: u32,
        measure: impl Fn(&Round) -> Vec<Result<T>>,
    ) -> Vec<(&'a Contender, Vec<T>)> {
        let mut results: Vec<_> =
            self.round.contenders.iter().map(|&contender| (contender, Vec::new())).collect();
        for number in 1..=rounds {
            eprint!("{} {number}/{rounds}:", self.name);
            let mut outcomes = measure(&self.round).into_iter();
            results.retain_mut(|(contender, samples)| {
                match outcomes.next().expect("one for each contender") {
                    Ok(sample) => {
                        eprint!("  {} {sample}", contender.name);
                        samples.push(sample);
                        true
                    }
                    Err(error) => {
                        eprint!("  {} failed", contender.name);
                        self.failures.push(format!("{} failed: {error:#}", contender.name));
                        false
                    }
                }
            });
            eprintln!();
            self.round.contenders = results.iter().map(|&(contender, _)| contender).collect();
            self.round.backwards ^= true;
        }
        results
    }
}
