//! What a core shows of its work to other threads, for a few plain stores.
//!
//! ```text
//!              begin_turn                    sight
//!   running ◀───────────── waiting ───────────────────▶ unwatched
//!     ▲  └──── end_turn ─────▲                              │
//!     └────────────── begin_turn, which sets the alarm ─────┘
//! ```

use std::any::type_name;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU64};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{fmt, ptr};

use anser_pool::Id;

use super::watchdog::Alarm;
use crate::Seat;
use crate::time::Instant;

/// The name under which code is reported if it stalls its core or panics.
///
/// Each task runs under the name of its function. A protocol that calls handlers of its own
/// can [enter](Self::enter) a more exact one.
#[derive(Clone, Copy)]
pub struct Label(&'static Name);

enum Name {
    Type(fn() -> &'static str),
    Text(String),
}

impl Label {
    /// A label that says `text`. Each distinct text is kept for good, so make labels while
    /// setting up, and never from a peer's input.
    pub fn new(text: &str) -> Self {
        static KNOWN: Mutex<BTreeMap<String, Label>> = Mutex::new(BTreeMap::new());
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let leak = || Self(Box::leak(Box::new(Name::Text(text.to_owned()))));
        *known.entry(text.to_owned()).or_insert_with(leak)
    }

    #[inline]
    pub(crate) fn of<T>() -> Self {
        Self(const { &Name::Type(type_name::<T>) })
    }

    /// Names what runs on this core, until the task waits or another label is entered.
    #[inline]
    pub fn enter(self) {
        if let Some(pulse) = CURRENT.get() {
            pulse.label.store(ptr::from_ref(self.0).cast_mut(), Release);
        }
    }

    pub(crate) fn current() -> Option<Self> {
        CURRENT.get()?.label()
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            Name::Type(name) => function_of(name()),
            Name::Text(text) => text,
        })
    }
}

impl fmt::Debug for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Label({self})")
    }
}

/// The function that a future or a frame comes from. The last closure in the name of its type,
/// which can run to pages, is that function's body.
fn function_of(type_name: &str) -> &str {
    const CLOSURE: &str = "::{{closure}}";
    let Some((head, _)) = type_name.rsplit_once(CLOSURE) else { return type_name };
    let mut depth = 0;
    let before = head.rfind(|character| {
        depth += i32::from(character == '>') - i32::from(character == '<');
        depth < 0 || depth == 0 && character == ' '
    });
    head[before.map_or(0, |before| before + 1)..].trim_end_matches(CLOSURE)
}

#[repr(align(128))]
pub(crate) struct Pulse {
    state: AtomicU8,
    /// Goes up whenever the loop has the core back from a task.
    beats: AtomicU64,
    /// Null, or a `&'static Name`.
    label: AtomicPtr<Name>,
    alarm: Mutex<Option<Arc<Alarm>>>,
    /// When the core next puts the alarm back, in nanoseconds.
    postponement_due: AtomicU64,
    /// The watchdog's findings: the count of stalls, and the nanoseconds of the one under way.
    pub(super) stalls: AtomicU64,
    pub(super) held: AtomicU64,
}

const WAITING: u8 = 0;
const RUNNING: u8 = 1;
const UNWATCHED: u8 = 2;

/// Static, so that a task reaches its core's without borrowing the core.
static PULSES: [Pulse; Id::CORES_MAX] = [const {
    Pulse {
        state: AtomicU8::new(WAITING),
        beats: AtomicU64::new(0),
        label: AtomicPtr::new(ptr::null_mut()),
        alarm: Mutex::new(None),
        postponement_due: AtomicU64::new(u64::MAX),
        stalls: AtomicU64::new(0),
        held: AtomicU64::new(0),
    }
}; Id::CORES_MAX];

thread_local! {
    /// The pulse of the core whose tasks this thread is running.
    static CURRENT: Cell<Option<&'static Pulse>> = const { Cell::new(None) };
}

impl Pulse {
    #[inline]
    pub(crate) fn of(core: u16) -> &'static Self {
        &PULSES[usize::from(core)]
    }

    /// Forgets what was found about an earlier loop with the same number.
    pub(crate) fn reset(&self) {
        self.stalls.store(0, Relaxed);
    }

    #[inline]
    pub(crate) fn begin_turn(&'static self, now: Instant) {
        CURRENT.set(Some(self));
        if self.state.swap(RUNNING, AcqRel) == UNWATCHED
            || now.nanos() >= self.postponement_due.load(Relaxed)
        {
            self.postpone_alarm(now);
        }
    }

    #[inline]
    pub(crate) fn beat(&self) {
        self.label.store(ptr::null_mut(), Relaxed);
        // Only this core writes it.
        self.beats.store(self.beats.load(Relaxed) + 1, Relaxed);
    }

    #[inline]
    pub(crate) fn end_turn(&self) {
        self.state.store(WAITING, Release);
        CURRENT.set(None);
    }

    #[cold]
    fn postpone_alarm(&self, now: Instant) {
        let alarm = self.alarm.lock().unwrap_or_else(PoisonError::into_inner);
        let due = alarm.as_ref().map_or(Instant::NEVER, |alarm| now + alarm.set() / 2);
        self.postponement_due.store(due.nanos(), Relaxed);
    }

    pub(super) fn set_alarm(&self, alarm: Option<Arc<Alarm>>) {
        *self.alarm.lock().unwrap_or_else(PoisonError::into_inner) = alarm;
    }

    /// If the core is not running tasks, its next turn will set the alarm.
    pub(super) fn sight(&self) -> Sighting {
        let state = self.state.compare_exchange(WAITING, UNWATCHED, AcqRel, Acquire);
        let running = state == Err(RUNNING);
        Sighting { running, label: self.label(), beats: self.beats.load(Relaxed) }
    }

    fn label(&self) -> Option<Label> {
        // SAFETY: Only `Label::enter` stores a pointer other than null, from a `&'static Name`,
        // and its release pairs with this acquire.
        unsafe { self.label.load(Acquire).as_ref() }.map(Label)
    }
}

/// A pulse at one moment.
#[derive(Clone, Copy)]
pub(super) struct Sighting {
    pub(super) running: bool,
    pub(super) beats: u64,
    pub(super) label: Option<Label>,
}

/// The pulses of a team's cores, for any thread to look at.
pub struct Pulses(Seat);

impl Pulses {
    /// Those of the team that `seat` is in, whose numbers stay reserved meanwhile.
    pub fn of(seat: &Seat) -> Self {
        Self(seat.duplicate())
    }

    /// For each core, how long the task that is stalling it has run, as far as a watchdog knows.
    pub fn holds(&self) -> impl Iterator<Item = Duration> {
        self.iter().map(|pulse| Duration::from_nanos(pulse.held.load(Relaxed)))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &'static Pulse> {
        self.0.team_numbers().iter().copied().map(Pulse::of)
    }
}

impl Clone for Pulses {
    fn clone(&self) -> Self {
        Self::of(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::function_of;

    #[test]
    fn function_is_found_in_the_name_of_a_type() {
        assert_eq!(function_of("a::Sleep"), "a::Sleep");
        assert_eq!(function_of("a::f::{{closure}}::{{closure}}"), "a::f");
        assert_eq!(function_of("Timeout<a::f<u8, u16>::{{closure}}>"), "a::f<u8, u16>");
        let frame = "Machine<S<b::g::{{closure}}>, <A as B>::f::{{closure}}, Event>";
        assert_eq!(function_of(frame), "<A as B>::f");
    }
}
