//! The figures of all workers together.

use std::io;

use super::{Latencies, Sample, Value};
use crate::sync::Cores;

/// The figures of a server's workers at one moment.
#[derive(Clone, Debug)]
pub struct Metrics(Vec<Option<Vec<Sample>>>);

impl Cores {
    /// Gathers each worker's figures. A worker that does not answer within a second is left out.
    ///
    /// This needs a loop: await it in a handler, or in [`block_on`](crate::block_on).
    pub async fn metrics(&self) -> io::Result<Metrics> {
        self.ask(0..self.count(), anser_reactor::monitor::read).await.map(Metrics)
    }
}

impl Metrics {
    /// Each worker's figures, or `None` for one that did not answer.
    pub fn workers(&self) -> impl ExactSizeIterator<Item = Option<&[Sample]>> {
        self.0.iter().map(Option::as_deref)
    }

    /// The sum over all workers of the figures with that name that have at least those labels.
    /// A time counts in seconds, and a histogram by how many times it holds.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        self.matching(name, labels).fold(0.0, |sum, value| match value {
            Value::Counter(count) => sum + *count as f64,
            Value::Time(time) => sum + time.as_secs_f64(),
            Value::Gauge(level) => sum + *level as f64,
            Value::Histogram(latencies) => sum + latencies.count() as f64,
        })
    }

    /// Like [`sum`](Self::sum), for the times in histograms.
    pub fn latencies(&self, name: &str, labels: &[(&str, &str)]) -> Latencies {
        let mut all = Latencies::default();
        for value in self.matching(name, labels) {
            if let Value::Histogram(latencies) = value {
                all.merge(latencies);
            }
        }
        all
    }

    fn matching(&self, name: &str, labels: &[(&str, &str)]) -> impl Iterator<Item = &Value> {
        let samples = self.0.iter().flatten().flatten().filter(move |sample| {
            let has = |label| sample.labels.iter().any(|(key, value)| (*key, &**value) == label);
            sample.name == name && labels.iter().copied().all(has)
        });
        samples.map(|sample| &sample.value)
    }
}
