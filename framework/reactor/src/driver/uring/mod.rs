//! The io_uring driver: one system call a turn submits, waits and reaps.

mod batching;
mod buffers;
mod enter;
mod files;
mod sends;
mod setup;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;

use anser_pool::{ByteQueue, Lease};
use io_uring::types::{CancelBuilder, Fd, Timespec};
use io_uring::{EnterFlags, IoUring, cqueue, opcode, squeue};
use rustix::event::EventfdFlags;

use self::batching::Batching;
use self::buffers::{BufferRing, GROUP_SHIFT};
use self::files::Files;
use self::sends::Sends;
use super::{
    Completion, Doorbell, Driver, Interest, LARGE_BUFFER_SIZE, Outcome, QueueSizes, RecvHint,
    SMALL_BUFFER_SIZE, Target,
};
use crate::time::Instant;

/// `IORING_RECVSEND_POLL_FIRST`, which the crate does not export.
const POLL_FIRST: u16 = 1;

pub(super) struct Uring {
    ring: IoUring,
    /// What did not fit in the submission queue, in order.
    backlog: VecDeque<squeue::Entry>,
    /// Operations whose last completion is yet to come. Sends and cancels are not counted.
    in_flight: usize,
    /// Leaked if the kernel cannot be shown to have finished with it.
    memory: ManuallyDrop<Memory>,
    /// Whether the kernel, short of memory, left entries of the last wait in the queue.
    cut_short: bool,
    files: Files,
    doorbell: Arc<EventFd>,
    /// Whether the next wait must begin to read it.
    doorbell_idle: bool,
    enter_flags: EnterFlags,
    /// Whether a multishot receive can be told when to stop, as from Linux 6.17.
    bounded_multishot: bool,
    /// When the timeout operation in flight ends; `NEVER` without one.
    alarm: Instant,
    batching: Option<Box<Batching>>,
}

/// All that the kernel may read or write.
struct Memory {
    /// Small and large buffers; the index is the group's id.
    buffers: [BufferRing; 2],
    sends: Sends,
    doorbell_count: Box<u64>,
    alarm_time: Box<Timespec>,
}

struct EventFd(OwnedFd);

/// What an operation is, as its completions repeat it: a kind, a socket's slot and a send's key.
#[derive(Clone, Copy)]
struct Token(u64);

impl Token {
    const RECV: u8 = 1;
    const SEND: u8 = 2;
    const READABLE: u8 = 3;
    const WRITABLE: u8 = 4;
    const CANCEL: u8 = 5;
    const DOORBELL: u8 = 6;
    const ALARM: u8 = 7;

    fn new(kind: u8, slot: u32, key: u32) -> Self {
        Self(u64::from(kind) | u64::from(slot) << 8 | u64::from(key) << 32)
    }

    fn parts(self) -> (u8, u32, u32) {
        (self.0 as u8, self.0 as u32 >> 8, (self.0 >> 32) as u32)
    }
}

impl Uring {
    pub(super) fn new(mut sizes: QueueSizes) -> io::Result<Self> {
        loop {
            let outcome = Self::set_up(sizes);
            match outcome.as_ref().err().and_then(|error| setup::shrink(sizes, error)) {
                Some(smaller) => sizes = smaller,
                None => return outcome.map_err(setup::explain),
            }
        }
    }

    fn set_up(sizes: QueueSizes) -> io::Result<Self> {
        let ring = setup::build_ring(sizes)?;
        // A filter may forbid only this call, without which no lent memory could be taken back.
        ring.submit()?;
        let doorbell = Arc::new(EventFd(rustix::event::eventfd(0, EventfdFlags::CLOEXEC)?));
        let count = sizes.buffers.clamp(1, 1 << 15).next_power_of_two();
        let buffers = [
            BufferRing::new(0, count, SMALL_BUFFER_SIZE),
            // One call can complete 40 receives and the retries of the starved.
            BufferRing::new(1, count.div_ceil(4), LARGE_BUFFER_SIZE),
        ];
        let mut enter_flags = EnterFlags::GETEVENTS;
        enter_flags.set(EnterFlags::NO_IOWAIT, ring.params().is_feature_no_iowait());
        let (sends, doorbell_count, alarm_time) = Default::default();
        let memory = Memory { buffers, sends, doorbell_count, alarm_time };
        let mut uring = Self {
            ring,
            backlog: VecDeque::new(),
            in_flight: 0,
            memory: ManuallyDrop::new(memory),
            cut_short: false,
            files: Files::default(),
            doorbell,
            doorbell_idle: true,
            enter_flags,
            bounded_multishot: true,
            alarm: Instant::NEVER,
            batching: None,
        };
        for buffers in &uring.memory.buffers {
            // SAFETY: `drop` frees the buffers only once no operation is in flight.
            unsafe { buffers.register(&uring.ring.submitter()) }?;
        }
        uring.probe_bounded_multishot()?;
        // No probe tells whether direct descriptors are sound, but this later feature implies it.
        if uring.bounded_multishot {
            uring.files = Files::register(&uring.ring);
        }
        Ok(uring)
    }

