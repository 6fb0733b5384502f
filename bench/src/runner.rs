//! Runs workloads against contenders, with the server on one core and the load on another.

use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{Args, value_parser};

use crate::chart::{Chart, Panel};
use crate::contenders::{self, Contender};
use crate::report::Sample;
use crate::round::Round;
use crate::server::Site;
use crate::workloads::{self, Method, Workload};
use crate::{os, report};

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
    /// Run each workload with these counts of connections, in place of its own
    #[arg(short = 'n', long, value_name = "N,...", value_delimiter = ',', value_parser = value_parser!(u32).range(1..))]
    connections: Vec<u32>,
    /// Also draw the CPU costs, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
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

impl Options {
    fn connection_counts<'a>(&'a self, workload: &'a Workload) -> &'a [u32] {
        match &self.connections[..] {
            [] => std::slice::from_ref(&workload.connections),
            counts => counts,
        }
    }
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
    let beside_us =
        std::env::current_exe()?.parent().context("this program is in no directory")?.to_owned();
    let site = Site {
        ours: options.ours.clone().unwrap_or(beside_us),
        peers: options.peers.clone(),
        cores: vec![server_core],
    };

    let (mut failure_count, mut panels) = (0, Vec::new());
    for workload in workloads::ALL {
        if options.workloads.is_empty()
            || options.workloads.iter().any(|name| name == workload.name)
        {
            let (mut site, mut load_cores) = (site.clone(), vec![load_core]);
            if let Method::Skewed { .. } = workload.method {
                load_cores.push(server_core);
                site.cores = load_cores.clone();
            }
            os::pin(&load_cores).context("cannot pin the load to its core")?;
            for &connections in options.connection_counts(workload) {
                let workload = Workload { connections, ..*workload };
                failure_count += compare(&workload, options, &site, &mut panels);
            }
        }
    }
    if let Some(path) = &options.chart {
        std::fs::write(path, Chart(&panels).to_string())
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    ensure!(failure_count == 0, "{failure_count} of the contenders failed");
    Ok(())
}

/// Prints one workload's table, and returns how many contenders failed.
fn compare(workload: &Workload, options: &Options, site: &Site, panels: &mut Vec<Panel>) -> usize {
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
    let mut speed = |measure: &dyn Fn(&Round) -> Vec<Result<Sample>>| {
        let results = contest.play(rounds, measure);
        panels.push(report::panel(workload, &results));
        report::speed(&results)
    };
    let table = match workload.method {
        Method::ClosedLoop(exchange) => speed(&|round| round.closed_loop(exchange, 0)),
        Method::AmongSlowReaders(exchange) => {
            speed(&|round| round.closed_loop(exchange, round.connections))
        }
        Method::HalfLoad(exchange) => speed(&|round| round.half_load(exchange)),
        Method::Tool(tool) => speed(&|round| round.with_tool(tool)),
        Method::TlsLoop { storm } => speed(&|round| round.tls_loop(storm)),
        Method::Skewed { load } => speed(&|round| round.skewed(load)),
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
