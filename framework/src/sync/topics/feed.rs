//! One core's share of one topic: an inbox that publishers fill, and a feed that its subscribers
//! read. A message is kept once for all of them, until the last has read it.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::mem;
use std::rc::{Rc, Weak};
use std::sync::{Arc, LazyLock, Mutex};

use super::{lock, remove_and_shrink};
use crate::Local;
use crate::sync::{Notify, Shared};
use crate::task::{self, JoinHandle};

/// This core's feeds, by the address of their inboxes.
static FEEDS: LazyLock<Local<RefCell<Feeds>>> = LazyLock::new(Local::new);

type Feeds = HashMap<usize, Weak<dyn Any>>;

pub(super) struct Inbox<T> {
    mail: Mutex<Mail<T>>,
    posted: Notify<Shared>,
    backlog: usize,
}

struct Mail<T> {
    messages: VecDeque<Arc<T>>,
    /// How many were displaced from the front while the core was busy.
    lost: u64,
}

impl<T> Inbox<T> {
    pub(super) fn new(backlog: usize) -> Arc<Self> {
        let mail = Mutex::new(Mail { messages: VecDeque::new(), lost: 0 });
        Arc::new(Self { mail, posted: Notify::shared(), backlog })
    }

    /// Returns the oldest message, if it had to make room.
    pub(super) fn post(&self, message: Arc<T>) -> Option<Arc<T>> {
        let mut mail = lock(&self.mail);
        let count = mail.messages.len();
        let displaced = mail.messages.pop_front_if(|_| count == self.backlog);
        mail.lost += u64::from(displaced.is_some());
        mail.messages.push_back(message);
        drop(mail);
        if count == 0 {
            self.posted.notify_one();
        }
        displaced
    }
}

/// Takes an inbox out of the directory.
type Unlist<T> = Box<dyn Fn(&Arc<Inbox<T>>)>;

pub(super) struct Feed<T> {
    inbox: Arc<Inbox<T>>,
    log: RefCell<VecDeque<Entry<T>>>,
    /// The number of the first message in the log. Messages are numbered in their order.
    first: Cell<u64>,
    subscribers: Cell<usize>,
    pub(super) arrived: Notify,
    relay: JoinHandle<()>,
    unlist: Unlist<T>,
}

struct Entry<T> {
    message: Arc<T>,
    /// The subscribers that have yet to read it.
    readers: usize,
}

impl<T: 'static> Feed<T> {
    pub(super) fn start(inbox: &Arc<Inbox<T>>, unlist: Unlist<T>) -> Rc<Self> {
        let feed = Rc::new_cyclic(|feed| Self {
            inbox: Arc::clone(inbox),
            log: RefCell::default(),
            first: Cell::new(0),
            subscribers: Cell::new(0),
            arrived: Notify::new(),
            relay: task::spawn_background(Self::relay(feed.clone(), inbox.posted.clone())),
            unlist,
        });
        let feeds = FEEDS.try_share().unwrap_or_else(|| {
            FEEDS.set(RefCell::default());
            FEEDS.share()
        });
        feeds.borrow_mut().insert(address(inbox), Rc::<Self>::downgrade(&feed));
        feed
    }

    pub(super) fn on_this_core(inbox: &Arc<Inbox<T>>) -> Option<Rc<Self>> {
        FEEDS.try_share()?.borrow().get(&address(inbox))?.upgrade()?.downcast().ok()
    }

    async fn relay(feed: Weak<Self>, posted: Notify<Shared>) {
        while posted.notified().await.is_ok() {
            feed.upgrade().inspect(|feed| feed.collect());
        }
    }
}

impl<T> Feed<T> {
    /// Moves the inbox's messages to the log, and wakes the subscribers.
    pub(super) fn collect(&self) {
        let empty = Mail { messages: VecDeque::new(), lost: 0 };
        let Mail { messages, lost } = mem::replace(&mut *lock(&self.inbox.mail), empty);
        if messages.is_empty() {
            return;
        }
        // After a loss the inbox is full, so its messages displace all that came before the gap.
        let excess = (self.log.borrow().len() + messages.len()).saturating_sub(self.inbox.backlog);
        let _displaced = self.remove_front(excess);
        self.first.update(|first| first + lost);
        let readers = self.subscribers.get();
        let entries = messages.into_iter().map(|message| Entry { message, readers });
        self.log.borrow_mut().extend(entries);
        self.arrived.notify_all();
    }

    /// Adds a subscriber, and returns the number of its first message.
    pub(super) fn join(&self) -> u64 {
        self.collect();
        self.subscribers.update(|count| count + 1);
        self.first.get() + self.log.borrow().len() as u64
    }

    /// Removes a subscriber whose next message has the number `next`.
    pub(super) fn leave(&self, next: u64) {
        self.subscribers.update(|count| count - 1);
        let mut log = self.log.borrow_mut();
        let read = next.saturating_sub(self.first.get()) as usize;
        log.range_mut(read..).for_each(|entry| entry.readers -= 1);
        let spent = log.iter().take_while(|entry| entry.readers == 0).count();
        drop(log);
        self.remove_front(spent);
    }

    /// Moves `next` past one message, or past those that were lost, whose count is the error.
    pub(super) fn read(&self, next: &Cell<u64>) -> Result<Option<T>, u64>
    where
        T: Clone,
    {
        let first = self.first.get();
        let Some(index) = next.get().checked_sub(first) else {
            return Err(first - next.replace(first));
        };
        let mut log = self.log.borrow_mut();
        let Some(entry) = log.get_mut(index as usize) else { return Ok(None) };
        let message = T::clone(&entry.message);
        entry.readers -= 1;
        next.update(|next| next + 1);
        let spent = log.pop_front_if(|entry| entry.readers == 0);
        self.first.set(first + u64::from(spent.is_some()));
        if log.is_empty() {
            log.shrink_to(4);
        }
        drop(log);
        Ok(Some(message))
    }

    /// The caller drops them, since a destructor may use this feed.
    fn remove_front(&self, count: usize) -> Vec<Entry<T>> {
        self.first.update(|first| first + count as u64);
        self.log.borrow_mut().drain(..count).collect()
    }
}

impl<T> Drop for Feed<T> {
    fn drop(&mut self) {
        (self.unlist)(&self.inbox);
        self.relay.abort();
        if let Some(feeds) = FEEDS.try_share() {
            remove_and_shrink(&mut feeds.borrow_mut(), &address(&self.inbox));
        }
    }
}

fn address<T>(inbox: &Arc<Inbox<T>>) -> usize {
    Arc::as_ptr(inbox).addr()
}
