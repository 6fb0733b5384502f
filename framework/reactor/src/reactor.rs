//! The loop itself: what happens in a turn, and in which order.

use std::io;
use std::marker::PhantomData;
use std::time::Duration;

use crate::balance::Balancer;
use crate::core::{Alarm, Chore, Core, swap_core, try_with_core, with_core};
use crate::driver::{self, Completion, Driver, DriverKind, Host, Kernel, QueueSizes};
use crate::load::Load;
use crate::mailbox::{Mail, Seat, Stray};
use crate::monitor::{Pulse, Tally};
use crate::operations::Operations;
use crate::socket::Sockets;
use crate::task::run::{Resumption, contain, run_chores};
use crate::task::{self, Scheduler, TaskFlags};
use crate::time::Instant;
use crate::timers::{Advance, Timers};
use crate::vigil::{VIGIL_MAX, Vigil};

/// How many tasks that other tasks wake may run in one turn, before I/O is served again.
const CHAINED_RESUMES_MAX: usize = 256;
/// A turn's cost must not grow with the count of timers that come due together.
const TIMER_STEPS_MAX: usize = 1024;
const CATCH_UP_WAITS_MAX: usize = 1024;
const TRIM_INTERVAL: Duration = Duration::from_secs(1);

/// One core's loop. Dropping it drops its tasks and closes its sockets.
pub struct Reactor {
    /// Absent while it is this thread's core.
    core: Option<Box<Core>>,
    completions: Vec<Completion>,
    mail: Mail,
    chores: Vec<Chore>,
    pulse: &'static Pulse,
    vigil: Vigil,
    trim_due: Instant,
    /// Whether a task has run since the last trim, which calls for one more.
    active: bool,
    on_this_thread: PhantomData<*const ()>,
}

impl Reactor {
    /// Sets up a loop on the kernel. It must stay on this thread.
    pub fn new(seat: &Seat, driver: DriverKind, sizes: QueueSizes) -> io::Result<Self> {
        Ok(Self::with_driver(
            seat.duplicate(),
            driver::open(driver, sizes)?,
            Box::<Kernel>::default(),
        ))
    }

    pub(crate) fn with_driver(seat: Seat, driver: Box<dyn Driver>, host: Box<dyn Host>) -> Self {
        seat.mailbox().open(driver.doorbell());
        let pulse = Pulse::of(seat.number());
        pulse.reset();
        let core = Core {
            scheduler: Scheduler::new(seat.number()),
            sockets: Sockets::new(seat.number()),
            operations: Operations::default(),
            locals: Vec::new(),
            timers: Timers::new(),
            load: Load::new(&*host),
            tally: Tally::default(),
            balancer: Balancer::default(),
            now: host.now(),
            drain_began: None,
            in_flight: 0,
            awaiting_quiescence: None,
            seat,
            driver,
            host,
        };
        Self {
            core: Some(Box::new(core)),
            completions: Vec::new(),
            mail: Mail::default(),
            chores: Vec::new(),
            pulse,
            vigil: Vigil::new(),
            trim_due: Instant::NEVER,
            active: false,
            on_this_thread: PhantomData,
        }
    }

    /// Runs the loop until the future that `main` makes has ended, as a background task.
    ///
    /// Fails if the task panics, or if a loop is already running on this thread.
    pub fn run<W>(&mut self, main: impl FnOnce() -> W) -> io::Result<W::Output>
    where
        W: IntoFuture<IntoFuture: 'static, Output: 'static>,
    {
        if try_with_core(|_| ()).is_some() {
            let message = "a loop cannot run inside another; await the work instead";
            return Err(io::Error::new(io::ErrorKind::Deadlock, message));
        }
        self.enter(|reactor| {
            let mut main = task::spawn_background(main());
            loop {
                reactor.run_ready();
                match main.try_join() {
                    Ok(output) => return output,
                    Err(running) => main = running,
                }
                reactor.await_events()?;
            }
        })
    }

    /// Makes this the thread's core for the length of `action`.
    pub(crate) fn enter<T>(&mut self, action: impl FnOnce(&mut Self) -> T) -> T {
        struct Entered<'a>(&'a mut Reactor, Option<Box<Core>>);

