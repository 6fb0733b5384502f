//! What ends the driver's sleep, on a real ring.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use super::*;
use crate::driver::Kernel;

const PATIENCE: Duration = Duration::from_secs(20);

fn ring(sizes: QueueSizes) -> Option<Uring> {
    let skip = |cause: &io::Error| {
        assert!(std::env::var_os("CI").is_none(), "CI may not skip tests: {cause}");
        let skipped = format!("skipped a test of the io_uring driver: {cause}\n");
        io::stderr().write_all(skipped.as_bytes()).unwrap();
    };
    Uring::new(sizes).inspect_err(skip).ok()
}

/// How many waits it takes for `time` to come, when each may last until `until`.
fn waits_until(uring: &mut Uring, time: Instant, until: Instant) -> usize {
    let clock = std::iter::repeat_with(Kernel::clock).take_while(|&now| now < time);
    let count = clock.map(|now| uring.wait(now, until, &mut Vec::new()).unwrap()).count();
    assert!(Kernel::clock() - time < PATIENCE / 2, "it overslept");
    count
}

#[test]
fn doorbell_is_heard_while_the_submission_queue_overflows() {
    let (silent, _peer) = UnixStream::pair().unwrap();
    let Some(mut uring) = ring(QueueSizes { submissions: 2, ..QueueSizes::default() }) else {
        return;
    };
    for slot in 0..8 {
        uring.poll(Target { slot, fd: silent.as_raw_fd() }, Interest::Readable);
    }
    uring.doorbell().ring();
    let start = Kernel::clock();
    uring.wait(start, start + PATIENCE, &mut Vec::new()).unwrap();
    assert!(Kernel::clock() - start < PATIENCE, "it slept through the doorbell");
}

#[test]
fn sleeps_end_on_time_before_at_and_after_the_alarm() {
    let Some(mut uring) = ring(QueueSizes::default()) else { return };
    let start = Kernel::clock();
    uring.offer_alarm(start, start + Duration::from_millis(60));
    for millis in [20, 60, 65, 120] {
        let time = start + Duration::from_millis(millis);
        assert!(waits_until(&mut uring, time, time) < 5);
    }
}

#[test]
fn sleep_towards_the_end_of_time_does_not_spin() {
    let Some(mut uring) = ring(QueueSizes::default()) else { return };
    let (doorbell, pause) = (uring.doorbell(), Duration::from_millis(50));
    let time = Kernel::clock() + pause;
    thread::spawn(move || (thread::sleep(pause), doorbell.ring()));
    assert!(waits_until(&mut uring, time, Instant::from_nanos(u64::MAX - 1)) < 5);
}

#[test]
fn lone_completion_does_not_wait_for_a_whole_batch() {
    let Some(mut uring) = ring(QueueSizes::default()) else { return };
    if !uring.enable_batching() {
        return assert!(uring.batching.is_none());
    }
    let start = Kernel::clock();
    let batching = uring.batching.insert(Box::new(Batching::new(start)));
    (0..10_000).for_each(|slot| batching.note_receive(slot));
    let now = start + Duration::from_millis(10);
    assert!(batching.size(now) > 1);
    uring.doorbell().ring();
    uring.wait(now, now + PATIENCE, &mut Vec::new()).unwrap();
    assert!(Kernel::clock() - start < PATIENCE);
}

#[test]
fn buffers_that_were_lent_through_a_rest_bring_their_bytes() {
    let Some(mut uring) = ring(QueueSizes::default()) else { return };
    let (socket, mut peer) = UnixStream::pair().unwrap();
    let (message, mut completions) = (vec![7; 30_000], Vec::new());
    uring.wait(Instant::ZERO, Instant::ZERO, &mut completions).unwrap();
    uring.rest();
    peer.write_all(&message).unwrap();
    let target = Target { slot: 0, fd: socket.as_raw_fd() };
    uring.recv(target, RecvHint { bulk: true, ..RecvHint::default() });
    while completions.is_empty() {
        uring.wait(Instant::ZERO, Instant::NEVER, &mut completions).unwrap();
    }
    uring.rest();
    let Outcome::Received { bytes: Ok(bytes), .. } = &completions[0].outcome else { panic!() };
    assert!(**bytes == *message);
}
