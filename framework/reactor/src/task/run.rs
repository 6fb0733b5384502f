//! Running a task, from its start to its end.
//!
//! ```text
//!          insert_task         resume             park
//! frame ───────────────▶ queued ─────▶ running ──────────▶ waiting ── wake ─▶ queued
//!                                         └── finish ─▶ ended ── its handle drops ─▶ gone
//! ```

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use anser_pool::Id;

use super::body::PooledBody;
use super::scheduler::{Running, Task, TaskFlags};
use super::{TaskId, Waiter, waker};
use crate::core::{Chore, Core, try_with_core, with_core};
use crate::link::Link;
use crate::monitor::report_panic;
use crate::operations::State;
use crate::waiting::{Begun, Held};
use crate::{Event, Failure, RecvMode, Wait};

/// A task taken out of the table to be resumed.
pub(crate) struct Resumption {
    id: Id,
    body: PooledBody,
    event: Option<Event>,
    outer: Running,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Returned,
    Panicked,
    Aborted,
    /// Aborted while its connection waited for the peer, which was owed nothing.
    AbortedReceiving,
}

impl Resumption {
    /// Resumes the task until it must wait. The core is not borrowed while it runs.
    #[inline]
    pub(crate) fn run(self) {
        let Self { id, body, mut event, outer } = self;
        let outer_id = waker::set_running(Some(id));
        let mut body = Some(body);
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            while let Some(running) = &mut body {
                let Some(wait) = running.as_mut().step(id, event) else {
                    return Some(Ending::Returned);
                };
                match with_core(|core| core.park(id.slot(), wait, &mut body, outer)) {
                    Ok(met) => event = met,
                    Err(ending) => return Some(ending),
                }
            }
            None
        }));
        let ending = outcome.unwrap_or_else(|panic| {
            report(panic);
            Some(Ending::Panicked)
        });
        if let Some(ending) = ending {
            finish(id.slot(), body, ending);
            with_core(|core| core.scheduler.running = outer);
        }
        waker::set_running(outer_id);
    }
}

/// Drops a task's frame now, or as soon as it stops running.
pub(crate) fn abort(task: Id) {
    let taken = try_with_core(|core| {
        let slot = core.scheduler.tasks.find(task)?;
        let task = &mut core.scheduler.tasks[slot];
        if task.flags.intersects(TaskFlags::RUNNING | TaskFlags::ENDED) {
            task.flags.insert(TaskFlags::ABORTED);
            return None;
        }
        task.flags.insert(TaskFlags::RUNNING);
        let (body, held) = (task.body.take(), std::mem::replace(&mut task.held, Held::PARKED));
        let receiving = task.socket.get().is_some_and(|socket| core.sockets.has_reader(socket));
        core.withdraw(held);
        Some((body, if receiving { Ending::AbortedReceiving } else { Ending::Aborted }))
    });
    if let Some((body, ending)) = taken.flatten() {
        finish(task.slot(), body, ending);
    }
}

fn finish(slot: u32, mut body: Option<PooledBody>, ending: Ending) {
    let awaited = ending == Ending::Returned
        && with_core(|core| core.scheduler.tasks[slot].flags.contains(TaskFlags::HAS_HANDLE));
    if !awaited {
        // Before the connection closes, since a destructor may still write to it.
        contain(|| drop(body.take()));
    }
    with_core(|core| core.end_task(slot, body, ending));
}

/// Runs the work that waited for the core's borrow to end.
#[cold]
pub(crate) fn run_chores(chores: &mut Vec<Chore>) {
    for chore in chores.drain(..) {
        contain(|| chore.run());
    }
}

/// Runs a user's code where a panic must harm nothing else.
#[inline]
pub(crate) fn contain(action: impl FnOnce()) {
    catch_unwind(AssertUnwindSafe(action)).unwrap_or_else(report);
}

#[cold]
fn report(panic: Box<dyn Any + Send>) {
    report_panic(&*panic);
    // The payload's destructor may panic too.
    contain(|| drop(panic));
}

impl Core {
    /// Adds a task that is queued, but not yet in the queue.
    #[inline]
    pub(crate) fn insert_task(&mut self, body: PooledBody, flags: TaskFlags, socket: Link) -> Id {
        if let Some(socket) = socket.get() {
            self.attach_task(socket);
        }
        let flags = flags | TaskFlags::QUEUED;
        let task =
            Task { body: Some(body), held: Held::PARKED, flags, socket, watchers: Link::NONE };
        self.scheduler.tasks.insert(task)
    }