        impl Drop for Entered<'_> {
            fn drop(&mut self) {
                self.0.core = swap_core(self.1.take());
            }
        }

        let outer = swap_core(self.core.take());
        action(Entered(self, outer).0)
    }

    /// The first half of a turn: resumes the tasks that can go on.
    pub(crate) fn run_ready(&mut self) {
        let (ready, now) = with_core(|core| (core.scheduler.ready.len(), core.now));
        let mut resumes_left = ready + CHAINED_RESUMES_MAX;
        self.pulse.begin_turn(now);
        while resumes_left > 0 {
            resumes_left -= 1;
            match with_core(|core| core.next_work(&mut self.chores)) {
                Some(task) => task.run(),
                None if self.chores.is_empty() => break,
                None => run_chores(&mut self.chores),
            }
            self.pulse.beat();
            self.active = true;
        }
        self.pulse.end_turn();
    }

    /// The second half: submits, waits, and hands out completions, mail and timers.
    fn await_events(&mut self) -> io::Result<()> {
        with_core(|core| {
            if !core.scheduler.has_work() && self.vigil.begin() && self.keep_vigil(core)? {
                return Ok(());
            }
            let until = self.submit(core, true);
            self.collect(core, until)
        })
    }

    /// Takes turns without sleeping, for a moment; true if that brought work.
    #[cold]
    fn keep_vigil(&mut self, core: &mut Core) -> io::Result<bool> {
        let mut began = None;
        loop {
            let until = self.submit(core, false);
            self.collect(core, until)?;
            let length = core.now - *began.get_or_insert(core.now);
            let work_came = core.scheduler.has_work();
            if work_came || length >= VIGIL_MAX {
                self.vigil.end(length, work_came);
                return Ok(work_came);
            }
            core.seat.mailbox().linger();
        }
    }

    /// Gives the driver this turn's operations, and returns the time until which it may sleep.
    #[inline]
    pub(crate) fn submit(&mut self, core: &mut Core, may_sleep: bool) -> Instant {
        let woke = std::mem::replace(&mut core.now, core.host.now());
        core.load.awake += core.now.nanos() - woke.nanos();
        core.tally.end_turn(woke, core.now);
        if core.balancer.due <= core.now {
            core.rebalance();
        }
        core.settle_sockets();
        core.note_quiescence();
        if self.active && self.trim_due == Instant::NEVER {
            self.trim_due = core.now + TRIM_INTERVAL;
        }
        let busy = core.scheduler.has_work() || core.sockets.has_work();
        match may_sleep && !busy && core.seat.mailbox().try_sleep() {
            true => core.timers.next_due().min(self.trim_due),
            false => Instant::ZERO,
        }
    }

    #[inline]
    pub(crate) fn collect(&mut self, core: &mut Core, until: Instant) -> io::Result<()> {
        core.driver.wait(core.now, until, &mut self.completions)?;
        core.now = core.host.now();
        // All completions come before timers, so a late loop times out no punctual peer.
        let timers_are_due = core.timers.next_due() <= core.now;
        for _ in 0..CATCH_UP_WAITS_MAX {
            if !(timers_are_due && core.driver.is_behind()) {
                break;
            }
            core.driver.wait(core.now, Instant::ZERO, &mut self.completions)?;
        }
        self.completions.drain(..).for_each(|completion| core.complete(completion));
        core.seat.mailbox().collect(&mut self.mail);
        self.vigil.note_mail(!(self.mail.wakes.is_empty() && self.mail.unparks.is_empty()));
        core.deliver(&mut self.mail);
        core.fire_timers();
        core.scheduler.begin_turn();
        if self.trim_due <= core.now {
            let again = std::mem::take(&mut self.active);
            self.trim_due = if again { core.now + TRIM_INTERVAL } else { Instant::NEVER };
            core.trim();
            if !again {
                core.driver.rest();
            }
        }
        Ok(())
    }

    /// Refuses further mail, and drops all tasks and locals.
    pub(crate) fn drop_tasks(&mut self) {
        with_core(|core| core.deliver(&mut core.seat.mailbox().close()));
        task::abort_all_without(TaskFlags::empty());
        while let Some(local) = with_core(|core| core.locals.pop()) {
            contain(|| drop(local));
        }
        // The destructors of those may have spawned.
        task::abort_all_without(TaskFlags::empty());
    }

    /// Drops all tasks, and gives what they wrote one chance to leave.
    fn wind_down(&mut self) {
        self.drop_tasks();
        with_core(|core| {
            core.settle_sockets();
            if core.driver.wait(core.now, Instant::ZERO, &mut self.completions).is_ok() {
                self.completions.drain(..).for_each(|completion| core.complete(completion));
            }
            self.chores.append(&mut core.scheduler.chores);
        });
        // Among them are the calls that report a closed connection.
        run_chores(&mut self.chores);
    }
}

impl Drop for Reactor {
    fn drop(&mut self) {
        self.enter(Self::wind_down);
        if let Some(core) = self.core.take() {
            let Core { driver, host, sockets, .. } = *core;
            // The driver first: no operation may name a descriptor once it is closed.
            drop(driver);
            sockets.close_all(&*host);
        }
    }
}

impl Core {
    /// The next task to resume; or nothing, with any chores moved to `chores`.
    #[inline]
    fn next_work(&mut self, chores: &mut Vec<Chore>) -> Option<Resumption> {
        if !self.scheduler.chores.is_empty() {
            std::mem::swap(chores, &mut self.scheduler.chores);
            return None;
        }
        loop {
            let slot = self.scheduler.ready.pop_front();
            if self.balancer.is_active() {
                self.survey(slot);
            }
            if let Some(task) = self.resume(slot?) {
                return Some(task);
            }
        }
    }

    fn deliver(&mut self, mail: &mut Mail) {
        mail.wakes.drain(..).for_each(|task| self.scheduler.wake_id(task));
        mail.unparks.drain(..).for_each(|task| self.scheduler.unpark(task));
        mail.guests.drain(..).for_each(|guest| self.welcome(guest));
        for (serial, stray) in mail.abandoned.drain(..) {
            match stray {
                Stray::Wait(held) if serial == self.scheduler.serial => self.withdraw(held),
                Stray::Wait(_) => {}
                Stray::Stream(conn) => _ = self.disown_roaming(serial, conn),
                Stray::Errand => _ = self.scheduler.land(serial),
            }
        }
    }

    fn fire_timers(&mut self) {
        for _ in 0..TIMER_STEPS_MAX {
            match self.timers.advance(self.now) {
                Advance::Fired(Alarm::Sleep(waiter, _)) => self.scheduler.wake(waiter),
                Advance::Fired(Alarm::Socket(slot)) => self.check_timeouts(slot),
                Advance::Moved => {}
                Advance::Idle => return,
            }
        }
    }

    fn trim(&mut self) {
        self.scheduler.tasks.trim();
        self.sockets.trim();
        self.timers.trim();
        anser_pool::trim();
    }
}

/// Lets this loop gather completions while it is busy; false if its driver cannot.
pub fn enable_batching() -> bool {
    with_core(|core| core.driver.enable_batching())
}
