//! The bare io_uring under both the floor and the load generator.
//!
//! It takes every shortcut that small messages allow: direct descriptors, multishot receives, and
//! sends that finish while they are submitted and post no completion. A send that would have to
//! wait for room in the socket is an error, so nothing is ever queued, reordered or lost silently.

#![allow(unsafe_code)]

use std::io;
use std::net::TcpListener;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicU16, Ordering};

use io_uring::squeue::{Entry, Flags};
use io_uring::types::{BufRingEntry, CancelBuilder, Fd, Fixed};
use io_uring::{EnterFlags, IoUring, cqueue, opcode};

const SUBMISSIONS: u32 = 1024;
const COMPLETIONS: u32 = 4096;
/// Buffers return in the turn that filled them, so a few suffice and stay in the cache.
const BUFFER_COUNT: u16 = 256;
/// A line more than a page, so that the buffers' first bytes do not share a cache set.
const BUFFER_SIZE: usize = 4096 + 64;
const BUFFER_GROUP: u16 = 0;
/// The most bytes that one call of [`Queue::send`] takes.
pub const SEND_SIZE_MAX: usize = 1 << 20;

// The high half of an entry's user data; the low half is the slot.
const ACCEPT: u64 = 0;
const RECEIVE: u64 = 1;
const RECEIVE_ONCE: u64 = 2;
const SEND: u64 = 3;
const CLOSE: u64 = 4;

/// A connection's index in the ring's table of descriptors.
pub type Slot = u32;

/// What happened to a connection.
pub enum Event<'a> {
    Accepted,
    Received(&'a [u8]),
    /// The peer closed or reset the connection, and nothing more will be received.
    Ended,
}

/// A ring with its receive buffers. It must stay on the thread that made it.
pub struct Ring {
    pub queue: Queue,
    buffers: Buffers,
    completed: Vec<cqueue::Entry>,
    listener: Option<TcpListener>,
    adopted: Vec<Slot>,
}

impl Ring {
    /// Makes a ring with room for `slots` connections.
    pub fn new(slots: u32) -> io::Result<Self> {
        Self::with_buffer_size(slots, BUFFER_SIZE)
    }

    /// Like [`new`](Self::new), with receive buffers of another size.
    pub fn with_buffer_size(slots: u32, buffer_size: usize) -> io::Result<Self> {
        let uring = IoUring::builder()
            .setup_single_issuer()
            .setup_defer_taskrun()
            .setup_submit_all()
            .setup_cqsize(COMPLETIONS)
            .build(SUBMISSIONS)?;
        uring.submitter().register_files_sparse(slots)?;
        let buffers = Buffers::new(buffer_size);
        // SAFETY: The entries are page-aligned and on the heap, and `Ring::drop` unregisters them
        // before they are freed.
        unsafe {
            let entries = buffers.entries as u64;
            uring.submitter().register_buf_ring_with_flags(
                entries,
                BUFFER_COUNT,
                BUFFER_GROUP,
                0,
            )?;
        }
        let outbox = Vec::with_capacity(SEND_SIZE_MAX);
        Ok(Self {
            queue: Queue { uring, outbox },
            buffers,
            completed: Vec::new(),
            listener: None,
            adopted: Vec::new(),
        })
    }

    /// Accepts connections into free slots from now on.
    pub fn listen(&mut self, listener: TcpListener) -> io::Result<()> {
        self.queue.accept(self.listener.insert(listener))
    }

    /// Moves a connection into `slot`.
    pub fn adopt(&mut self, slot: Slot, socket: OwnedFd) -> io::Result<()> {
        self.queue.uring.submitter().register_files_update(slot, &[socket.as_raw_fd()])?;
        self.adopted.push(slot);
        Ok(())
    }

    /// Submits what is queued, and sleeps until `count` completions are there to handle.
    pub fn submit_and_wait(&mut self, count: u32) -> io::Result<()> {
        self.queue.enter(count, EnterFlags::GETEVENTS)
    }

