//! Keeping outbound connections for other tasks.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use anser_reactor::raw;

use super::{Operation, Stream, Target, connect, operation};
use crate::time::{self, Instant};

/// One core's idle connections to one backend. Clones share them.
///
/// A connection returns only through [`put`](Self::put). So one whose task failed or was
/// dropped half-way through an exchange is closed, and never reaches another task.
#[derive(Clone, Debug)]
pub struct Pool {
    target: Rc<Target>,
    /// The oldest first, each with the time at which it was put.
    idle: Rc<RefCell<VecDeque<(Stream, Instant)>>>,
    idle_max: usize,
    idle_timeout: Duration,
}

impl Pool {
    /// An empty pool of connections to `target`.
    pub fn new(target: impl Into<Target>) -> Self {
        let (target, idle) = (Rc::new(target.into()), Rc::default());
        Self { target, idle, idle_max: 64, idle_timeout: Duration::from_secs(60) }
    }

    /// The most connections that it keeps; past that the oldest is closed. 64 by default.
    pub fn idle_max(self, idle_max: usize) -> Self {
        Self { idle_max, ..self }
    }

    /// A connection that has been idle this long is closed at the pool's next use.
    /// 60 s by default.
    pub fn idle_timeout(self, idle_timeout: Duration) -> Self {
        Self { idle_timeout, ..self }
    }

    /// [Takes](Self::take) an idle connection, or [connects](connect).
    pub fn get(&self) -> Operation<'static, Stream> {
        let pool = self.clone();
        operation(async move {
            match pool.take() {
                Some(stream) => Ok(stream),
                None => connect(&*pool.target).await,
            }
        })
    }

    /// The connection that was put last, of those on which the backend has neither closed nor
    /// sent anything since. It may of course close at any later moment.
    pub fn take(&self) -> Option<Stream> {
        self.expire();
        let mut idle = self.idle.borrow_mut();
        std::iter::from_fn(|| idle.pop_back().map(|(stream, _)| stream))
            .find(|stream| raw::is_quiet(**stream))
    }

    /// Keeps a connection whose last exchange is complete, and clears its deadline.
    pub fn put(&self, stream: Stream) {
        stream.set_deadline(None);
        self.idle.borrow_mut().push_back((stream, time::recent()));
        self.expire();
    }

    fn expire(&self) {
        let (mut idle, now) = (self.idle.borrow_mut(), time::recent());
        let overdue = idle.partition_point(|&(_, since)| now - since >= self.idle_timeout);
        let surplus = idle.len().saturating_sub(self.idle_max);
        idle.drain(..overdue.max(surplus));
    }
}
