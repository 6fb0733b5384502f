//! The operation table: waits that need a record of their own.
//!
//! A record lives from the start of its wait until the waiter claims its outcome or
//! withdraws. While pending, it is also in a list on the socket or task that it watches.

use slab::Slab;

use crate::link::Link;
use crate::monitor::Stamp;
use crate::task::{Scheduler, Waiter};
use crate::{Condition, Event};

#[derive(Default)]
pub(crate) struct Operations(Slab<Operation>);

pub(crate) struct Operation {
    pub(crate) waiter: Waiter,
    pub(crate) state: State,
    /// When a frame began to wait for it.
    pub(crate) since: Stamp,
    next: Link,
}

#[derive(Clone, Copy)]
pub(crate) enum State {
    OnSocket(u32, Goal),
    OnTask(u32),
    Done(Event),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Goal {
    /// `left` of the `size` bytes that were queued at the start are still unsent.
    Flush {
        size: usize,
        left: usize,
    },
    Reach(Condition),
}

impl Operations {
    /// Adds a record that is in no list.
    #[inline]
    pub(crate) fn insert(&mut self, waiter: Waiter, state: State) -> u32 {
        self.0.insert(Operation { waiter, state, since: Stamp::default(), next: Link::NONE }) as u32
    }

    /// Adds a pending record at the front of `list`.
    #[inline]
    pub(crate) fn enlist(&mut self, list: &mut Link, waiter: Waiter, state: State) -> u32 {
        let key =
            self.0.insert(Operation { waiter, state, since: Stamp::default(), next: *list }) as u32;
        *list = Link::to(key);
        key
    }

    /// Takes a pending record out of `list`.
    pub(crate) fn delist(&mut self, list: &mut Link, key: u32) {
        let next = self.get(key).next;
        if *list == Link::to(key) {
            *list = next;
            return;
        }
        let before = self.keys(*list).find(|&other| self.0[other as usize].next == Link::to(key));
        self.get(before.expect("a pending operation is in its list")).next = next;
    }

    /// Completes each record in `list` for which `outcome` has an event, and wakes its waiter.
    #[inline]
    pub(crate) fn complete(
        &mut self,
        list: &mut Link,
        scheduler: &mut Scheduler,
        mut outcome: impl FnMut(&mut State) -> Option<Event>,
    ) {
        let (mut kept, mut cursor) = (None, *list);
        while let Some(key) = cursor.get() {
            let operation = self.get(key);
            cursor = operation.next;
            let Some(event) = outcome(&mut operation.state) else {
                kept = Some(key);
                continue;
            };
            operation.state = State::Done(event);
            scheduler.wake(operation.waiter);
            match kept {
                Some(before) => self.get(before).next = cursor,
                None => *list = cursor,
            }
        }
    }

    /// Whether a record in `list` waits for `condition`.
    #[inline]
    pub(crate) fn awaits(&self, list: Link, condition: Condition) -> bool {
        self.goals(list).any(|goal| goal == Goal::Reach(condition))
    }

    pub(crate) fn awaits_flush(&self, list: Link) -> bool {
        self.goals(list).any(|goal| matches!(goal, Goal::Flush { .. }))
    }

    #[inline]
    fn goals(&self, list: Link) -> impl Iterator<Item = Goal> {
        self.keys(list).filter_map(|key| match self.0[key as usize].state {
            State::OnSocket(_, goal) => Some(goal),
            _ => None,
        })
    }

    #[inline]
    pub(crate) fn get(&mut self, key: u32) -> &mut Operation {
        &mut self.0[key as usize]
    }

    #[inline]
    pub(crate) fn remove(&mut self, key: u32) -> Operation {
        self.0.remove(key as usize)
    }

    #[cfg(feature = "sim")]
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    fn keys(&self, list: Link) -> impl Iterator<Item = u32> {
        std::iter::successors(list.get(), |&key| self.0[key as usize].next.get())
    }
}