    /// Passes each completion to `handle`.
    pub fn dispatch<E: From<io::Error>>(
        &mut self,
        mut handle: impl FnMut(&mut Queue, Slot, Event) -> Result<(), E>,
    ) -> Result<(), E> {
        let Self { queue, buffers, completed, listener, .. } = self;
        completed.extend(queue.uring.completion());
        for completion in completed.drain(..) {
            let (kind, slot) = (completion.user_data() >> 32, completion.user_data() as Slot);
            let (result, more) = (completion.result(), cqueue::more(completion.flags()));
            let buffer = cqueue::buffer_select(completion.flags());
            match (kind, result, buffer) {
                (ACCEPT, 0.., _) => {
                    handle(queue, result as Slot, Event::Accepted)?;
                    if let (false, Some(listener)) = (more, &listener) {
                        queue.accept(listener)?;
                    }
                }
                (RECEIVE | RECEIVE_ONCE, 1.., Some(id)) => {
                    // SAFETY: The kernel has just handed this buffer over with that many bytes.
                    let bytes = unsafe { buffers.filled(id, result as usize) };
                    handle(queue, slot, Event::Received(bytes))?;
                    if kind == RECEIVE && !more {
                        queue.receive(slot)?;
                    }
                }
                (RECEIVE, ..) if result == -libc::ENOBUFS => queue.receive(slot)?,
                (RECEIVE_ONCE, ..) if result == -libc::ENOBUFS => queue.receive_once(slot)?,
                (RECEIVE | RECEIVE_ONCE, ..) => handle(queue, slot, Event::Ended)?,
                // The connection's receive reports that the peer has gone.
                (SEND, ..) if matches!(-result, libc::EPIPE | libc::ECONNRESET) => {}
                (SEND, ..) if result >= 0 || result == -libc::EAGAIN => {
                    Err(io::Error::other("a message did not fit in the socket's send buffer"))?
                }
                _ => Err(io::Error::from_raw_os_error(-result))?,
            }
            if let Some(id) = buffer {
                buffers.provide(id);
            }
        }
        Ok(())
    }
}

impl Drop for Ring {
    /// Closes the adopted connections now: the kernel would do it later, during the next measurement.
    fn drop(&mut self) {
        let submitter = self.queue.uring.submitter();
        submitter
            .unregister_buf_ring(BUFFER_GROUP)
            .expect("the buffers were registered by this thread");
        // Cancelling "any" takes quadratic time. A receive that has ended is not found, which is fine.
        for &slot in &self.adopted {
            let receive = CancelBuilder::user_data(user_data(RECEIVE, slot));
            let _ = submitter.register_sync_cancel(None, receive);
        }
        // The cancelled receives hold their sockets until their completions are posted.
        while self.queue.enter(0, EnterFlags::GETEVENTS).is_ok()
            && self.queue.uring.completion().count() > 0
        {}
        let _ = self.queue.uring.submitter().unregister_files();
    }
}

/// The submitting side of a [`Ring`].
pub struct Queue {
    uring: IoUring,
    /// The bytes of the queued sends. It never grows, so it never moves.
    outbox: Vec<u8>,
}

impl Queue {
    /// Receives until the connection ends.
    pub fn receive(&mut self, slot: Slot) -> io::Result<()> {
        self.push(RECEIVE, slot, opcode::RecvMulti::new(Fixed(slot), BUFFER_GROUP).build())
    }

    /// Receives once, which leaves nothing to cancel before a close.
    pub fn receive_once(&mut self, slot: Slot) -> io::Result<()> {
        let receive =
            opcode::Recv::new(Fixed(slot), std::ptr::null_mut(), 0).buf_group(BUFFER_GROUP);
        self.push(RECEIVE_ONCE, slot, receive.build().flags(Flags::BUFFER_SELECT))
    }

    /// Sends a copy of `bytes`.
    pub fn send(&mut self, slot: Slot, bytes: &[u8]) -> io::Result<()> {
        assert!(bytes.len() <= SEND_SIZE_MAX);
        // Making room for the entry empties the outbox, so it must come before the copy.
        if self.outbox.len() + bytes.len() > SEND_SIZE_MAX || self.uring.submission().is_full() {
            self.flush()?;
        }
        let start = self.outbox.len();
        self.outbox.extend_from_slice(bytes);
        self.push_send(slot, self.outbox.as_ptr().wrapping_add(start), bytes.len())
    }

    /// Sends `bytes` from where they lie.
    pub fn send_static(&mut self, slot: Slot, bytes: &'static [u8]) -> io::Result<()> {
        self.push_send(slot, bytes.as_ptr(), bytes.len())
    }

