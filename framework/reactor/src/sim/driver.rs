//! The simulated driver. It takes every liberty that the contract allows, and checks that the
//! loop keeps its own side of it.

use std::collections::VecDeque;
use std::io;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anser_pool::{Buffer, ByteQueue, Lease};
use rustc_hash::FxHashMap;

use super::Faults;
use super::world::{World, with_world};
use crate::driver::{
    Completion, Doorbell, Driver, Interest, LARGE_BUFFER_SIZE, Outcome, RecvHint,
    SEND_SEGMENTS_MAX, SMALL_BUFFER_SIZE, Target,
};
use crate::time::Instant;

/// One core's handle on its ring, which lies in the world.
pub(super) struct SimulatedDriver {
    pub(super) ring: usize,
}

#[derive(Default)]
pub(super) struct Rings {
    rings: Vec<Ring>,
    /// The sockets that a driver has seen and has not released.
    claims: FxHashMap<RawFd, Claim>,
}

#[derive(Default)]
struct Ring {
    /// Sockets on which an armed operation may be able to go on.
    stirred: Vec<RawFd>,
    /// With each, the operation that it ends.
    completions: VecDeque<(Completion, Option<(RawFd, Kind)>)>,
    bell: Arc<Bell>,
    /// Whether receives are multishot, as from Linux 6.17.
    multishot: bool,
}

#[derive(Default)]
struct Bell(AtomicBool);

struct Claim {
    ring: usize,
    slot: u32,
    /// By kind.
    stages: [Stage; 4],
    /// How much more the receive may bring. A single-shot one ends with any bytes.
    allowance: usize,
    buffer_size: usize,
    stirred: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Recv,
    Readable,
    Writable,
    Send,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Idle,
    Armed,
    /// Its last completion waits in the ring.
    Completed,
}

impl From<Interest> for Kind {
    fn from(interest: Interest) -> Self {
        match interest {
            Interest::Recv => Self::Recv,
            Interest::Readable => Self::Readable,
            Interest::Writable => Self::Writable,
        }
    }
}

impl Rings {
    pub(super) fn add(&mut self, multishot: bool) -> usize {
        self.rings.push(Ring { multishot, ..Ring::default() });
        self.rings.len() - 1
    }

    /// Whether a driver's sleep would end now.
    pub(super) fn has_news(&self, ring: usize) -> bool {
        self.is_behind(ring) || self.rings[ring].bell.0.load(Ordering::Relaxed)
    }

    fn is_behind(&self, ring: usize) -> bool {
        !(self.rings[ring].stirred.is_empty() && self.rings[ring].completions.is_empty())
    }

    pub(super) fn holds(&self, fd: RawFd) -> bool {
        self.claims.contains_key(&fd)
    }

    /// Notes that something has changed on a socket.
    pub(super) fn stir(&mut self, fd: RawFd) {
        if let Some(claim) = self.claims.get_mut(&fd)
            && claim.stages.contains(&Stage::Armed)
            && !std::mem::replace(&mut claim.stirred, true)
        {
            self.rings[claim.ring].stirred.push(fd);
        }
    }
}

impl World {
    fn claim(&mut self, fd: RawFd) -> &mut Claim {
        self.rings.claims.get_mut(&fd).expect("an operation has claimed the socket")
    }

    /// Sees that `ring` may use the socket, and claims it for that ring.
    fn check_claim(&mut self, ring: usize, Target { slot, fd }: Target) -> Option<&mut Claim> {
        self.check_open(fd).ok()?;
        let stages = [Stage::Idle; _];
        let fresh = Claim { ring, slot, stages, allowance: 0, buffer_size: 0, stirred: false };
        let claim = self.rings.claims.entry(fd).or_insert(fresh);
        if (claim.ring, claim.slot) != (ring, slot) {
            self.note_breach(format!("descriptor {fd} changed hands before it was released"));
            return None;
        }
        Some(self.claim(fd))
    }

