//! Prometheus's text format, version 0.0.4.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::time::Duration;

use super::{Metrics, Sample, Value};

/// The buckets' upper bounds, in microseconds.
const BOUNDS: [u64; 20] = [
    10, 25, 50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000,
    500_000, 1_000_000, 2_500_000, 5_000_000, 10_000_000, 60_000_000,
];

impl Metrics {
    /// The content type of [`to_prometheus`](Self::to_prometheus).
    pub const PROMETHEUS_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

    /// The figures in Prometheus's text format, each with the label `worker`.
    pub fn to_prometheus(&self) -> String {
        let mut text = String::new();
        self.write(&mut text).expect("a string takes any text");
        text
    }

    fn write(&self, out: &mut String) -> fmt::Result {
        write_heading(out, "anser_worker_up", "Whether the worker answered in time.", "gauge")?;
        let mut families = BTreeMap::<_, Vec<_>>::new();
        for (worker, samples) in self.workers().enumerate() {
            let up = u8::from(samples.is_some());
            writeln!(out, "anser_worker_up{{worker=\"{worker}\"}} {up}")?;
            for sample in samples.unwrap_or_default() {
                families.entry(sample.name).or_default().push((worker, sample));
            }
        }
        for (name, members) in families {
            let (_, first) = members[0];
            let kind = match first.value {
                Value::Counter(_) | Value::Time(_) => "counter",
                Value::Gauge(_) => "gauge",
                Value::Histogram(_) => "histogram",
            };
            write_heading(out, name, first.help, kind)?;
            members.into_iter().try_for_each(|(worker, it)| write_sample(out, worker, it))?;
        }
        Ok(())
    }
}

fn write_heading(out: &mut String, name: &str, help: &str, kind: &str) -> fmt::Result {
    writeln!(out, "# HELP {name} {}\n# TYPE {name} {kind}", escape(help))
}

fn write_sample(out: &mut String, worker: usize, sample: &Sample) -> fmt::Result {
    let (name, mut labels) = (sample.name, format!("worker=\"{worker}\""));
    for (key, value) in &sample.labels {
        write!(labels, ",{key}=\"{}\"", escape(value).replace('"', "\\\""))?;
    }
    match &sample.value {
        Value::Counter(count) => writeln!(out, "{name}{{{labels}}} {count}"),
        Value::Time(time) => writeln!(out, "{name}{{{labels}}} {}", time.as_secs_f64()),
        Value::Gauge(level) => writeln!(out, "{name}{{{labels}}} {level}"),
        Value::Histogram(latencies) => {
            for bound in BOUNDS.map(Duration::from_micros) {
                let (seconds, count) = (bound.as_secs_f64(), latencies.count_up_to(bound));
                writeln!(out, "{name}_bucket{{{labels},le=\"{seconds}\"}} {count}")?;
            }
            writeln!(out, "{name}_bucket{{{labels},le=\"+Inf\"}} {}", latencies.count())?;
            writeln!(out, "{name}_sum{{{labels}}} {}", latencies.sum().as_secs_f64())?;
            writeln!(out, "{name}_count{{{labels}}} {}", latencies.count())
        }
    }
}

fn escape(text: &str) -> String {
    text.replace('\\', "\\\\").replace('\n', "\\n")
}
