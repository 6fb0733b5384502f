//! Handles on tasks.

use std::marker::PhantomData;
use std::{fmt, io};

use anser_coro::{Coroutine, Step};
use anser_pool::Id;

use super::body::PooledBody;
use super::{TaskFlags, run};
use crate::core::try_with_core;
use crate::mailbox::Mailbox;
use crate::{Armed, Event, Failure, Until, Wait};

/// Names a task. Once the task has ended, its methods do nothing. Nor do they on another
/// core, but for [`unpark`](Self::unpark).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct TaskId(pub(crate) Id);

impl TaskId {
    /// Waits until the task has ended, in whatever way. Fails on another core.
    pub fn ended(self) -> Until {
        Until(Wait::Ended { task: self })
    }

    /// Whether the task is on this core and has yet to end.
    pub fn is_live(self) -> bool {
        let live = try_with_core(|core| {
            let tasks = &core.scheduler.tasks;
            tasks.find(self.0).is_some_and(|slot| !tasks[slot].flags.contains(TaskFlags::ENDED))
        });
        live.unwrap_or(false)
    }

    /// Asks the task to stop: the waits that it is in, or else its next one, fail with
    /// `ECANCELED`. Later waits work, so that it can clean up.
    pub fn cancel(self) {
        try_with_core(|core| {
            if let Some(slot) = core.scheduler.tasks.find(self.0) {
                core.scheduler.tasks[slot].flags.insert(TaskFlags::CANCELLED);
                core.scheduler.wake_id(self.0);
            }
        });
    }

    /// Ends the task's [`park`](super::park), or else its next one. It works from any thread.
    pub fn unpark(self) {
        let here = try_with_core(|core| {
            (core.seat.number() == self.0.core()).then(|| core.scheduler.unpark(self.0))
        });
        here.flatten().unwrap_or_else(|| Mailbox::of(self.0.core()).unpark(self.0));
    }

    /// Drops the task where it waits: at once, or at its next wait if it is running.
    pub fn abort(self) {
        run::abort(self.0);
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

/// Await it for a task's result: an error if the task panicked or was aborted.
///
/// Dropping the handle lets the task run on.
#[derive(Debug)]
pub struct JoinHandle<T> {
    task: TaskId,
    /// The result lies in this core's pool.
    on_this_core: PhantomData<*const T>,
}

impl<T> JoinHandle<T> {
    pub(super) fn new(task: TaskId) -> Self {
        Self { task, on_this_core: PhantomData }
    }

    /// The task's id.
    pub fn id(&self) -> TaskId {
        self.task
    }

    /// Gives up the result, and keeps the id, which is `Copy` and `Send`.
    pub fn detach(self) -> TaskId {
        self.task
    }

    /// Whether the task has ended.
    pub fn is_finished(&self) -> bool {
        !self.task.is_live()
    }

    /// See [`TaskId::cancel`].
    pub fn cancel(&self) {
        self.task.cancel();
    }

    /// See [`TaskId::abort`].
    pub fn abort(&self) {
        self.task.abort();
    }
}

impl<T: 'static> JoinHandle<T> {
    /// The result if the task has ended, or else the handle again.
    #[inline]
    pub fn try_join(self) -> Result<io::Result<T>, Self> {
        if self.task.is_live() {
            return Err(self);
        }
        Ok(std::mem::ManuallyDrop::new(self).take_result())
    }

    #[inline]
    fn take_result(&self) -> io::Result<T> {
        let (body, flags) = let_go(self.task).ok_or(Failure::OffLoop)?;
        let mut output = None;
        if let Some(mut body) = body {
            body.as_mut().take_output(&mut output);
        }
        output.ok_or_else(|| match flags.contains(TaskFlags::PANICKED) {
            true => io::Error::other("the task panicked"),
            false => Failure::Cancelled.into(),
        })
    }
}

/// Ends a handle's claim on its task's slot, and returns what an ended task left there.
fn let_go(task: TaskId) -> Option<(Option<PooledBody>, TaskFlags)> {
    try_with_core(|core| {
        let tasks = &mut core.scheduler.tasks;
        let slot = tasks.find(task.0)?;
        tasks[slot].flags.remove(TaskFlags::HAS_HANDLE);
        let ended = tasks[slot].flags.contains(TaskFlags::ENDED).then(|| tasks.remove(slot))?;
        Some((ended.body, ended.flags))
    })?
}

impl<T> Drop for JoinHandle<T> {
    #[inline]
    fn drop(&mut self) {
        let_go(self.task);
    }
}

impl<T: 'static> Coroutine for JoinHandle<T> {
    type Yield = Wait;
    type Resume = Event;
    type Output = io::Result<T>;

    fn start(&mut self, (): &mut ()) -> Step<Wait, io::Result<T>> {
        Step::Yield(Wait::Ended { task: self.task })
    }

    fn resume(&mut self, (): &mut (), event: Event) -> Step<Wait, io::Result<T>> {
        Step::Done(event.into_result().and_then(|_| self.take_result()))
    }
}

impl<T: 'static> IntoFuture for JoinHandle<T> {
    type Output = io::Result<T>;
    type IntoFuture = Armed<Self>;

    fn into_future(self) -> Armed<Self> {
        Armed::new(self)
    }
}
