//! Figures that a protocol or a program adds to its core's own.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::{Histogram, Latencies};
use crate::core::try_with_core;
use crate::log_limited;

/// Bounds the memory and the scrape of a program that makes labels from its peers' input.
const SERIES_MAX: usize = 10_000;

/// One figure of one core.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sample {
    /// Its name, as Prometheus has it.
    pub name: &'static str,
    /// What it measures.
    pub help: &'static str,
    /// What tells it from others of that name.
    pub labels: Vec<(&'static str, String)>,
    /// Its reading.
    pub value: Value,
}

/// The reading of a [`Sample`].
#[derive(Clone, Debug)]
pub enum Value {
    /// A count that only grows.
    Counter(u64),
    /// A time that only grows.
    Time(Duration),
    /// A level that rises and falls.
    Gauge(i64),
    /// How long things took.
    Histogram(Latencies),
}

/// A count that only grows: a plain integer of this core's.
#[derive(Clone, Debug, Default)]
pub struct Counter(Rc<Cell<u64>>);

impl Counter {
    /// This core's counter with that name and those labels, which starts at 0 and lasts as long
    /// as the core. This is a search, so keep the result.
    ///
    /// Names are made of letters, digits and `_`. If one is not, or is in use for another kind
    /// of figure, or the core has 10,000 figures, an error is logged and this one is never read.
    pub fn new(name: &'static str, help: &'static str, labels: &[(&'static str, &str)]) -> Self {
        match register(name, help, labels, Meter::Counter(Self::default())) {
            Some(Meter::Counter(counter)) => counter,
            _ => Self::default(),
        }
    }

    /// Adds to the count.
    #[inline]
    pub fn add(&self, count: u64) {
        self.0.set(self.0.get().wrapping_add(count));
    }
}

/// A level that rises and falls: a plain integer of this core's.
#[derive(Clone, Debug, Default)]
pub struct Gauge(Rc<Cell<i64>>);

impl Gauge {
    /// This core's gauge with that name and those labels. See [`Counter::new`].
    pub fn new(name: &'static str, help: &'static str, labels: &[(&'static str, &str)]) -> Self {
        match register(name, help, labels, Meter::Gauge(Self::default())) {
            Some(Meter::Gauge(gauge)) => gauge,
            _ => Self::default(),
        }
    }

    /// Replaces the level.
    #[inline]
    pub fn set(&self, level: i64) {
        self.0.set(level);
    }

    /// Raises the level, or lowers it.
    #[inline]
    pub fn add(&self, change: i64) {
        self.set(self.0.get().wrapping_add(change));
    }
}

#[derive(Clone)]
pub(super) enum Meter {
    Counter(Counter),
    Gauge(Gauge),
    Histogram(Histogram),
}

type Labels = Vec<(&'static str, String)>;

#[derive(Default)]
pub(super) struct Registry(BTreeMap<(&'static str, Labels), (&'static str, Meter)>);

/// The meter that this core has under that name and those labels, which is `new` if it had none.
pub(super) fn register(
    name: &'static str,
    help: &'static str,
    labels: &[(&'static str, &str)],
    new: Meter,
) -> Option<Meter> {
    let mut labels: Labels = labels.iter().map(|&(key, value)| (key, value.to_owned())).collect();
    labels.sort();
    let found = try_with_core(|core| core.tally.registry.find_or_add(name, help, labels, new))?;
    found.inspect_err(|fault| log_limited!(error, name, "a metric is left out: {fault}")).ok()
}

impl Registry {
    fn find_or_add(
        &mut self,
        name: &'static str,
        help: &'static str,
        labels: Labels,
        new: Meter,
    ) -> Result<Meter, &'static str> {
        let keys = || labels.iter().map(|(key, _)| *key);
        if !keys().chain([name]).all(is_name) {
            return Err("a name must be letters, digits and `_`, and start with no digit");
        }
        if keys().any(|key| key == "worker" || key == "le") || !keys().is_sorted_by(|a, b| a < b) {
            return Err("labels must differ from each other, from `worker` and from `le`");
        }
        if let Some(((next, _), (_, meter))) = self.0.range((name, Vec::new())..).next()
            && *next == name
            && std::mem::discriminant(meter) != std::mem::discriminant(&new)
        {
            return Err("its name is in use for another kind of metric");
        }
        let key = (name, labels);
        if self.0.len() >= SERIES_MAX && !self.0.contains_key(&key) {
            return Err("the core has too many");
        }
        Ok(self.0.entry(key).or_insert((help, new)).1.clone())
    }

    pub(super) fn read(&self) -> impl Iterator<Item = Sample> {
        self.0.iter().map(|((name, labels), (help, meter))| {
            let value = match meter {
                Meter::Counter(counter) => Value::Counter(counter.0.get()),
                Meter::Gauge(gauge) => Value::Gauge(gauge.0.get()),
                Meter::Histogram(histogram) => Value::Histogram(histogram.read()),
            };
            Sample { name, help, labels: labels.clone(), value }
        })
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
