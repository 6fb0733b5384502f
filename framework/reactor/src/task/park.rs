//! Parking: a wait for a token that anyone with the task's id can give.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use anser_pool::Id;

use super::{Gate, Scheduler, TaskFlags, waker};
use crate::core::{Chore, try_with_core, with_core};
use crate::{Failure, Polled};

/// Waits until this task is [unparked](super::TaskId::unpark), or returns at once if it has been
/// since the last time. It never returns without that, unless the task is cancelled.
pub fn park() -> Polled<Park> {
    Polled(Park { gate: Gate::default(), stored_for: None })
}

/// The future behind [`park`].
#[derive(Debug)]
pub struct Park {
    gate: Gate,
    /// The task under whose id a combinator's waker is stored.
    stored_for: Option<Id>,
}

impl Future for Park {
    type Output = io::Result<()>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { gate, stored_for } = self.get_mut();
        let task = waker::running().ok_or(Failure::OffLoop)?;
        gate.poll(cx, |cx| {
            let mut foreign = waker::foreign(cx.waker());
            with_core(|core| {
                let flags = &mut core.scheduler.tasks[task.slot()].flags;
                if flags.contains(TaskFlags::UNPARKED) {
                    flags.remove(TaskFlags::UNPARKED);
                    return Poll::Ready(Ok(()));
                }
                if foreign.is_some() {
                    *stored_for = Some(task);
                    let stored = core.scheduler.parked.entry(task).or_default();
                    let known = stored.iter().any(|stored| stored.will_wake(cx.waker()));
                    stored.extend(foreign.take_if(|_| !known));
                }
                Poll::Pending
            })
        })
    }
}

impl Drop for Park {
    fn drop(&mut self) {
        // Any other park of the task is woken without cause, and stores its waker again.
        self.stored_for.map(|task| try_with_core(|core| core.scheduler.wake_parked(task)));
    }
}

impl Scheduler {
    pub(crate) fn unpark(&mut self, task: Id) {
        if let Some(slot) = self.tasks.find(task) {
            self.tasks[slot].flags.insert(TaskFlags::UNPARKED);
            self.wake_id(task);
            self.wake_parked(task);
        }
    }

    fn wake_parked(&mut self, task: Id) {
        if let Some(wakers) = self.parked.remove(&task) {
            self.chores.extend(wakers.into_iter().map(Chore::Wake));
        }
    }
}
