//! Tasks: frames that one core's loop resumes in turn.

#[allow(unsafe_code)]
pub(crate) mod body;
mod handle;
mod park;
pub(crate) mod run;
mod scheduler;
#[allow(unsafe_code)]
pub(crate) mod waker;

use std::task::{Context, Poll};

use anser_coro::Coroutine;

pub use body::Outcome;
pub use handle::{JoinHandle, TaskId};
pub use park::{Park, park};
pub(crate) use scheduler::{Scheduler, TaskFlags, Waiter};

use self::body::{Framed, Movable, Pinned, PooledBody, Spawned, pooled};
use crate::core::{try_with_core, with_core};
use crate::link::Link;
use crate::mailbox::{Mailbox, Stray};
use crate::monitor::{Awaited, Label};
use crate::{Conn, Event, Failure, Until, Wait};

/// Starts a task on this core, from a future or a frame. It first runs once the caller waits.
///
/// A drain, and `block_on`, let the task finish. Panics off an Anser loop.
#[inline]
pub fn spawn<W: IntoFuture<IntoFuture: 'static, Output: 'static>>(
    work: W,
) -> JoinHandle<W::Output> {
    JoinHandle::new(start(spawned(work), TaskFlags::empty(), true))
}

/// Like [`spawn`], but runs the task up to its first wait before it returns.
#[inline]
pub fn spawn_now<W: IntoFuture<IntoFuture: 'static, Output: 'static>>(
    work: W,
) -> JoinHandle<W::Output> {
    let task = start(spawned(work), TaskFlags::empty(), false);
    let _scope = waker::Scope::own();
    let outer = Label::current();
    with_core(|core| core.resume(task.0.slot())).expect("a new task can run").run();
    outer.inspect(|label| label.enter());
    JoinHandle::new(task)
}

/// Like [`spawn`], for work without an end: nothing waits for this task, and it is dropped
/// when its loop stops. Tasks that it spawns are not in the background.
#[inline]
pub fn spawn_background<W: IntoFuture<IntoFuture: 'static, Output: 'static>>(
    work: W,
) -> JoinHandle<W::Output> {
    JoinHandle::new(start(spawned(work), TaskFlags::BACKGROUND, true))
}

#[inline]
fn spawned(work: impl IntoFuture<IntoFuture: 'static, Output: 'static>) -> PooledBody {
    pooled(Spawned::Running { future: work.into_future() })
}

fn start(body: PooledBody, flags: TaskFlags, enqueue: bool) -> TaskId {
    // Checked first, so that the panic does not drop `body` inside a borrow of the core.
    assert!(with_core(|core| !core.scheduler.tasks.is_full()), "too many tasks on one core");
    with_core(|core| {
        let parent = core.scheduler.running.task.get().filter(|_| flags.is_empty());
        let socket = parent.map_or(Link::NONE, |parent| core.scheduler.tasks[parent].socket);
        let id = core.insert_task(body, flags | TaskFlags::HAS_HANDLE, socket);
        if enqueue {
            core.scheduler.ready.push_back(id.slot());
        }
        TaskId(id)
    })
}

/// The task that runs this code. Panics outside one.
pub fn current() -> TaskId {
    TaskId(
        waker::running().expect("this needs an Anser task: call it from a handler or `block_on`"),
    )
}

/// Whether this code runs on an Anser loop.
pub fn on_loop() -> bool {
    try_with_core(|_| ()).is_some()
}

/// Lets the loop take a turn, so that other tasks run and I/O is served.
pub fn yield_now() -> Until {
    Until(Wait::Turn)
}

/// Makes a hand-written future a fair and cancellable wait, like those of the loop itself.
#[derive(Debug, Default)]
pub struct Gate {
    waiting: bool,
    /// Whether its last poll was in vain, which the list of tasks shows.
    armed: bool,
}

impl Gate {
    /// Calls `poll`, unless the task has used up its turn or a cancellation is due.
    #[inline]
    pub fn poll<T, E: From<Failure>>(
        &mut self,
        cx: &mut Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> Poll<Result<T, E>>,
    ) -> Poll<Result<T, E>> {
        let outcome = self.poll_fairly(cx, poll);
        self.armed = outcome.is_pending();
        self.note_armed(1);
        outcome
    }

    #[inline]
    fn note_armed(&self, change: i8) {
        if self.armed {
            try_with_core(|core| core.scheduler.running.armed.change(Awaited::MESSAGE, change));
        }
    }

