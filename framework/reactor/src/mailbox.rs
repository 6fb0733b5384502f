//! How other threads reach a core: a mailbox, and a doorbell that rings only while it sleeps.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError};
#[cfg(not(all(test, loom)))]
use std::sync::{Mutex, MutexGuard};

use anser_pool::Id;
#[cfg(all(test, loom))]
use loom::sync::{Mutex, MutexGuard};

use crate::Conn;
use crate::balance::Report;
use crate::core::try_with_core;
use crate::driver::Doorbell;
use crate::socket::Guest;
use crate::waiting::Held;

/// A worker's place among those of its server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Worker {
    /// This worker's number, from 0.
    pub index: usize,
    /// How many workers there are.
    pub count: usize,
}

/// The worker that runs this code. Off a server's loops, that is the first of one.
#[inline]
pub fn worker() -> Worker {
    try_with_core(|core| core.seat.worker()).unwrap_or(Worker { index: 0, count: 1 })
}

/// The right to run one of a team of cores that can pass connections to each other.
pub struct Seat {
    team: Arc<Team>,
    index: usize,
}

/// The members' process-wide core numbers, which ids and wakers carry.
struct Team(Vec<u16>);

impl Seat {
    /// Reserves a team of `count` cores.
    pub fn reserve(count: usize) -> io::Result<Vec<Self>> {
        let free = (0..Id::CORES_MAX as u16)
            .filter(|&number| !std::mem::replace(&mut Mailbox::of(number).lock().reserved, true));
        let team = Arc::new(Team(free.take(count).collect()));
        if team.0.len() < count {
            let max = Id::CORES_MAX;
            let message = format!("a process runs at most {max} loops; ask for fewer workers");
            return Err(io::Error::new(io::ErrorKind::QuotaExceeded, message));
        }
        Ok((0..count).map(|index| Self { team: team.clone(), index }).collect())
    }

    /// This seat's place in its team.
    #[inline]
    pub fn worker(&self) -> Worker {
        Worker { index: self.index, count: self.team.0.len() }
    }

    pub(crate) fn duplicate(&self) -> Self {
        Self { team: self.team.clone(), index: self.index }
    }

    #[inline]
    pub(crate) fn number(&self) -> u16 {
        self.team.0[self.index]
    }

    pub(crate) fn team_numbers(&self) -> &[u16] {
        &self.team.0
    }

    pub(crate) fn mailbox(&self) -> &'static Mailbox {
        Mailbox::of(self.number())
    }

    /// The mailbox of another member of the team.
    pub(crate) fn teammate(&self, index: usize) -> Option<&'static Mailbox> {
        self.team.0.get(index).filter(|_| index != self.index).map(|&number| Mailbox::of(number))
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        for &number in &self.0 {
            Mailbox::of(number).lock().reserved = false;
        }
    }
}

/// Mailboxes are static, so that a waker is a plain id that needs no count of references.
#[cfg(not(all(test, loom)))]
static MAILBOXES: [Mailbox; Id::CORES_MAX] =
    [const { Mailbox { inbox: Mutex::new(Inbox::EMPTY), flag: AtomicBool::new(false) } };
        Id::CORES_MAX];

/// A model makes its own.
#[cfg(all(test, loom))]
static MAILBOXES: [Mailbox; 0] = [];

/// Past this many waiting guests a core is full, and tasks stay where they are.
const GUESTS_MAX: usize = 256;

#[repr(align(128))]
pub(crate) struct Mailbox {
    inbox: Mutex<Inbox>,
    /// Whether mail has come since it was collected: only a hint, which spares a vigil the lock.
    flag: AtomicBool,
}

/// One lock covers both the mail and `asleep`, so no wake-up can fall between them.
struct Inbox {
    mail: Mail,
    /// Present while the core runs.
    doorbell: Option<Arc<dyn Doorbell>>,
    asleep: bool,
    hospitable: bool,
    reserved: bool,
    report: Report,
}

#[derive(Default)]
pub(crate) struct Mail {
    pub(crate) wakes: Vec<Id>,
    pub(crate) unparks: Vec<Id>,
    pub(crate) guests: Vec<Guest>,
    /// What was given up off its loop, each with that loop's serial.
    pub(crate) abandoned: Vec<(u32, Stray)>,
}

pub(crate) enum Stray {
    Wait(Held),
    Errand,
    Stream(Conn),
}

impl Inbox {
    const EMPTY: Self = Self {
        mail: Mail {
            wakes: Vec::new(),
            unparks: Vec::new(),
            guests: Vec::new(),
            abandoned: Vec::new(),
        },
        doorbell: None,
        asleep: false,
        hospitable: false,
        reserved: false,
        report: Report::NONE,
    };
}

