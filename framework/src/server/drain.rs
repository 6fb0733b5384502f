//! The timing of a drain.
//!
//! ```text
//! not ready ── delay ──▶ not accepting ───────────── timeout ─────────────▶ the rest is dropped
//!                              └── spread ── grace ──▶ no idle connection
//! ```

use std::time::Duration;

use super::Server;

/// Time for a request that is on its way.
const GRACE: Duration = Duration::from_millis(250);
/// Nobody waits for a server that has an heir. So it can afford to tell more clients to leave in
/// an answer, which is safe, and to close fewer in silence, which can cross a request.
const GRACE_BESIDE_AN_HEIR: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub(super) struct DrainTimes {
    pub(super) delay: Duration,
    pub(super) spread: Duration,
    /// How long a connection at rest must be silent to be closed.
    pub(super) grace: Duration,
    pub(super) timeout: Duration,
}

impl Server {
    /// How long a drain goes on serving as before, while it says that it is not
    /// [ready](crate::ServerHandle::is_ready): time for a balancer to notice. None by default.
    pub fn drain_delay(mut self, delay: Duration) -> Self {
        self.drain.delay = delay;
        self
    }

    /// Has a drain close connections [at rest](crate::net::Recv::at_rest), and WebSockets, evenly
    /// over `window`, so that their clients do not all come back at once. It must be shorter than
    /// the [timeout](Self::drain_timeout). None by default.
    pub fn drain_spread(mut self, window: Duration) -> Self {
        self.drain.spread = window;
        self
    }

    /// How long a drain lets work go on once accepting has stopped, before it drops what is
    /// left. 30 s by default.
    pub fn drain_timeout(mut self, timeout: Duration) -> Self {
        self.drain.timeout = timeout;
        self
    }
}

impl DrainTimes {
    /// After a restart, which a balancer has no need to notice.
    pub(super) fn beside_an_heir(self) -> Self {
        Self { delay: Duration::ZERO, grace: GRACE_BESIDE_AN_HEIR, ..self }
    }
}

impl Default for DrainTimes {
    fn default() -> Self {
        let (delay, spread) = (Duration::ZERO, Duration::ZERO);
        Self { delay, spread, grace: GRACE, timeout: Duration::from_secs(30) }
    }
}
