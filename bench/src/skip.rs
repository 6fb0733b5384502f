//! For tests of the floor and the generator, which need io_uring.

use std::io::Write;

/// Whether io_uring is missing. Then this says that the test is skipped, or fails it in CI.
pub fn lacks_uring() -> bool {
    // Not on this thread, whose next blocking call the ring's teardown would interrupt.
    let probe = std::thread::spawn(|| io_uring::IoUring::new(1).map(drop));
    let Err(cause) = probe.join().unwrap() else { return false };
    assert!(std::env::var_os("CI").is_none(), "CI may not skip tests: {cause}");
    // Not `eprintln!`, which the harness would hide.
    let skipped = format!("skipped a test of the benchmark: io_uring: {cause}\n");
    std::io::stderr().write_all(skipped.as_bytes()).unwrap();
    true
}
