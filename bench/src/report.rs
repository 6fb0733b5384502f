//! Turns the rounds' samples into statistics and Markdown tables.

use std::fmt;
use std::time::Duration;

use crate::chart::{Bar, Panel};
use crate::contenders::{Contender, Role};
use crate::generator::Traffic;
use crate::workloads::Workload;

/// One contender's round under load.
pub struct Sample {
    pub traffic: Traffic,
    pub server_cpu: Duration,
}

impl Sample {
    /// Microseconds of server CPU per request.
    fn cost(&self) -> f64 {
        micros(self.server_cpu) / self.traffic.requests as f64
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:.3}", self.cost())
    }
}

/// A server's resident bytes while its connections idle.
pub struct Memory {
    pub total: f64,
    pub each_further: f64,
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:.0} B", self.each_further)
    }
}

/// A workload in one line.
pub fn describe(workload: &Workload) -> String {
    let plural = if workload.connections == 1 { "" } else { "s" };
    format!("{}, {} connection{plural}", workload.about, workload.connections)
}

/// Each round's cost as a multiple of the first contender's.
fn ratios(samples: &[Sample], base: &[Sample]) -> Spread {
    Spread::of(samples.iter().zip(base).map(|(own, base)| own.cost() / base.cost()))
}

/// Bars that are the first contender's cost times each one's median ratio to it.
pub fn panel(workload: &Workload, results: &[(&Contender, Vec<Sample>)]) -> Panel {
    let bars = results.iter().map(|(contender, samples)| {
        let base = &results[0].1;
        let micros =
            Spread::of(base.iter().map(Sample::cost)).median * ratios(samples, base).median;
        Bar { name: contender.name.clone(), role: contender.role, micros }
    });
    Panel { title: describe(workload), bars: bars.collect() }
}

/// The table of CPU, throughput and latency. Ratios and overheads are to the first contender.
pub fn speed(results: &[(&Contender, Vec<Sample>)]) -> String {
    let Some((base, base_samples)) = results.first() else {
        return String::new();
    };
    let ratios = |samples: &[Sample]| ratios(samples, base_samples);
    let base_cost = Spread::of(base_samples.iter().map(Sample::cost)).median;
    let overhead = |samples: &[Sample]| (ratios(samples).median - 1.0) * base_cost;
    let peers = results.iter().filter(|(contender, _)| contender.role == Role::Peer);
    let best_peer_overhead = peers.map(|(_, samples)| overhead(samples)).min_by(f64::total_cmp);
    let best_peer_overhead =
        best_peer_overhead.filter(|&best| base.role == Role::Floor && best > 0.0);

    let ratio_title = format!("÷ {} (quartiles)", base.name);
    let titles = [
        "Server",
        "CPU µs/req",
        &ratio_title,
        "Overhead µs",
        "÷ best peer's",
        "Busy",
        "Req/s",
        "p50 µs",
        "p99 µs",
        "p99.9 µs",
    ];
    let rows = results.iter().map(|(contender, samples)| {
        let median = |figure: fn(&Sample) -> f64| Spread::of(samples.iter().map(figure)).median;
        let Spread { low, median: ratio, high } = ratios(samples);
        let latency = |index: usize| {
            let rounds: Option<Vec<_>> =
                samples.iter().map(|sample| sample.traffic.latency[index].map(micros)).collect();
            or_dash(rounds.map(|rounds| format!("{:.0}", Spread::of(rounds).median)))
        };
        [
            contender.name.clone(),
            format!("{:.3}", median(Sample::cost)),
            format!("{ratio:.3} ({low:.3}–{high:.3})"),
            format!("{:.3}", overhead(samples)),
            or_dash(best_peer_overhead.map(|best| format!("{:.2}", overhead(samples) / best))),
            format!(
                "{:.0}%",
                100.0 * median(|sample| sample.server_cpu.div_duration_f64(sample.traffic.elapsed))
            ),
            format!("{:.0}", median(|sample| sample.traffic.requests_per_second())),
            latency(0),
            latency(1),
            latency(2),
        ]
    });
    table(titles, rows)
}

/// The table of idle connections' memory.
pub fn memory(results: &[(&Contender, Vec<Memory>)]) -> String {
    let rows = results.iter().map(|(contender, rounds)| {
        let Memory { total, each_further } = rounds[0];
        [contender.name.clone(), format!("{each_further:.0}"), format!("{:.2}", total / 1e6)]
    });
    table(["Server", "Bytes for each further connection", "Whole process MB"], rows)
}

/// Lays out a Markdown table whose columns also line up as plain text.
fn table<const N: usize>(titles: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut rows: Vec<_> = std::iter::once(titles.map(str::to_owned)).chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().fold(3, |width, row| width.max(row[column].chars().count()))
    });
    let mut rule = widths.map(|width| "-".repeat(width - 1) + ":");
    rule[0] = "-".repeat(widths[0]);
    rows.insert(1, rule);
    let line = |row: &[String; N]| {
        let figures: String = row
            .iter()
            .zip(widths)
            .skip(1)
            .map(|(cell, width)| format!(" {cell:>width$} |"))
            .collect();
        format!("| {:width$} |{figures}\n", row[0], width = widths[0])
    };
    rows.iter().map(line).collect()
}

fn or_dash(cell: Option<String>) -> String {
    cell.unwrap_or_else(|| "–".to_owned())
}

fn micros(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e6
}

/// The quartiles of at least one value.
#[derive(Debug, PartialEq)]
struct Spread {
    low: f64,
    median: f64,
    high: f64,
}

impl Spread {
    fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values: Vec<_> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        let [low, median, high] = [0.25, 0.5, 0.75].map(|quantile| {
            let rank = quantile * (values.len() - 1) as f64;
            let (below, above) = (values[rank.floor() as usize], values[rank.ceil() as usize]);
            below + (above - below) * rank.fract()
        });
        Self { low, median, high }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn samples(costs: [u64; 3]) -> Vec<Sample> {
        let traffic =
            || Traffic { requests: 1000, elapsed: Duration::from_secs(1), latency: [None; 3] };
        costs
            .map(|cost| Sample { traffic: traffic(), server_cpu: Duration::from_millis(cost) })
            .into()
    }

    #[test]
    fn quartiles_interpolate_between_sorted_values() {
        assert_eq!(Spread::of([4.0, 1.0, 3.0, 2.0]), Spread { low: 1.75, median: 2.5, high: 3.25 });
        assert_eq!(Spread::of([7.0]), Spread { low: 7.0, median: 7.0, high: 7.0 });
    }

    #[test]
    fn ratio_is_the_median_of_each_rounds_ratio_and_overhead_follows_from_it() {
        let floor = Contender::floor("echo");
        let ours = Contender::parse("ours=server").unwrap();
        let peer = Contender { role: Role::Peer, ..Contender::parse("peer=server").unwrap() };
        // The ratio of the medians would be 33 / 20.
        let table = speed(&[
            (&floor, samples([10, 20, 30])),
            (&ours, samples([11, 40, 33])),
            (&peer, samples([15, 30, 45])),
        ]);
        let cells: Vec<_> = table.lines().nth(3).unwrap().split('|').map(str::trim).collect();
        assert_eq!(cells[1..6], ["ours", "33.000", "1.100 (1.100–1.550)", "2.000", "0.20"]);
    }
}
