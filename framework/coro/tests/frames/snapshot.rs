//! Saving and restoring frames.

use anser_coro::{Coroutine, SnapshotError, Step, coro};

#[coro(yield = u32, snapshot)]
async fn count(from: u32, to: u32) {
    for n in from..to {
        yield_!(n);
    }
}

#[coro(yield = u32, snapshot)]
async fn twice(name: String, #[context] ticks: &mut u32) -> String {
    count(0, 2).await;
    *ticks += 1;
    count(5, 7).await;
    name
}

#[test]
fn frame_restored_at_every_step_ends_as_the_original_does() {
    let (mut frame, mut ticks, mut seen) = (twice("kept".to_owned()), 0, Vec::new());
    let name = loop {
        let bytes = frame.snapshot().unwrap();
        frame = twice(String::new());
        frame.restore(&bytes).unwrap();
        match frame.resume(&mut ticks, ()) {
            Step::Yield(n) => seen.push(n),
            Step::Done(name) => break name,
        }
    };
    assert_eq!((&*name, ticks, seen), ("kept", 1, vec![0, 1, 5, 6]));
}

#[test]
fn frames_pass_through_any_serde_format() {
    let mut frames = vec![count(0, 3), count(7, 9)];
    assert_eq!(frames[0].next(), Some(0));
    frames = serde_json::from_str(&serde_json::to_string(&frames).unwrap()).unwrap();
    assert!(frames.into_iter().flatten().eq([1, 2, 7, 8]));
}

#[test]
fn damaged_snapshot_is_an_error_and_leaves_the_frame_alone() {
    let mut frame = count(0, 3);
    frame.next();
    let bytes = frame.snapshot().unwrap();
    for at in 0..bytes.len() {
        assert_eq!(frame.restore(&bytes[..at]), Err(SnapshotError::Corrupt));
        for bit in 0..8 {
            let mut flipped = bytes.clone();
            flipped[at] ^= 1 << bit;
            assert_eq!(frame.restore(&flipped), Err(SnapshotError::Corrupt));
        }
    }
    let longer = [&bytes[..], &[0]].concat();
    assert_eq!(frame.restore(&longer), Err(SnapshotError::Corrupt));
    assert!(frame.eq([1, 2]));
}

/// Two versions of a program. Blocks have no names, so the functions' paths are the same.
#[test]
fn snapshot_of_another_version_of_a_body_or_its_child_is_an_error() {
    macro_rules! version {
        ($last:literal) => {{
            #[coro(yield = u32, snapshot)]
            async fn child() {
                yield_!(1);
                yield_!($last);
            }
            #[coro(yield = u32, snapshot)]
            async fn parent() {
                child().await;
            }
            let (mut child, mut parent) = (child(), parent());
            assert_eq!((child.next(), parent.next()), (Some(1), Some(1)));
            (child, parent)
        }};
    }
    let (old, mut same, mut new) = (version!(2), version!(2), version!(3));
    let (child, parent) = (old.0.snapshot().unwrap(), old.1.snapshot().unwrap());
    assert_eq!(same.0.restore(&child), Ok(()));
    assert_eq!(same.1.restore(&parent), Ok(()));
    assert_eq!(new.0.restore(&child), Err(SnapshotError::OtherVersion));
    assert_eq!(new.1.restore(&parent), Err(SnapshotError::OtherVersion));
    assert_eq!(same.0.restore(&parent), Err(SnapshotError::OtherVersion));
}
