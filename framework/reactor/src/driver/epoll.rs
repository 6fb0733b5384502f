//! The epoll driver: it waits for edges, then makes the calls itself.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::os::fd::RawFd;
use std::sync::Arc;

use anser_pool::{Buffer, ByteQueue};
use bitflags::bitflags;
use mio::unix::SourceFd;
use mio::{Events, Poll, Token, Waker};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendAncillaryBuffer, SendFlags};

use super::kernel::borrow;
use super::{
    Completion, Doorbell, Driver, Interest, LARGE_BUFFER_SIZE, Outcome, RecvHint,
    SEND_SEGMENTS_MAX, SMALL_BUFFER_SIZE, Target,
};
use crate::time::Instant;

const DOORBELL: Token = Token(usize::MAX);
/// So few that a socket is still in the cache when its answer is sent.
const EVENTS_MAX: usize = 64;

pub(super) struct Epoll {
    poll: Poll,
    events: Events,
    doorbell: Arc<Waker>,
    /// By the sockets' slots.
    sockets: Vec<Entry>,
    /// Slots with a receive that is worth trying.
    receivable: VecDeque<u32>,
    done: Vec<Completion>,
    /// Whether the last wait had completions at hand, and so did not ask the kernel.
    skipped: bool,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    fd: RawFd,
    state: State,
    /// Counts the slot's sockets. A closed one stays registered while a copy of its descriptor
    /// is open, as in a child process that is starting, and its edges must not reach the next.
    generation: u16,
}

bitflags! {
    #[derive(Clone, Copy, Default)]
    struct State: u8 {
        const REGISTERED = 1;
        const WANTS_RECV = 1 << 1;
        const WANTS_READABLE = 1 << 2;
        const WANTS_WRITABLE = 1 << 3;
        const BULK = 1 << 4;
        /// No edge has come since a receive emptied the socket.
        const EMPTY = 1 << 5;
        /// The peer has finished, and no further edge will say so.
        const HUNG_UP = 1 << 6;
    }
}

impl State {
    fn wanting(interest: Interest) -> Self {
        match interest {
            Interest::Recv => Self::WANTS_RECV,
            Interest::Readable => Self::WANTS_READABLE,
            Interest::Writable => Self::WANTS_WRITABLE,
        }
    }

    fn take(&mut self, flag: Self) -> bool {
        let had = self.contains(flag);
        self.remove(flag);
        had
    }
}

impl Epoll {
    pub(super) fn new() -> io::Result<Self> {
        let poll = Poll::new()?;
        Ok(Self {
            doorbell: Arc::new(Waker::new(poll.registry(), DOORBELL)?),
            poll,
            events: Events::with_capacity(EVENTS_MAX),
            sockets: Vec::new(),
            receivable: VecDeque::new(),
            done: Vec::new(),
            skipped: false,
        })
    }

    fn entry(&mut self, target: Target) -> &mut State {
        let index = target.slot as usize;
        if index >= self.sockets.len() {
            self.sockets.resize(index + 1, Entry::default());
        }
        self.sockets[index].fd = target.fd;
        &mut self.sockets[index].state
    }

    /// Registers, or does so again; either way a ready descriptor gives a fresh edge.
    fn register(&mut self, slot: u32) -> io::Result<()> {
        let Entry { fd, state, generation } = &mut self.sockets[slot as usize];
        let mut interest = mio::Interest::READABLE;
        if state.contains(State::WANTS_WRITABLE) {
            interest |= mio::Interest::WRITABLE;
        }
        let token = Token(usize::from(*generation) << 32 | slot as usize);
        let registry = self.poll.registry();
        if state.contains(State::REGISTERED) {
            return registry.reregister(&mut SourceFd(fd), token, interest);
        }
        registry.register(&mut SourceFd(fd), token, interest)?;
        state.insert(State::REGISTERED);
        Ok(())
    }

    fn note_edges(&mut self) {
        for event in self.events.iter().filter(|event| event.token() != DOORBELL) {
            let slot = event.token().0 as u32;
            let Entry { state, generation, .. } = &mut self.sockets[slot as usize];
            if event.token().0 >> 32 != usize::from(*generation) {
                continue;
            }
            let hung_up = event.is_read_closed() || event.is_error();
            if event.is_readable() || hung_up {
                state.set(State::HUNG_UP, hung_up);
                if state.take(State::EMPTY) && state.contains(State::WANTS_RECV) {
                    self.receivable.push_back(slot);
                }
                if state.take(State::WANTS_READABLE) {
                    self.done
                        .push(Completion { slot, outcome: Outcome::Polled(Interest::Readable) });
                }
            }
            let writable = event.is_writable() || event.is_write_closed() || event.is_error();
            if writable && state.take(State::WANTS_WRITABLE) {
                self.done.push(Completion { slot, outcome: Outcome::Polled(Interest::Writable) });
            }
        }
    }

    fn try_recv(&mut self, slot: u32) {
        let Entry { fd, state, .. } = &mut self.sockets[slot as usize];
        if !state.contains(State::WANTS_RECV) {
            return;
        }
        let size = if state.contains(State::BULK) { LARGE_BUFFER_SIZE } else { SMALL_BUFFER_SIZE };
        let mut buffer = Buffer::with_capacity(size);
        let received = borrow(*fd, |fd| {
            net::recv(fd, buffer.spare_capacity_mut(), RecvFlags::DONTWAIT).map(|(_, count)| count)
        });
        let bytes = match received {
            Ok(count) => {
                // SAFETY: The kernel wrote that many bytes, which a stream keeps within the room given.
                unsafe { buffer.set_len(count.min(size)) };
                state.set(State::EMPTY, count < size && !state.contains(State::HUNG_UP));
                Ok(buffer.freeze())
            }
            Err(Errno::AGAIN) => {
                state.insert(State::EMPTY);
                return self.await_edge(slot);
            }
            Err(error) => Err(error.raw_os_error()),
        };
        self.finish_recv(slot, bytes);
    }

