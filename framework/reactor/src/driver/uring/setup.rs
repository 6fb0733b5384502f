//! Setting up a ring, and finding out by trial what its kernel can do.

use std::io;

use io_uring::IoUring;

use crate::driver::QueueSizes;

pub(super) fn build_ring(sizes: QueueSizes) -> io::Result<IoUring> {
    let submissions = u32::from(sizes.submissions.clamp(1, 1 << 15));
    let mut builder = IoUring::builder();
    builder
        .setup_single_issuer()
        .setup_defer_taskrun()
        .setup_taskrun_flag()
        .setup_submit_all()
        .setup_cqsize(u32::from(sizes.completions).max(submissions));
    // Before Linux 6.6 the kernel does not know this flag.
    builder.clone().setup_no_sqarray().build(submissions).or_else(|_| builder.build(submissions))
}

/// So many entries fill one page, and halving further saves next to nothing.
const SUBMISSIONS_MIN: u16 = 64;

/// Half the queues, if that may cure `error`: from Linux 6.14 they count as locked memory.
pub(super) fn shrink(sizes: QueueSizes, error: &io::Error) -> Option<QueueSizes> {
    (error.raw_os_error() == Some(libc::ENOMEM) && sizes.submissions > SUBMISSIONS_MIN).then_some(
        QueueSizes {
            submissions: sizes.submissions / 2,
            completions: sizes.completions / 2,
            ..sizes
        },
    )
}

/// Adds the likely cause and its remedy to a failure to set up.
pub(super) fn explain(error: io::Error) -> io::Error {
    let advice = match error.raw_os_error() {
        Some(libc::EPERM | libc::EACCES) => {
            "a seccomp filter (such as Docker's default) or kernel.io_uring_disabled forbids it; \
             allow io_uring_setup, io_uring_enter and io_uring_register"
        }
        Some(libc::ENOSYS) => "the kernel or its sandbox lacks it; use one that has it",
        Some(libc::EINVAL) => "it needs Linux 6.1 or later; upgrade the kernel",
        Some(libc::ENOMEM) => "its queues count as locked memory; raise `ulimit -l`",
        Some(libc::EMFILE | libc::ENFILE) => "no descriptor is free; raise `ulimit -n`",
        _ => "see io_uring_setup(2)",
    };
    let message = format!("cannot set up io_uring: {error}: {advice}");
    io::Error::new(error.kind(), message)
}
