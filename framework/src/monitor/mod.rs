//! Metrics, the list of tasks, and logging: what the [admin address](crate::Server::admin) shows.
//!
//! Each core counts in plain integers of its own. [`Cores::metrics`] and [`Cores::tasks`] ask
//! the cores for them.
//!
//! ```
//! use anser::monitor::Counter;
//! use anser::sync::Cores;
//!
//! # anser::block_on(async {
//! let hits = Counter::new("cache_lookups_total", "Lookups.", &[("outcome", "hit")]);
//! hits.add(3);
//! let metrics = Cores::current()?.metrics().await?;
//! assert_eq!(metrics.sum("cache_lookups_total", &[]), 3.0);
//! # std::io::Result::Ok(()) }).unwrap().unwrap();
//! ```

mod metrics;
mod prometheus;
mod tasks;

use std::io;
use std::time::Duration;

pub use anser_reactor::log_limited;
pub use anser_reactor::monitor::{
    Awaited, Counter, Gauge, Histogram, Label, Latencies, Sample, TaskInfo, TaskState, Value,
    log_all_panics, report_panic,
};

pub use self::metrics::Metrics;
pub use self::tasks::{TaskCursor, TaskPage};
use crate::sync::Cores;
use crate::{task, time};

/// How long a worker has to answer.
const PATIENCE: Duration = Duration::from_secs(1);

impl Cores {
    /// Runs `work` on each of `workers`. One that is stalled or has stopped gives `None`.
    async fn ask<T: Send + 'static>(
        &self,
        workers: impl Iterator<Item = usize>,
        work: impl FnOnce() -> T + Clone + Send + 'static,
    ) -> io::Result<Vec<Option<T>>> {
        if !anser_reactor::task::on_loop() {
            return Err(crate::Failure::OffLoop.into());
        }
        let deadline = time::now() + PATIENCE;
        let ask = |worker| {
            let (cores, work) = (self.clone(), work.clone());
            // In the background, or a drain or `block_on` here would wait for a stalled worker.
            task::spawn_background(async move {
                time::timeout_at(deadline, cores.on_core(worker, work)).await.flatten().ok()
            })
        };
        let mut answers = Vec::new();
        for call in workers.map(ask).collect::<Vec<_>>() {
            answers.push(call.await?);
        }
        Ok(answers)
    }
}
