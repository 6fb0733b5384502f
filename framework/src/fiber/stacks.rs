//! Fibers' stacks: a limit for the process, and spare ones on each core.

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicUsize, Ordering};

use corosensei::stack::DefaultStack;

use super::{Fiber, Run};

/// A spare stack keeps the pages that it has touched, so a core keeps only this many.
const SPARES_MAX: usize = 64;

thread_local! {
    /// Each with the size that was asked for.
    static SPARES: RefCell<Vec<(usize, DefaultStack)>> = const { RefCell::new(Vec::new()) };
}

/// A supply of stacks, for fibers that need another size or limit than [`run`](super::run) gives.
///
/// Only the pages that a fiber touches take memory. One that overflows its stack hits a guard
/// page, and the process ends with `SIGSEGV`.
#[derive(Debug)]
pub struct Stacks {
    size: usize,
    count_max: usize,
    count: AtomicUsize,
}

/// One place under a supply's limit.
pub(super) struct Permit(&'static Stacks);

impl Stacks {
    /// Stacks of `size` bytes, of which all cores together use at most `count_max` at once.
    pub const fn new(size: usize, count_max: usize) -> Self {
        Self { size, count_max, count: AtomicUsize::new(0) }
    }

    /// Runs `body` on one of these stacks, once the result is awaited. A panic is passed on.
    ///
    /// Fails with `QuotaExceeded` if all are in use.
    ///
    /// # Safety
    ///
    /// As for [`run`](super::run).
    pub unsafe fn run<T: 'static>(
        &'static self,
        body: impl FnOnce(&Fiber<'_>) -> io::Result<T> + 'static,
    ) -> Run<T> {
        Run { stacks: self, body: Some(Box::new(body)), started: None }
    }

    pub(super) fn take(&'static self) -> io::Result<(DefaultStack, Permit)> {
        let Self { size, count_max, .. } = *self;
        let permit = Permit(self);
        if self.count.fetch_add(1, Ordering::Relaxed) >= count_max {
            let message =
                format!("all {count_max} fiber stacks are in use; see `fiber::Stacks` for more");
            return Err(io::Error::new(ErrorKind::QuotaExceeded, message));
        }
        let spare = SPARES.try_with(|spares| {
            let mut spares = spares.borrow_mut();
            let index = spares.iter().rposition(|spare| spare.0 == size)?;
            Some(spares.swap_remove(index).1)
        });
        let stack = spare.ok().flatten().map_or_else(|| DefaultStack::new(size), Ok);
        let stack = stack.map_err(|error| {
            let remedy = "use fewer fibers, or raise vm.max_map_count";
            io::Error::new(error.kind(), format!("cannot map a fiber's stack: {error}; {remedy}"))
        })?;
        Ok((stack, permit))
    }
}

impl Permit {
    pub(super) fn give_back(self, stack: DefaultStack) {
        // A thread that is ending unmaps it instead.
        let _ = SPARES.try_with(|spares| {
            let mut spares = spares.borrow_mut();
            if spares.len() < SPARES_MAX {
                spares.push((self.0.size, stack));
            }
        });
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.count.fetch_sub(1, Ordering::Relaxed);
    }
}