    /// Registration waits until a receive must, which a short connection may never need.
    fn await_edge(&mut self, slot: u32) {
        if !self.sockets[slot as usize].state.contains(State::REGISTERED)
            && let Err(error) = self.register(slot)
        {
            self.finish_recv(slot, Err(error.raw_os_error().unwrap_or(libc::EIO)));
        }
    }

    fn finish_recv(&mut self, slot: u32, bytes: Result<anser_pool::Lease, i32>) {
        self.sockets[slot as usize].state.remove(State::WANTS_RECV);
        self.done.push(Completion { slot, outcome: Outcome::Received { bytes, more: false } });
    }
}

impl Driver for Epoll {
    fn recv(&mut self, target: Target, hint: RecvHint) {
        let state = self.entry(target);
        state.insert(State::WANTS_RECV);
        state.set(State::BULK, hint.bulk);
        if state.contains(State::EMPTY) {
            self.await_edge(target.slot);
        } else {
            self.receivable.push_back(target.slot);
        }
    }

    fn send(&mut self, target: Target, output: &ByteQueue) {
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        let sent = borrow(target.fd, |fd| {
            if let Some(only) = output.only_segment() {
                return net::send(fd, only, flags);
            }
            let mut slices = [IoSlice::new(&[]); SEND_SEGMENTS_MAX];
            let pairs = slices.iter_mut().zip(output.segments());
            let count = pairs.map(|(slice, segment)| *slice = IoSlice::new(segment)).count();
            net::sendmsg(fd, &slices[..count], &mut SendAncillaryBuffer::default(), flags)
        });
        let outcome = Outcome::Sent(sent.map_err(Errno::raw_os_error));
        self.done.push(Completion { slot: target.slot, outcome });
    }

    fn poll(&mut self, target: Target, interest: Interest) {
        self.entry(target).insert(State::wanting(interest));
        // What epoll refuses, such as a file, is always ready; the next call reports the rest.
        if self.register(target.slot).is_err() {
            self.cancel(target, interest);
        }
    }

    fn cancel(&mut self, target: Target, interest: Interest) {
        if !self.entry(target).take(State::wanting(interest)) {
            return;
        }
        match interest {
            Interest::Recv => self.finish_recv(target.slot, Err(libc::ECANCELED)),
            _ => {
                self.done.push(Completion { slot: target.slot, outcome: Outcome::Polled(interest) })
            }
        }
    }

    fn release(&mut self, target: Target, stays_open: bool) {
        if std::mem::take(self.entry(target)).contains(State::REGISTERED) && stays_open {
            // It cannot fail on a descriptor that is open and registered.
            let _ = self.poll.registry().deregister(&mut SourceFd(&target.fd));
        }
        let generation = &mut self.sockets[target.slot as usize].generation;
        *generation = generation.wrapping_add(1);
    }

    fn wait(&mut self, now: Instant, until: Instant, into: &mut Vec<Completion>) -> io::Result<()> {
        let at_hand = !(self.done.is_empty() && self.receivable.is_empty());
        // Sends complete at once. Handing those out first saves every other system call.
        self.skipped = at_hand && !self.skipped;
        if !self.skipped {
            let until = if at_hand { now } else { until };
            match self.poll.poll(&mut self.events, (until != Instant::NEVER).then(|| until - now)) {
                Ok(()) => self.note_edges(),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        for _ in 0..EVENTS_MAX {
            let Some(slot) = self.receivable.pop_front() else { break };
            self.try_recv(slot);
        }
        into.append(&mut self.done);
        Ok(())
    }

    fn is_behind(&mut self) -> bool {
        self.skipped || !self.receivable.is_empty() || self.events.iter().count() == EVENTS_MAX
    }

    fn doorbell(&self) -> Arc<dyn Doorbell> {
        self.doorbell.clone()
    }
}

impl Doorbell for Waker {
    fn ring(&self) {
        // Writing to an open eventfd does not fail.
        let _ = self.wake();
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::fd::AsRawFd;
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn closed_socket_that_is_open_elsewhere_does_not_disturb_its_slot() {
        let (mut epoll, mut completions) = (Epoll::new().unwrap(), Vec::new());
        let [(closed, mut peer), (next, _silent)] = [(); 2].map(|()| UnixStream::pair().unwrap());
        let target = |socket: &UnixStream| Target { slot: 0, fd: socket.as_raw_fd() };
        let _in_a_child_process = closed.try_clone().unwrap();
        epoll.poll(target(&closed), Interest::Readable);
        epoll.cancel(target(&closed), Interest::Readable);
        epoll.wait(Instant::ZERO, Instant::ZERO, &mut completions).unwrap();
        epoll.release(target(&closed), false);
        drop(closed);

        completions.clear();
        epoll.poll(target(&next), Interest::Readable);
        peer.write_all(b"for the closed one").unwrap();
        epoll.wait(Instant::ZERO, Instant::ZERO, &mut completions).unwrap();
        assert_eq!(completions.len(), 0);
    }
}