    /// A kernel that lacks the bound refuses the entry before it looks at the descriptor.
    fn probe_bounded_multishot(&mut self) -> io::Result<()> {
        self.recv(Target { slot: 0, fd: -1 }, RecvHint::default());
        let mut answers = Vec::new();
        while answers.is_empty() {
            self.enter(Instant::ZERO, Instant::NEVER)?;
            self.reap(&mut answers);
        }
        self.bounded_multishot =
            matches!(answers[0].outcome, Outcome::Received { bytes: Err(libc::EBADF), .. });
        Ok(())
    }

    fn listen_for_doorbell(&mut self) {
        let count = (&raw mut *self.memory.doorbell_count).cast();
        let read = opcode::Read::new(Fd(self.doorbell.0.as_raw_fd()), count, 8);
        // SAFETY: The count lies in `memory`, and nothing else touches it.
        unsafe { self.submit(read.build(), Token::new(Token::DOORBELL, 0, 0)) };
    }

    /// Queues an operation that completes at least once.
    ///
    /// # Safety
    ///
    /// Whatever `entry` points at lies in `memory`, and stays there until its last completion.
    #[inline]
    unsafe fn submit(&mut self, entry: squeue::Entry, token: Token) {
        self.in_flight += 1;
        // SAFETY: The caller's promise.
        unsafe { self.push(entry.user_data(token.0)) };
    }

    /// # Safety
    ///
    /// As for [`submit`](Self::submit).
    #[inline]
    unsafe fn push(&mut self, entry: squeue::Entry) {
        // SAFETY: The caller's promise.
        if !self.backlog.is_empty() || unsafe { self.ring.submission().push(&entry) }.is_err() {
            self.backlog.push_back(entry);
        }
    }

    fn cancel_token(&mut self, token: Token) {
        let entry = opcode::AsyncCancel::new(token.0).build().flags(squeue::Flags::SKIP_SUCCESS);
        // SAFETY: A cancel points at nothing.
        unsafe { self.push(entry.user_data(Token::new(Token::CANCEL, token.parts().1, 0).0)) };
    }

    /// Moves entries from the backlog to the submission queue.
    fn unload_backlog(&mut self) {
        let mut queue = self.ring.submission();
        // SAFETY: `push` vouched for the entries in the backlog.
        while self.backlog.pop_front_if(|entry| unsafe { queue.push(entry) }.is_ok()).is_some() {}
    }

    fn reap(&mut self, into: &mut Vec<Completion>) {
        for entry in self.ring.completion() {
            let (kind, slot, key) = Token(entry.user_data()).parts();
            let more = cqueue::more(entry.flags());
            let result = usize::try_from(entry.result()).map_err(|_| -entry.result());
            self.in_flight -= usize::from(!more && !matches!(kind, Token::SEND | Token::CANCEL));
            let outcome = match kind {
                Token::RECV => {
                    if let Some(batching) = &mut self.batching {
                        batching.note_receive(slot);
                    }
                    let lease = cqueue::buffer_select(entry.flags()).map_or(Lease::new(), |id| {
                        let buffers = &mut self.memory.buffers[usize::from(id >> GROUP_SHIFT)];
                        // SAFETY: The completion hands the buffer back, and counts its bytes.
                        unsafe { buffers.take(id, result.unwrap_or(0)) }
                    });
                    Outcome::Received { bytes: result.map(|_| lease), more }
                }
                Token::SEND => {
                    self.memory.sends.fell_short(key, result);
                    continue;
                }
                Token::READABLE => Outcome::Polled(Interest::Readable),
                Token::WRITABLE => Outcome::Polled(Interest::Writable),
                Token::CANCEL => Outcome::CancelMissed,
                Token::ALARM => {
                    self.alarm = Instant::NEVER;
                    continue;
                }
                _ => {
                    self.doorbell_idle |= result != Err(libc::ECANCELED);
                    continue;
                }
            };
            into.push(Completion { slot, outcome });
        }
    }

    /// Cancels everything, and waits until the kernel has let go of all memory.
    fn quiesce(&mut self) -> io::Result<()> {
        let mut discarded = Vec::new();
        for _ in 0..1000 + self.backlog.len() + self.in_flight {
            if self.in_flight == 0 && self.memory.sends.is_empty() {
                return Ok(());
            }
            // Again each time, since a cancel misses an operation that is between two tries.
            let all = opcode::AsyncCancel2::new(CancelBuilder::any()).build();
            // SAFETY: A cancel points at nothing.
            unsafe { self.push(all.user_data(Token::new(Token::CANCEL, 0, 0).0)) };
            self.wait(Instant::ZERO, Instant::from_nanos(1_000_000), &mut discarded)?;
            discarded.clear();
        }
        Err(io::ErrorKind::TimedOut.into())
    }
}

