//! Seeing inside a core: its figures, what its tasks wait for, and who holds it up.
//!
//! A core only counts, in plain integers. Whoever wants the figures runs [`read`] on it.

mod latency;
mod log;
#[allow(unsafe_code)]
mod pulse;
mod series;
mod tally;
mod tasks;
mod watchdog;

pub use self::latency::{Histogram, Latencies};
pub use self::log::{LogLimiter, log_all_panics, report_panic};
pub(crate) use self::pulse::Pulse;
pub use self::pulse::{Label, Pulses};
pub use self::series::{Counter, Gauge, Sample, Value};
pub(crate) use self::tally::Tally;
pub use self::tally::{Shed, read};
pub(crate) use self::tasks::{ArmedWaits, Stamp};
pub use self::tasks::{Awaited, TaskInfo, TaskState, list_tasks};
pub use self::watchdog::Watchdog;