    fn arm(&mut self, ring: usize, target: Target, kind: Kind) -> Option<&mut Claim> {
        self.record("submit", (target.fd, kind));
        let stage = &mut self.check_claim(ring, target)?.stages[kind as usize];
        if std::mem::replace(stage, Stage::Armed) != Stage::Idle {
            self.note_breach(format!("descriptor {} has a second {kind:?} in flight", target.fd));
            return None;
        }
        Some(self.claim(target.fd))
    }

    fn is_armed(&self, fd: RawFd, kind: Kind) -> bool {
        self.rings.claims.get(&fd).is_some_and(|claim| claim.stages[kind as usize] == Stage::Armed)
    }

    /// Queues a completion, which is the last of the operation `ended`.
    fn post(&mut self, fd: RawFd, outcome: Outcome, ended: Option<Kind>) {
        let claim = self.claim(fd);
        if let Some(kind) = ended {
            claim.stages[kind as usize] = Stage::Completed;
        }
        let (ring, slot) = (claim.ring, claim.slot);
        let completions = &mut self.rings.rings[ring].completions;
        let mut place = completions.len();
        if self.dice.strikes(Faults::FULL_QUEUES) {
            // Only the completions of one receive have an order that can be relied on.
            let is_recv = |outcome: &Outcome| matches!(outcome, Outcome::Received { .. });
            let overtakable = completions.iter().rev().take_while(|(earlier, _)| {
                !(earlier.slot == slot && is_recv(&earlier.outcome) && is_recv(&outcome))
            });
            place -= self.dice.rng.usize(..=overtakable.take(16).count());
        }
        completions.insert(place, (Completion { slot, outcome }, ended.map(|kind| (fd, kind))));
    }

    fn post_received(&mut self, fd: RawFd, bytes: Result<Lease, i32>, more: bool) {
        self.record("received", (fd, bytes.as_deref().map(<[u8]>::len), more));
        self.post(fd, Outcome::Received { bytes, more }, (!more).then_some(Kind::Recv));
    }

    fn post_polled(&mut self, fd: RawFd, interest: Interest) {
        self.record("polled", (fd, Kind::from(interest)));
        self.post(fd, Outcome::Polled(interest), Some(interest.into()));
    }

    /// Takes the armed operations on a socket as far as they can go.
    fn advance(&mut self, fd: RawFd) {
        while self.is_armed(fd, Kind::Recv) && self.is_readable(fd) {
            self.receive(fd);
        }
        if self.is_armed(fd, Kind::Readable) && self.is_readable(fd) {
            self.post_polled(fd, Interest::Readable);
        }
        if self.is_armed(fd, Kind::Writable) && self.is_writable(fd) {
            self.post_polled(fd, Interest::Writable);
        }
    }

    fn receive(&mut self, fd: RawFd) {
        if self.dice.strikes(Faults::EMPTY_RINGS) {
            return self.post_received(fd, Err(libc::ENOBUFS), false);
        }
        let size = self.claim(fd).buffer_size;
        let bytes = self.stream(fd).and_then(|id| self.read(id, size)).map(|bytes| {
            let mut buffer = Buffer::with_capacity(size);
            buffer.extend_from_slice(&bytes);
            buffer.freeze()
        });
        let count = bytes.as_deref().map_or(0, <[u8]>::len);
        let allowance = &mut self.claim(fd).allowance;
        *allowance = allowance.saturating_sub(count);
        // A multishot receive that meets a full queue ends, with a valid result.
        let more = count > 0 && *allowance > 0 && !self.dice.strikes(Faults::FULL_QUEUES);
        self.post_received(fd, bytes, more);
    }
}

impl Driver for SimulatedDriver {
    fn recv(&mut self, target: Target, hint: RecvHint) {
        with_world(|world| {
            let multishot = world.rings.rings[self.ring].multishot;
            let Some(claim) = world.arm(self.ring, target, Kind::Recv) else { return };
            claim.allowance = hint.multishot_total().filter(|_| multishot).unwrap_or(0);
            claim.buffer_size = if hint.bulk { LARGE_BUFFER_SIZE } else { SMALL_BUFFER_SIZE };
            // An empty ring fails a receive at once, even if there is nothing to read.
            match world.dice.strikes(Faults::EMPTY_RINGS) {
                true => world.post_received(target.fd, Err(libc::ENOBUFS), false),
                false => world.rings.stir(target.fd),
            }
        });
    }

