//! Seeing every panic in a run, whoever catches it.
//!
//! The loop contains a handler's panic, and so does a protocol that answers with an error.
//! Only the panic hook sees them all.

use std::cell::Cell;
use std::panic;
use std::sync::Once;

/// What a panic on this thread means.
#[derive(Clone, Copy)]
pub(super) enum Stance {
    Unwatched,
    Fatal,
    /// It is not even printed, since a sweep would print thousands.
    Allowed,
}

thread_local! {
    pub(super) static STANCE: Cell<Stance> = const { Cell::new(Stance::Unwatched) };
    static FIRST: Cell<Option<String>> = const { Cell::new(None) };
    static LAST_ALLOWED: Cell<Option<String>> = const { Cell::new(None) };
}

/// Puts our hook in front of the process's, once.
pub(super) fn watch() {
    static HOOKED: Once = Once::new();
    HOOKED.call_once(|| {
        let outer = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let text = || info.to_string().replacen('\n', " ", 1);
            match STANCE.get() {
                Stance::Unwatched => {}
                Stance::Fatal => FIRST.set(FIRST.take().or_else(|| Some(text()))),
                Stance::Allowed => return LAST_ALLOWED.set(Some(text())),
            }
            outer(info);
        }));
    });
}

/// The first fatal panic since the last call.
pub(super) fn take_fatal() -> Option<String> {
    FIRST.take()
}

/// The panic that nothing has contained, which is fatal even where others are allowed.
pub(super) fn take_uncontained() -> String {
    take_fatal().or_else(|| LAST_ALLOWED.take()).unwrap_or_else(|| "panicked".into())
}
