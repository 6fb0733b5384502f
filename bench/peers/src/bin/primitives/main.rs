//! What tasks, timers, channels and calls cost on Anser and on tokio, side by side.
//!
//! Arguments choose the cases whose names contain any of them.

mod on_anser;
mod on_tokio;

use std::env;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

const ROUNDS: usize = 7;
/// How many tasks are spawned before the first is joined.
const BURST: usize = 100;
const LOCAL_CAPACITY: usize = 64;
const SHARED_CAPACITY: usize = 1024;
/// Timers come due at this rate whatever their number, so that each case sleeps equally often.
const TIMERS_PER_MILLI: usize = 5000;

/// Does that many operations, and says what one cost.
type Run = fn(usize) -> Cost;

/// A name, a count of operations, Anser's way, and tokio's ways, of which the cheapest counts.
#[rustfmt::skip]
const CASES: &[(&str, usize, Run, &[Run])] = &[
    ("spawn and join", 300_000, on_anser::spawn, &[on_tokio::spawn]),
    ("timer, set and cancelled", 300_000, on_anser::cancel_timers::<0>, &[on_tokio::cancel_timers::<0>]),
    ("timer, set and cancelled among 1,000,000", 300_000, on_anser::cancel_timers::<1_000_000>, &[on_tokio::cancel_timers::<1_000_000>]),
    ("timer and its task, 10,000 at once", 200_000, on_anser::fire_timers::<10_000>, &[on_tokio::fire_timers::<10_000>]),
    ("timer and its task, 100,000 at once", 200_000, on_anser::fire_timers::<100_000>, &[on_tokio::fire_timers::<100_000>]),
    ("timer and its task, 1,000,000 at once", 1_000_000, on_anser::fire_timers::<1_000_000>, &[on_tokio::fire_timers::<1_000_000>]),
    ("channel, streaming", 1_000_000, on_anser::stream, &[on_tokio::stream]),
    ("channel, there and back", 200_000, on_anser::rally, &[on_tokio::rally]),
    ("channel between cores, streaming", 500_000, on_anser::stream_across, &[on_tokio::stream_across]),
    ("call to another core, 64 callers", 128_000, on_anser::call::<64>, &[on_tokio::call_by_spawn::<64>, on_tokio::call_by_channel::<64>]),
    ("call to another core, 1 caller", 2_000, on_anser::call::<1>, &[on_tokio::call_by_spawn::<1>, on_tokio::call_by_channel::<1>]),
];

/// Nanoseconds for one operation.
#[derive(Clone, Copy)]
struct Cost {
    /// Of all the process's threads.
    cpu: f64,
    elapsed: f64,
}

async fn measure(count: usize, work: impl Future<Output = ()>) -> Cost {
    let cpu = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap();
    let (cpu_before, began) = (cpu(), Instant::now());
    work.await;
    let each = |time: Duration| time.as_nanos() as f64 / count as f64;
    Cost { cpu: each(cpu() - cpu_before), elapsed: each(began.elapsed()) }
}

fn is_pending(mut work: impl Future + Unpin) -> impl Future<Output = bool> {
    poll_fn(move |cx| Poll::Ready(Pin::new(&mut work).poll(cx).is_pending()))
}

/// The delay of timer number `index` of `count`, in an order that looks random.
fn delay(index: usize, count: usize) -> Duration {
    Duration::from_millis((1 + index * 7919 % count / TIMERS_PER_MILLI) as u64)
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() {
    let filters = Vec::from_iter(env::args().skip(1));
    println!("| Operation | Anser CPU ns | tokio CPU ns | ÷ tokio | Elapsed ÷ tokio |");
    println!("|---|---:|---:|---:|---:|");
    for &(name, count, ours, theirs) in CASES {
        if !filters.is_empty() && !filters.iter().any(|filter| name.contains(filter)) {
            continue;
        }
        let mut costs = vec![Vec::new(); 1 + theirs.len()];
        let mut order = Vec::from_iter([ours].iter().chain(theirs).copied().enumerate());
        for _ in 0..ROUNDS {
            order.iter().for_each(|&(index, run)| costs[index].push(run(count)));
            order.reverse();
        }
        let cpu = |costs: &[Cost]| median(costs.iter().map(|cost| cost.cpu));
        let (ours, theirs) = costs.split_first().unwrap();
        let theirs = theirs.iter().min_by(|a, b| cpu(a).total_cmp(&cpu(b))).unwrap();
        let ratio =
            |of: fn(&Cost) -> f64| median(ours.iter().zip(theirs).map(|(a, b)| of(a) / of(b)));
        let (cpu_ratio, elapsed_ratio) = (ratio(|cost| cost.cpu), ratio(|cost| cost.elapsed));
        let (ours, theirs) = (cpu(ours), cpu(theirs));
        println!("| {name} | {ours:.0} | {theirs:.0} | {cpu_ratio:.2} | {elapsed_ratio:.2} |");
    }
}