    fn send(&mut self, target: Target, output: &ByteQueue) {
        with_world(|world| {
            if world.arm(self.ring, target, Kind::Send).is_none() {
                return;
            }
            let pieces = output.segments().take(SEND_SEGMENTS_MAX).map(|segment| &**segment);
            let sent = world.send(target.fd, pieces, output.len());
            world.post(target.fd, Outcome::Sent(sent), Some(Kind::Send));
        });
    }

    fn poll(&mut self, target: Target, interest: Interest) {
        with_world(|world| {
            world.arm(self.ring, target, interest.into());
            world.rings.stir(target.fd);
        });
    }

    fn cancel(&mut self, target: Target, interest: Interest) {
        let (fd, kind) = (target.fd, Kind::from(interest));
        with_world(|world| {
            world.record("cancel", (fd, kind));
            let Some(claim) = world.check_claim(self.ring, target) else { return };
            if claim.stages[kind as usize] == Stage::Idle {
                return world.note_breach(format!("descriptor {fd} has no {kind:?} to cancel"));
            }
            if world.dice.strikes(Faults::CANCEL_RACES) {
                world.advance(fd);
            }
            if !world.is_armed(fd, kind) || world.dice.strikes(Faults::CANCEL_RACES) {
                world.record("cancel missed", fd);
                world.post(fd, Outcome::CancelMissed, None);
            } else if interest == Interest::Recv {
                world.post_received(fd, Err(libc::ECANCELED), false);
            } else {
                world.post_polled(fd, interest);
            }
        });
    }

    fn release(&mut self, target: Target, stays_open: bool) {
        with_world(|world| {
            world.record("release", (target.fd, stays_open));
            let claim = world.check_claim(self.ring, target);
            if claim.is_some_and(|claim| claim.stages != [Stage::Idle; _]) {
                let fd = target.fd;
                world.note_breach(format!("descriptor {fd} was released with work in flight"));
            }
            world.rings.claims.remove(&target.fd);
            world.rings.rings[self.ring].stirred.retain(|&fd| fd != target.fd);
        });
    }

    /// The machine has done the sleeping: it calls this only once the sleep would be over.
    fn wait(&mut self, _: Instant, _: Instant, into: &mut Vec<Completion>) -> io::Result<()> {
        with_world(|world| {
            let ring = &mut world.rings.rings[self.ring];
            ring.bell.0.store(false, Ordering::Relaxed);
            for fd in std::mem::take(&mut ring.stirred) {
                world.claim(fd).stirred = false;
                match world.dice.strikes(Faults::FULL_QUEUES) {
                    true => world.rings.stir(fd),
                    false => world.advance(fd),
                }
            }
            let Rings { rings, claims } = &mut world.rings;
            let completions = &mut rings[self.ring].completions;
            let count = match world.dice.strikes(Faults::FULL_QUEUES) {
                true => world.dice.rng.usize(..=completions.len()),
                false => completions.len(),
            };
            for (completion, ended) in completions.drain(..count) {
                if let Some((fd, kind)) = ended
                    && let Some(claim) = claims.get_mut(&fd)
                {
                    claim.stages[kind as usize] = Stage::Idle;
                }
                into.push(completion);
            }
        });
        Ok(())
    }

    fn is_behind(&mut self) -> bool {
        with_world(|world| world.rings.is_behind(self.ring))
    }

    fn doorbell(&self) -> Arc<dyn Doorbell> {
        with_world(|world| world.rings.rings[self.ring].bell.clone())
    }
}

impl Drop for SimulatedDriver {
    fn drop(&mut self) {
        with_world(|world| {
            world.rings.rings[self.ring] = Ring::default();
            world.rings.claims.retain(|_, claim| claim.ring != self.ring);
        });
    }
}

impl Doorbell for Bell {
    fn ring(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
