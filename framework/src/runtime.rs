//! Choosing a driver, and running a loop without a server.

use std::{fmt, io};

use anser_reactor::{DriverKind, Reactor, Seat, quiescent};

use crate::{QueueSizes, task};

/// The kernel interface that loops run on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Driver {
    /// io_uring if it can be set up, and otherwise epoll.
    #[default]
    Auto,
    /// io_uring, from Linux 6.1.
    Uring,
    /// epoll, for hosts that forbid io_uring.
    Epoll,
}

impl Driver {
    /// Sets up a loop. If `Auto` falls back to epoll, the reason comes with it.
    pub(crate) fn open(
        self,
        seat: &Seat,
        sizes: QueueSizes,
    ) -> io::Result<(Reactor, Option<io::Error>)> {
        let epoll = || Reactor::new(seat, DriverKind::Epoll, sizes);
        if self == Self::Epoll {
            return Ok((epoll()?, None));
        }
        match Reactor::new(seat, DriverKind::Uring, sizes) {
            Ok(reactor) => Ok((reactor, None)),
            Err(cause) if self == Self::Auto => Ok((epoll()?, Some(cause))),
            Err(cause) => {
                Err(io::Error::new(cause.kind(), format!("{cause}, or use the epoll driver")))
            }
        }
    }
}

impl fmt::Display for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Auto => "auto",
            Self::Uring => "uring",
            Self::Epoll => "epoll",
        })
    }
}

/// Runs `work` on a loop on this thread, for clients, tests and `main`.
///
/// It returns once `work` has ended and the loop is quiescent: no task can run, none waits
/// for a socket, a timer or a job, and all output has left. Background tasks, and tasks that
/// wait only for a message, are dropped then. A panic in `work` is passed on.
///
/// Fails if the loop cannot be set up, or if this thread is running one already.
///
/// The kernel tears an io_uring down in the background, which can interrupt this thread's next
/// blocking call as a signal would (`ErrorKind::Interrupted`).
pub fn block_on<W: IntoFuture<IntoFuture: 'static, Output: 'static>>(
    work: W,
) -> io::Result<W::Output> {
    block_on_driver(Driver::Auto, work)
}

/// Like [`block_on`], on the given driver.
pub fn block_on_driver<W>(driver: Driver, work: W) -> io::Result<W::Output>
where
    W: IntoFuture<IntoFuture: 'static, Output: 'static>,
{
    #[cfg(feature = "tokio")]
    return crate::tokio::Context::for_block_on()?.enter(|| run_until_quiescent(driver, work));
    #[cfg(not(feature = "tokio"))]
    run_until_quiescent(driver, work)
}

fn run_until_quiescent<W>(driver: Driver, work: W) -> io::Result<W::Output>
where
    W: IntoFuture<IntoFuture: 'static, Output: 'static>,
{
    let (mut reactor, fallback) = driver.open(&Seat::reserve(1)?[0], QueueSizes::default())?;
    fallback.inspect(|cause| tracing::warn!("using epoll: {cause}"));
    let outcome = reactor.run(|| {
        let work = task::spawn(work);
        async {
            let output = work.await?;
            quiescent().await;
            Ok(output)
        }
    })?;
    outcome.map_err(|error: io::Error| match error.raw_os_error() {
        Some(_) => error,
        // The panic hook has reported it already.
        None => std::panic::resume_unwind(Box::new(error.to_string())),
    })
}