impl Driver for Uring {
    #[inline]
    fn recv(&mut self, target: Target, hint: RecvHint) {
        let (fd, group) = (Fd(target.fd), u16::from(hint.bulk));
        let entry = if let Some(total) = hint.multishot_total().filter(|_| self.bounded_multishot) {
            opcode::RecvMulti::new(fd, group).total_len(total as u32).build()
        } else {
            let recv = opcode::Recv::new(fd, std::ptr::null_mut(), 0).buf_group(group);
            let recv = recv.ioprio(if hint.emptied { POLL_FIRST } else { 0 });
            recv.build().flags(squeue::Flags::BUFFER_SELECT)
        };
        // SAFETY: It writes only to buffers of the rings in `memory`.
        unsafe { self.submit(entry, Token::new(Token::RECV, target.slot, 0)) };
    }

    #[inline]
    fn send(&mut self, target: Target, output: &ByteQueue) {
        let (fd, flags) = match self.files.is_direct(&self.ring, target) {
            true => (Fd(target.slot as i32), squeue::Flags::FIXED_FILE),
            false => (Fd(target.fd), squeue::Flags::empty()),
        };
        let (entry, key) = self.memory.sends.prepare(target.slot, fd, output);
        // SAFETY: `sends` holds all that the entry points at, until `wait` has seen it through.
        unsafe { self.push(entry.flags(flags).user_data(Token::new(Token::SEND, 0, key).0)) };
    }

    fn poll(&mut self, target: Target, interest: Interest) {
        let (kind, events) = match interest {
            Interest::Writable => (Token::WRITABLE, libc::POLLOUT),
            _ => (Token::READABLE, libc::POLLIN),
        };
        let entry = opcode::PollAdd::new(Fd(target.fd), events as u32).build();
        // SAFETY: A poll points at nothing.
        unsafe { self.submit(entry, Token::new(kind, target.slot, 0)) };
    }

    fn cancel(&mut self, target: Target, interest: Interest) {
        let kind = match interest {
            Interest::Recv => Token::RECV,
            Interest::Readable => Token::READABLE,
            Interest::Writable => Token::WRITABLE,
        };
        self.cancel_token(Token::new(kind, target.slot, 0));
    }

    fn release(&mut self, target: Target, _: bool) {
        self.files.release(&self.ring, target.slot);
    }

    fn wait(&mut self, now: Instant, until: Instant, into: &mut Vec<Completion>) -> io::Result<()> {
        if std::mem::take(&mut self.doorbell_idle) {
            self.listen_for_doorbell();
        }
        self.offer_alarm(now, until);
        // Each pass reaps, and may take a ring of the doorbell, so only a lone pass may sleep.
        let behind = std::mem::take(&mut self.cut_short) || !self.backlog.is_empty();
        let mut until = if behind { Instant::ZERO } else { until };
        loop {
            self.memory.buffers.iter_mut().for_each(BufferRing::refill);
            self.enter(now, std::mem::replace(&mut until, Instant::ZERO))?;
            self.reap(into);
            let queue = self.ring.submission();
            let (submitted, overflowed) = (queue.is_empty(), queue.cq_overflow());
            drop(queue);
            if !submitted {
                self.cut_short = true;
                return Ok(());
            }
            if self.backlog.is_empty() && !overflowed {
                // SAFETY: No entry is left to submit, and no completion of one to reap.
                unsafe { self.memory.sends.finish(into) };
                return Ok(());
            }
            self.unload_backlog();
        }
    }

    /// From Linux 6.13 a call runs only about 20 deferred completions.
    fn is_behind(&mut self) -> bool {
        self.ring.submission().taskrun()
    }

    fn enable_batching(&mut self) -> bool {
        let able = self.ring.params().is_feature_min_timeout();
        self.batching = able.then(|| Box::new(Batching::new(Instant::ZERO)));
        able
    }

    fn rest(&mut self) {
        if !self.cut_short {
            // SAFETY: Work is deferred, so the kernel receives only inside `wait`, and the last
            // one reaped every completion.
            unsafe { self.memory.buffers[1].release_pages() };
        }
    }

    fn doorbell(&self) -> Arc<dyn Doorbell> {
        self.doorbell.clone()
    }
}

impl Drop for Uring {
    fn drop(&mut self) {
        let quiet = self.quiesce().is_ok();
        self.files.release_all(&self.ring);
        if quiet {
            // SAFETY: No operation is in flight, and none can start: this is the last use.
            unsafe { ManuallyDrop::drop(&mut self.memory) };
        }
    }
}

impl Doorbell for EventFd {
    fn ring(&self) {
        // Writing to an open eventfd does not fail.
        let _ = rustix::io::write(&self.0, &1_u64.to_ne_bytes());
    }
}
