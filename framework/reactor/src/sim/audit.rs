//! Looking through a core's tables for what should not be there.

use crate::core::Core;

/// Lists the counts that are not zero.
pub(super) fn nonzero(counts: &[(usize, &str)]) -> Option<String> {
    let found = counts.iter().filter(|(count, _)| *count > 0);
    let parts: Vec<_> = found.map(|(count, what)| format!("{what}: {count}")).collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

impl Core {
    /// What a sleeping core is waiting for.
    pub(super) fn describe(&self) -> String {
        let sockets = self.sockets.census();
        let counts = [
            (self.scheduler.tasks.len(), "tasks"),
            (sockets.open, "open sockets"),
            (sockets.receiving, "receives"),
            (sockets.sending, "sockets with output"),
            (sockets.closing, "closing sockets"),
            (self.timers.len(), "timers"),
        ];
        nonzero(&counts).unwrap_or_default()
    }

    /// What a core with nothing to do has left undone. A timeout might hide it later.
    pub(super) fn neglected(&self) -> Option<String> {
        nonzero(&[(self.sockets.census().in_transition, "sockets half closed or half moved")])
    }

    /// What is left once all tasks and locals are dropped. Only a socket that is on its way
    /// to being closed may be, with its timer.
    pub(super) fn leaks(&self) -> Option<String> {
        let sockets = self.sockets.census();
        nonzero(&[
            (self.scheduler.tasks.len(), "task slots"),
            (sockets.open + sockets.referred_to, "socket slots"),
            (sockets.stray_guest_ids, "ids of moved connections"),
            (self.timers.len().abs_diff(sockets.timers), "timers"),
            (self.operations.len(), "operations"),
            (self.scheduler.stored_wakers(), "stored wakers"),
            (self.in_flight, "waits in flight"),
        ])
    }
}