    #[inline]
    fn poll_fairly<T, E: From<Failure>>(
        &mut self,
        cx: &mut Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> Poll<Result<T, E>>,
    ) -> Poll<Result<T, E>> {
        let cancelled = |waiting| {
            try_with_core(|core| core.scheduler.take_cancellation(waiting)).unwrap_or(false)
        };
        if !std::mem::replace(&mut self.waiting, true) {
            let (cancelled, fair) = try_with_core(|core| {
                (core.scheduler.take_cancellation(false), core.scheduler.spend_budget())
            })
            .unwrap_or((false, true));
            if cancelled {
                return Poll::Ready(Err(Failure::Cancelled.into()));
            }
            if !fair {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            return poll(cx);
        }
        match poll(cx) {
            Poll::Pending if cancelled(true) => Poll::Ready(Err(Failure::Cancelled.into())),
            outcome => outcome,
        }
    }
}

impl Drop for Gate {
    #[inline]
    fn drop(&mut self) {
        self.note_armed(-1);
    }
}

/// Keeps this loop from being quiescent while another thread works for it.
/// It may be dropped on any thread.
#[derive(Debug)]
pub struct InFlight {
    /// The serial of the loop that counts it, or 0.
    serial: u32,
    core: u16,
}

impl InFlight {
    /// Counts one piece of work, unless the running task is in the background.
    #[inline]
    pub fn begin() -> Self {
        let counted = try_with_core(|core| {
            core.scheduler.in_foreground().then(|| {
                core.scheduler.errands += 1;
                Self { serial: core.scheduler.serial, core: core.seat.number() }
            })
        });
        counted.flatten().unwrap_or(Self { serial: 0, core: 0 })
    }
}

impl Drop for InFlight {
    #[inline]
    fn drop(&mut self) {
        if self.serial != 0 && try_with_core(|core| core.scheduler.land(self.serial)) != Some(true)
        {
            Mailbox::of(self.core).abandon(self.serial, Stray::Errand);
        }
    }
}

/// Offers `job` to this loop's host. The simulator keeps it; otherwise it comes back, and
/// needs a thread.
pub fn offer_job(job: Box<dyn FnOnce() + Send>) -> Option<Box<dyn FnOnce() + Send>> {
    let mut job = Some(job);
    try_with_core(|core| job = job.take().and_then(|job| core.host.offload(job)));
    job
}

/// The task that will serve an accepted connection, and close it when it ends.
pub struct Handler {
    body: PooledBody,
    flags: TaskFlags,
}

impl Handler {
    /// A handler that is a future, pinned in the frame pool.
    #[inline]
    pub fn pinned(future: impl Future<Output: Outcome> + 'static) -> Self {
        Self { body: pooled(Pinned { future }), flags: TaskFlags::HANDLER }
    }

    /// A handler that is a frame, which stays on this core.
    #[inline]
    pub fn framed<C>(frame: C) -> Self
    where
        C: Coroutine<Yield = Wait, Resume = Event, Output: Outcome> + 'static,
    {
        Self { body: pooled(Framed(frame)), flags: TaskFlags::HANDLER }
    }

    /// A handler that is a frame, which may move to another core.
    #[inline]
    pub fn movable<C>(frame: C) -> Self
    where
        C: Coroutine<Yield = Wait, Resume = Event, Output: Outcome> + Send + 'static,
    {
        let flags = TaskFlags::HANDLER | TaskFlags::MOVABLE;
        Self { body: pooled(Movable(Some(Framed(frame)))), flags }
    }

    /// Starts the task that `make` builds for `conn`. If `make` panics, `conn` is reset.
    pub fn start(conn: Conn, make: impl FnOnce() -> Self) {
        let mut handler = None;
        run::contain(|| handler = Some(make()));
        let Some(handler) = handler.filter(|_| with_core(|core| !core.scheduler.tasks.is_full()))
        else {
            return conn.abort();
        };
        with_core(|core| {
            let socket = core.sockets.find(conn).map_or(Link::NONE, Link::to);
            let id = core.insert_task(handler.body, handler.flags, socket);
            core.scheduler.ready.push_back(id.slot());
        });
    }
}

/// Drops this core's foreground tasks, each at the wait where it stands.
pub fn abort_foreground() {
    abort_all_without(TaskFlags::BACKGROUND);
}

pub(crate) fn abort_all_without(spared: TaskFlags) {
    let spared = spared | TaskFlags::ENDED | TaskFlags::RUNNING;
    // A destructor may spawn, so go on until nothing is left.
    loop {
        let doomed: Vec<_> = with_core(|core| {
            let tasks = &core.scheduler.tasks;
            let doomed = tasks.iter().filter(|(_, task)| !task.flags.intersects(spared));
            doomed.map(|(slot, _)| tasks.id(slot)).collect()
        });
        if doomed.is_empty() {
            return;
        }
        doomed.into_iter().for_each(run::abort);
    }
}
