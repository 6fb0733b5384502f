//! One core's keys.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::time::Duration;

use anser::time::{self, Instant};
use anser::{Bytes, Local, task};

use crate::command::NOT_AN_INTEGER;
use crate::reply::Reply;
use crate::request::integer;

#[derive(Default)]
pub(crate) struct Shard {
    entries: HashMap<Box<[u8]>, Entry>,
    /// The keys that expire, soonest first.
    expiries: BTreeSet<(Instant, Box<[u8]>)>,
}

struct Entry {
    value: Bytes,
    expiry: Option<Instant>,
}

pub(crate) enum Action {
    Get,
    Set(Bytes, Option<Instant>),
    Increment,
    Delete,
}

impl Shard {
    pub(crate) fn apply(&mut self, key: &[u8], action: Action) -> Reply {
        match action {
            Action::Get => Reply::Value(self.live(key).map(|entry| entry.value.clone())),
            Action::Set(value, expiry) => {
                self.set(key, Entry { value, expiry });
                Reply::Status("+OK\r\n")
            }
            Action::Increment => {
                let (number, expiry) =
                    self.live(key).map_or((Some(0), None), |old| (integer(&old.value), old.expiry));
                let Some(number) = number else { return Reply::Error(NOT_AN_INTEGER.into()) };
                let Some(number) = number.checked_add(1) else {
                    return Reply::Error("increment or decrement would overflow".into());
                };
                self.set(key, Entry { value: number.to_string().into(), expiry });
                Reply::Integer(number)
            }
            Action::Delete => {
                let old = self.entries.remove(key);
                self.reschedule(key, old.as_ref().and_then(|old| old.expiry), None);
                Reply::Integer(old.is_some_and(|old| old.is_live()).into())
            }
        }
    }

    fn live(&self, key: &[u8]) -> Option<&Entry> {
        self.entries.get(key).filter(|entry| entry.is_live())
    }

    fn set(&mut self, key: &[u8], entry: Entry) {
        let expiry = entry.expiry;
        let old = match self.entries.get_mut(key) {
            Some(old) => Some(std::mem::replace(old, entry)),
            None => self.entries.insert(key.into(), entry),
        };
        self.reschedule(key, old.and_then(|old| old.expiry), expiry);
    }

    fn reschedule(&mut self, key: &[u8], old: Option<Instant>, new: Option<Instant>) {
        if old != new {
            old.map(|time| self.expiries.remove(&(time, key.into())));
            self.expiries.extend(new.map(|time| (time, key.into())));
        }
    }

    /// Frees one key that has expired, if there is one.
    fn evict(&mut self) -> bool {
        let due = self.expiries.first().is_some_and(|(time, _)| *time <= time::recent());
        due && self.expiries.pop_first().and_then(|(_, key)| self.entries.remove(&key)).is_some()
    }
}

impl Entry {
    fn is_live(&self) -> bool {
        self.expiry.is_none_or(|time| time > time::now())
    }
}

/// Frees expired keys that nobody asks for, a few in each turn of the loop.
pub(crate) async fn sweep(shard: Local<Shard>) -> io::Result<()> {
    let ticks = time::interval(Duration::from_secs(1));
    loop {
        ticks.tick().await?;
        while shard.with(|shard| (0..1024).all(|_| shard.evict())) {
            task::yield_now().await?;
        }
    }
}

#[cfg(test)]
mod tests {
    use anser::sim::Simulation;

    use super::*;

    #[test]
    fn sweep_frees_expired_keys_and_spares_those_set_again() {
        Simulation::new().seeds(1).run(async || {
            let (shard, soon) = (Local::new(), Some(time::now() + Duration::from_secs(1)));
            shard.set(Shard::default());
            let set = |key: u32, expiry| {
                shard.with(|own| own.apply(&key.to_be_bytes(), Action::Set(Bytes::new(), expiry)))
            };
            (0..3000).for_each(|key| drop(set(key, soon)));
            set(7, None);
            task::spawn_background(sweep(shard));
            time::sleep(Duration::from_secs(10)).await?;
            assert_eq!(shard.with(|own| (own.entries.len(), own.expiries.len())), (1, 0));
            Ok(())
        });
    }
}