    /// Takes out a queued task, unless its wait turns out to have no result yet.
    #[inline]
    pub(crate) fn resume(&mut self, slot: u32) -> Option<Resumption> {
        let task = self.scheduler.tasks.get_mut(slot)?;
        let (flags, held) = (task.flags, task.held);
        task.flags.remove(TaskFlags::QUEUED);
        if !flags.contains(TaskFlags::QUEUED) || flags.contains(TaskFlags::ENDED) {
            return None;
        }
        let outer = std::mem::replace(&mut self.scheduler.running, Running::new(slot, flags));
        let Some(event) = self.claim(held) else {
            self.scheduler.running = outer;
            return None;
        };
        let task = &mut self.scheduler.tasks[slot];
        task.flags.insert(TaskFlags::STARTED | TaskFlags::RUNNING);
        task.held = Held::PARKED;
        let body = task.body.take().expect("a queued task is not running");
        let event = flags.contains(TaskFlags::STARTED).then_some(event);
        Some(Resumption { id: self.scheduler.tasks.id(slot), body, event, outer })
    }

    /// Answers the running task's wait at once, or takes its body back until there is an answer.
    #[inline]
    fn park(
        &mut self,
        slot: u32,
        wait: Wait,
        body: &mut Option<PooledBody>,
        outer: Running,
    ) -> Result<Option<Event>, Ending> {
        let task = &self.scheduler.tasks[slot];
        if task.flags.contains(TaskFlags::ABORTED) {
            return Err(Ending::Aborted);
        }
        if let Wait::Recv { conn, mode } = wait
            && (matches!(mode, RecvMode::MoveTo(_)) || self.balancer.is_active())
            && task.flags.contains(TaskFlags::MOVABLE)
            && !task.flags.contains(TaskFlags::CANCELLED)
            && let Some(socket) = task.socket.get()
        {
            self.plan_move(conn, socket, mode);
        }
        let mut held = match self.begin(wait, Waiter::task(slot)) {
            Begun::Met(event) => return Ok(Some(event)),
            Begun::Held(held) => held,
        };
        self.note_parked(&mut held);
        let task = &mut self.scheduler.tasks[slot];
        task.flags.remove(TaskFlags::RUNNING);
        (task.body, task.held) = (body.take(), held);
        self.scheduler.running = outer;
        Ok(None)
    }

    /// `result` is the body, if a handle is to take a result from it.
    fn end_task(&mut self, slot: u32, result: Option<PooledBody>, ending: Ending) {
        let task = &mut self.scheduler.tasks[slot];
        task.flags.remove(TaskFlags::RUNNING);
        task.flags.insert(TaskFlags::ENDED);
        task.flags.set(TaskFlags::PANICKED, ending == Ending::Panicked);
        task.body = result;
        let (flags, socket) = (task.flags, task.socket.take());
        let mut watchers = std::mem::take(&mut task.watchers);
        self.operations.complete(&mut watchers, &mut self.scheduler, |_| Some(Event::Ready(0)));
        if !flags.contains(TaskFlags::HAS_HANDLE) {
            self.scheduler.tasks.remove(slot);
        }
        if let Some(socket) = socket {
            if flags.contains(TaskFlags::HANDLER) {
                self.end_handler(socket, matches!(ending, Ending::Panicked | Ending::Aborted));
            }
            self.detach_task(socket);
        }
    }

    /// The key of an operation that waits for the end of `task`, or the answer at once.
    pub(crate) fn begin_join(&mut self, task: TaskId, waiter: Waiter) -> Result<u32, Event> {
        if task.0.core() != self.seat.number() {
            return Err(Event::Failed(Failure::OffLoop));
        }
        let slot = self.scheduler.tasks.find(task.0).ok_or(Event::Ready(0))?;
        let task = &mut self.scheduler.tasks[slot];
        if task.flags.contains(TaskFlags::ENDED) {
            return Err(Event::Ready(0));
        }
        Ok(self.operations.enlist(&mut task.watchers, waiter, State::OnTask(slot)))
    }

    pub(crate) fn unwatch_task(&mut self, slot: u32, key: u32) {
        self.operations.delist(&mut self.scheduler.tasks[slot].watchers, key);
    }
}