    fn push_send(&mut self, slot: Slot, start: *const u8, size: usize) -> io::Result<()> {
        let send = opcode::Send::new(Fixed(slot), start, size as u32)
            .flags(libc::MSG_DONTWAIT | libc::MSG_WAITALL);
        self.push(SEND, slot, send.build().flags(Flags::SKIP_SUCCESS))
    }

    /// Frees the slot of a connection that is not receiving.
    pub fn close(&mut self, slot: Slot) -> io::Result<()> {
        self.push(CLOSE, slot, opcode::Close::new(Fixed(slot)).build().flags(Flags::SKIP_SUCCESS))
    }

    fn accept(&mut self, listener: &TcpListener) -> io::Result<()> {
        let accept = opcode::AcceptMulti::new(Fd(listener.as_raw_fd())).allocate_file_index(true);
        self.push(ACCEPT, 0, accept.build())
    }

    fn push(&mut self, kind: u64, slot: Slot, entry: Entry) -> io::Result<()> {
        if self.uring.submission().is_full() {
            self.flush()?;
        }
        let entry = entry.user_data(user_data(kind, slot));
        // SAFETY: Only a send points at memory, which is static or in the outbox. MSG_DONTWAIT ends
        // it while it is being submitted, and `enter` keeps the outbox until every entry has been.
        unsafe { self.uring.submission().push(&entry) }.map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        while !self.uring.submission().is_empty() {
            self.enter(0, EnterFlags::empty())?;
        }
        Ok(())
    }

    fn enter(&mut self, wait_for: u32, flags: EnterFlags) -> io::Result<()> {
        let queued = self.uring.submission().len() as u32;
        // SAFETY: The call has no argument to point at, and `push` vouches for the entries.
        let entered = unsafe {
            self.uring.submitter().enter::<libc::sigset_t>(queued, wait_for, flags.bits(), None)
        };
        if self.uring.submission().is_empty() {
            self.outbox.clear();
        }
        match entered {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => Err(error),
            _ => Ok(()),
        }
    }
}

fn user_data(kind: u64, slot: Slot) -> u64 {
    kind << 32 | u64::from(slot)
}

/// The provided-buffer ring and its buffers, behind raw pointers because the kernel shares them.
struct Buffers {
    entries: *mut Entries,
    bytes: *mut [u8],
    size: usize,
    tail: u16,
}

/// Aligned for the largest page size that Linux uses.
#[repr(C, align(65536))]
struct Entries([BufRingEntry; BUFFER_COUNT as usize]);

impl Buffers {
    fn new(size: usize) -> Self {
        // SAFETY: An entry is plain integers, so zeroes are valid.
        let entries = Box::into_raw(unsafe { Box::new_zeroed().assume_init() });
        let bytes = Box::into_raw(vec![0; usize::from(BUFFER_COUNT) * size].into_boxed_slice());
        let mut buffers = Self { entries, bytes, size, tail: 0 };
        (0..BUFFER_COUNT).for_each(|id| buffers.provide(id));
        buffers
    }

    /// # Safety
    /// A completion must have reported `size` bytes in buffer `id` since it was last provided.
    unsafe fn filled(&self, id: u16, size: usize) -> &[u8] {
        // SAFETY: The caller promises that the kernel is done with these bytes.
        unsafe { std::slice::from_raw_parts(self.start(id), size) }
    }

    fn provide(&mut self, id: u16) {
        let first = self.entries.cast::<BufRingEntry>();
        let start = self.start(id);
        // SAFETY: The index is within the ring. The kernel reads the ring only while this thread
        // is inside `enter`, because its work is deferred to that call.
        let entry = unsafe { &mut *first.add(usize::from(self.tail % BUFFER_COUNT)) };
        entry.set_addr(start as u64);
        entry.set_len(self.size as u32);
        entry.set_bid(id);
        self.tail = self.tail.wrapping_add(1);
        // SAFETY: `first` is the ring's first entry, which holds the tail.
        unsafe { AtomicU16::from_ptr(BufRingEntry::tail(first).cast_mut()) }
            .store(self.tail, Ordering::Release);
    }

    fn start(&self, id: u16) -> *mut u8 {
        self.bytes.cast::<u8>().wrapping_add(usize::from(id) * self.size)
    }
}

impl Drop for Buffers {
    fn drop(&mut self) {
        // SAFETY: Both came from boxes, and `Ring::drop` has taken them back from the kernel.
        drop(unsafe { (Box::from_raw(self.entries), Box::from_raw(self.bytes)) });
    }
}
