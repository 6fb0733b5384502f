//! The bounded queue through which a body passes, on one core.
//!
//! A connection fills it and a handler drains it, or the other way round. It
//! knows no wire version.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use anser::Buffer;

use crate::{Chunk, Headers, Result};

/// Once this many bytes are queued, the sender waits.
const CAPACITY: usize = 64 << 10;
const SPARE_COUNT_MAX: usize = 256;

thread_local! {
    /// Emptied pipes, so that a body that arrives after its head costs no allocation.
    static SPARE: RefCell<Vec<Rc<RefCell<State>>>> = const { RefCell::new(Vec::new()) };
}

pub(crate) fn pipe() -> (Sender, Receiver) {
    let state = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
    (Sender(End(Rc::clone(&state))), Receiver(End(state)))
}

pub(crate) struct Sender(End);

pub(crate) struct Receiver(End);

struct End(Rc<RefCell<State>>);

#[derive(Default)]
struct State {
    chunks: VecDeque<Chunk>,
    /// Small pieces behind `chunks`, copied together so that each does not hold a buffer.
    tail: Buffer,
    size: usize,
    /// How the body ended, once it has.
    ending: Option<Result<()>>,
    trailers: Option<Headers>,
    /// The receiver has asked for bytes.
    wanted: bool,
    /// One end has been dropped.
    severed: bool,
    sender: Option<Waker>,
    receiver: Option<Waker>,
}

impl Sender {
    /// Queues `chunk` whatever the room; it is dropped if nobody will read it.
    pub(crate) fn push(&self, chunk: Chunk) {
        if chunk.len() <= Chunk::COPY_SIZE_MAX {
            return self.push_copy(&chunk);
        }
        self.grow(chunk.len(), |state| {
            if !state.tail.is_empty() {
                state.chunks.push_back(mem::take(&mut state.tail).into());
            }
            state.chunks.push_back(chunk);
        });
    }

    pub(crate) fn push_copy(&self, bytes: &[u8]) {
        self.grow(bytes.len(), |state| state.tail.extend_from_slice(bytes));
    }

    fn grow(&self, size: usize, add: impl FnOnce(&mut State)) {
        let mut state = self.0.0.borrow_mut();
        if !state.severed {
            add(&mut state);
            state.size += size;
            wake(&mut state.receiver);
        }
    }

    pub(crate) fn set_trailers(&self, trailers: Headers) {
        self.0.0.borrow_mut().trailers = Some(trailers);
    }

    /// Ends the body. The receiver gets what is queued, and then `ending`.
    pub(crate) fn finish(&self, ending: Result<()>) {
        let mut state = self.0.0.borrow_mut();
        state.ending = Some(ending);
        wake(&mut state.receiver);
    }

    pub(crate) fn has_room(&self) -> bool {
        self.0.0.borrow().size < CAPACITY
    }

    /// Ready when there is room, or when the receiver has gone.
    pub(crate) fn poll_room(&self, cx: &Context<'_>) -> Poll<()> {
        self.poll_until(cx, |state| state.size < CAPACITY)
    }

    /// Ready when the receiver has asked for bytes, or has gone.
    pub(crate) fn poll_wanted(&self, cx: &Context<'_>) -> Poll<()> {
        self.poll_until(cx, |state| state.wanted)
    }

    fn poll_until(&self, cx: &Context<'_>, holds: impl Fn(&State) -> bool) -> Poll<()> {
        let mut state = self.0.0.borrow_mut();
        if state.severed || holds(&state) {
            return Poll::Ready(());
        }
        state.sender = Some(cx.waker().clone());
        Poll::Pending
    }

    /// Whether the receiver has gone.
    pub(crate) fn is_abandoned(&self) -> bool {
        self.0.0.borrow().severed
    }
}

impl Receiver {
    /// The next piece, which is never empty, or how the body ended.
    pub(crate) fn try_next(&self) -> Poll<Result<Option<Chunk>>> {
        let state = &mut *self.0.0.borrow_mut();
        let chunk = match state.chunks.pop_front() {
            Some(chunk) => chunk,
            None if !state.tail.is_empty() => mem::take(&mut state.tail).into(),
            None => return ready!(state.poll_ending()).map(|()| None).into(),
        };
        state.size -= chunk.len();
        if state.size < CAPACITY {
            wake(&mut state.sender);
        }
        Poll::Ready(Ok(Some(chunk)))
    }

    pub(crate) fn poll_next(&self, cx: &Context<'_>) -> Poll<Result<Option<Chunk>>> {
        let next = self.try_next();
        if next.is_pending() {
            let mut state = self.0.0.borrow_mut();
            state.receiver = Some(cx.waker().clone());
            if !mem::replace(&mut state.wanted, true) {
                wake(&mut state.sender);
            }
        }
        next
    }

    pub(crate) fn take_trailers(&self) -> Option<Headers> {
        self.0.0.borrow_mut().trailers.take()
    }
}

impl State {
    fn poll_ending(&mut self) -> Poll<Result<()>> {
        Poll::Ready(match &mut self.ending {
            Some(Ok(())) => Ok(()),
            // The failure stays, so that a second read cannot take a broken body for a whole one.
            Some(Err(error)) => Err(mem::replace(error, error.outline())),
            None if self.severed => Err(super::cut_short()),
            None => return Poll::Pending,
        })
    }
}

impl Drop for End {
    fn drop(&mut self) {
        let mut state = self.0.borrow_mut();
        if !mem::replace(&mut state.severed, true) {
            wake(&mut state.sender);
            wake(&mut state.receiver);
            return;
        }
        state.chunks.clear();
        *state = State { chunks: mem::take(&mut state.chunks), ..State::default() };
        // A thread that is ending has no use for spares.
        _ = SPARE.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            if spare.len() < SPARE_COUNT_MAX {
                spare.push(Rc::clone(&self.0));
            }
        });
    }
}

fn wake(waker: &mut Option<Waker>) {
    if let Some(waker) = waker.take() {
        waker.wake();
    }
}