impl Mailbox {
    pub(crate) fn of(number: u16) -> &'static Self {
        &MAILBOXES[usize::from(number)]
    }

    pub(crate) fn open(&self, doorbell: Arc<dyn Doorbell>) {
        let mut inbox = self.lock();
        (inbox.doorbell, inbox.hospitable) = (Some(doorbell), true);
    }

    /// Sets whether guests are welcome, and returns whether they were.
    pub(crate) fn set_hospitable(&self, hospitable: bool) -> bool {
        std::mem::replace(&mut self.lock().hospitable, hospitable)
    }

    /// Lends the core's report of its load, and says whether the core sleeps.
    pub(crate) fn with_report<T>(&self, action: impl FnOnce(&mut Report, bool) -> T) -> T {
        let inbox = &mut *self.lock();
        action(&mut inbox.report, inbox.asleep)
    }

    /// Refuses all further mail, and returns what is left.
    pub(crate) fn close(&self) -> Mail {
        std::mem::replace(&mut *self.lock(), Inbox { reserved: true, ..Inbox::EMPTY }).mail
    }

    pub(crate) fn wake(&self, task: Id) {
        self.list(task, |mail| &mut mail.wakes);
    }

    pub(crate) fn unpark(&self, task: Id) {
        self.list(task, |mail| &mut mail.unparks);
    }

    #[inline]
    fn list(&self, task: Id, choose: impl FnOnce(&mut Mail) -> &mut Vec<Id>) {
        let mut inbox = self.lock();
        if inbox.doorbell.is_none() {
            return;
        }
        let tasks = choose(&mut inbox.mail);
        // Repeats are squeezed out before the list grows, so the count of tasks bounds it.
        if tasks.len() == tasks.capacity() && tasks.len() >= 4096 {
            tasks.sort_unstable();
            tasks.dedup();
            tasks.reserve(tasks.len());
        }
        tasks.push(task);
        self.ring(inbox);
    }

    pub(crate) fn abandon(&self, serial: u32, stray: Stray) {
        let mut inbox = self.lock();
        if inbox.doorbell.is_some() {
            inbox.mail.abandoned.push((serial, stray));
            self.ring(inbox);
        }
    }

    /// Sends the guest that `depart` makes, unless this core is full or stopping.
    pub(crate) fn admit(&self, depart: impl FnOnce() -> Guest) -> bool {
        let mut inbox = self.lock();
        let welcome = inbox.hospitable && inbox.mail.guests.len() < GUESTS_MAX;
        if welcome {
            inbox.mail.guests.push(depart());
            self.ring(inbox);
        }
        welcome
    }

    /// Asks for the doorbell from now on, unless there is mail already.
    pub(crate) fn try_sleep(&self) -> bool {
        let mut inbox = self.lock();
        let Mail { wakes, unparks, guests, abandoned } = &inbox.mail;
        inbox.asleep =
            wakes.is_empty() && unparks.is_empty() && guests.is_empty() && abandoned.is_empty();
        inbox.asleep
    }

    /// Swaps the mail for the `empty` lists, and silences the doorbell.
    pub(crate) fn collect(&self, empty: &mut Mail) {
        let mut inbox = self.lock();
        inbox.asleep = false;
        self.flag.store(false, Ordering::Relaxed);
        std::mem::swap(&mut inbox.mail, empty);
    }

    /// Spins until there is mail, for a microsecond or two at most.
    pub(crate) fn linger(&self) {
        let pauses = (0..64).take_while(|_| !self.flag.load(Ordering::Relaxed));
        pauses.for_each(|_| std::hint::spin_loop());
    }

    fn ring(&self, mut inbox: MutexGuard<'_, Inbox>) {
        self.flag.store(true, Ordering::Relaxed);
        if std::mem::take(&mut inbox.asleep) {
            let doorbell = inbox.doorbell.clone();
            drop(inbox);
            doorbell.inspect(|doorbell| doorbell.ring());
        }
    }

    fn lock(&self) -> MutexGuard<'_, Inbox> {
        self.inbox.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Every interleaving of a core's sleep with its senders. A lost wake-up shows as a deadlock.
#[cfg(all(test, loom))]
mod models {
    use loom::sync::Condvar;
    use loom::thread;

    use super::*;

    /// Like an eventfd, it remembers a ring until the next sleep.
    #[derive(Default)]
    struct Bell(Mutex<bool>, Condvar);

    impl Doorbell for Bell {
        fn ring(&self) {
            *self.0.lock().unwrap() = true;
            self.1.notify_one();
        }
    }

    impl Bell {
        fn sleep(&self) {
            let mut rung = self.0.lock().unwrap();
            while !std::mem::take(&mut *rung) {
                rung = self.1.wait(rung).unwrap();
            }
        }
    }

    fn open() -> (Arc<Mailbox>, Arc<Bell>) {
        let mailbox = Mailbox { inbox: Mutex::new(Inbox::EMPTY), flag: AtomicBool::new(false) };
        let bell = Arc::<Bell>::default();
        mailbox.open(bell.clone());
        (Arc::new(mailbox), bell)
    }

    #[test]
    fn sleeping_core_gets_every_kind_of_mail() {
        let senders: [fn(&Mailbox); 3] = [
            |mailbox| mailbox.wake(Id::from_bits(1 << 32)),
            |mailbox| mailbox.unpark(Id::from_bits(1 << 32)),
            |mailbox| mailbox.abandon(1, Stray::Errand),
        ];
        for second in senders {
            loom::model(move || {
                let (mailbox, bell) = open();
                for (send, mailbox) in [senders[0], second].map(|send| (send, mailbox.clone())) {
                    thread::spawn(move || send(&mailbox));
                }
                let mut received = 0;
                while received < 2 {
                    if mailbox.try_sleep() {
                        bell.sleep();
                    }
                    let mut mail = Mail::default();
                    mailbox.collect(&mut mail);
                    received += mail.wakes.len() + mail.unparks.len() + mail.abandoned.len();
                }
            });
        }
    }

    #[test]
    fn core_that_io_has_woken_needs_no_bell_and_misses_nothing() {
        loom::model(|| {
            let ((mailbox, bell), mut mail) = (open(), Mail::default());
            let sender = mailbox.clone();
            let sender = thread::spawn(move || sender.wake(Id::from_bits(1 << 32)));
            let slept = mailbox.try_sleep();
            mailbox.collect(&mut mail);
            sender.join().unwrap();
            let rung = *bell.0.lock().unwrap();
            assert_eq!(rung, slept && !mail.wakes.is_empty());
            assert_eq!(mailbox.try_sleep(), !mail.wakes.is_empty());
        });
    }
}
