//! Topics: publish once, from any thread, to subscribers on every core.
//!
//! ```text
//!                                   ┌─▶ inbox ── relay ──▶ feed ──▶ subscriptions   (one core)
//! publish ──▶ directory, by key ────┤
//!                                   └─▶ inbox ── relay ──▶ feed ──▶ subscriptions   (another)
//! ```
//!
//! A topic is nothing but the inboxes of the cores that subscribe to it. So a publisher's cost
//! is by the core, and subscribers take no lock.

mod feed;
mod subscription;

use std::borrow::Borrow;
use std::collections::HashMap;
use std::fmt;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;

use self::feed::{Feed, Inbox};
pub use self::subscription::{Delivery, Subscription, TopicError};

/// Publishers to different topics seldom meet at one lock.
const SHARD_COUNT: usize = 64;

/// Topics of messages `T`, named by keys `K`. Clones share them, on any thread.
///
/// A topic exists while it has a subscriber. Each gets a clone of every message that is published
/// meanwhile, all in the same order, so `T` should be cheap to clone.
///
/// ```
/// use anser::Bytes;
/// use anser::sync::Topics;
///
/// # anser::block_on(async {
/// let rooms: Topics<String> = Topics::new();
/// let lobby = rooms.subscribe("lobby".to_owned());
/// std::thread::spawn(move || rooms.publish("lobby", Bytes::from("hello")));
/// assert_eq!(lobby.recv().await?, "hello");
/// # std::io::Result::Ok(()) }).unwrap().unwrap();
/// ```
pub struct Topics<K, T = Bytes>(Arc<Directory<K, T>>);

struct Directory<K, T> {
    shards: [Mutex<Shard<K, T>>; SHARD_COUNT],
    hasher: RandomState,
    backlog: usize,
}

type Shard<K, T> = HashMap<K, Vec<Arc<Inbox<T>>>>;

impl<K: Hash + Eq + Clone + 'static, T: Clone + 'static> Topics<K, T> {
    /// Topics on which a subscriber may fall 1,024 messages behind.
    pub fn new() -> Self {
        Self::with_backlog(1024)
    }

    /// Topics on which a subscriber may fall `backlog` messages behind, and at least one. Past
    /// that it loses the oldest, and [is told](TopicError::Lagged).
    pub fn with_backlog(backlog: usize) -> Self {
        let shards = std::array::from_fn(|_| Mutex::default());
        Self(Arc::new(Directory { shards, hasher: RandomState::new(), backlog: backlog.max(1) }))
    }

    /// Subscribes on this core, from now until the subscription is dropped. Panics off a loop.
    pub fn subscribe(&self, key: K) -> Subscription<T> {
        let local = |inboxes: &Vec<Arc<Inbox<T>>>| inboxes.iter().find_map(Feed::on_this_core);
        let existing = self.shard(&key).get(&key).and_then(local);
        if let Some(feed) = existing {
            return Subscription::new(feed);
        }
        let (inbox, topics, own_key) = (Inbox::new(self.0.backlog), self.clone(), key.clone());
        let unlist = Box::new(move |inbox: &_| topics.unlist(&own_key, inbox));
        // It joins before the inbox is listed, so that every message has a reader to free it.
        let subscription = Subscription::new(Feed::start(&inbox, unlist));
        self.shard(&key).entry(key).or_default().push(inbox);
        subscription
    }

    /// Gives `message` to the topic's subscribers, and tells whether it has any. It never waits
    /// for them, and wakes only the cores where they are.
    pub fn publish<Q: Hash + Eq + ?Sized>(&self, key: &Q, message: T) -> bool
    where
        K: Borrow<Q>,
    {
        // Declared before the lock, so that no message's destructor runs under it.
        let (message, mut displaced) = (Arc::new(message), Vec::new());
        // Holding the lock across all inboxes gives every core the same order.
        let shard = self.shard(key);
        let Some(inboxes) = shard.get(key) else { return false };
        displaced.extend(inboxes.iter().filter_map(|inbox| inbox.post(Arc::clone(&message))));
        true
    }

    /// How many topics have a subscriber.
    pub fn count(&self) -> usize {
        self.0.shards.iter().map(|shard| lock(shard).len()).sum()
    }

    fn unlist(&self, key: &K, inbox: &Arc<Inbox<T>>) {
        let mut shard = self.shard(key);
        let Some(inboxes) = shard.get_mut(key) else { return };
        inboxes.retain(|listed| !Arc::ptr_eq(listed, inbox));
        if inboxes.is_empty() {
            remove_and_shrink(&mut shard, key);
        }
    }

    fn shard<Q: Hash + ?Sized>(&self, key: &Q) -> MutexGuard<'_, Shard<K, T>> {
        lock(&self.0.shards[self.0.hasher.hash_one(key) as usize % SHARD_COUNT])
    }
}

impl<K: Hash + Eq + Clone + 'static, T: Clone + 'static> Default for Topics<K, T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K, T> Clone for Topics<K, T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<K, T> fmt::Debug for Topics<K, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Topics").finish_non_exhaustive()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Gives memory back after a crowd has left.
fn remove_and_shrink<K: Hash + Eq, V>(map: &mut HashMap<K, V>, key: &K) {
    map.remove(key);
    if map.capacity() > 64.max(map.len() * 8) {
        map.shrink_to(map.len() * 2);
    }
}
