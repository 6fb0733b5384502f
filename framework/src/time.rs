//! Clocks, sleeps and timeouts.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

pub use anser_reactor::time::{Instant, Sleep, now, recent, sleep, sleep_until, unix_time};
use pin_project_lite::pin_project;

use crate::{Armed, Polled};

/// Gives `work` up with `TimedOut` after `duration`. No byte is lost by that.
///
/// Work that is ready wins, however late the loop is.
#[inline]
pub fn timeout<W: IntoFuture>(duration: Duration, work: W) -> Polled<Timeout<W::IntoFuture>> {
    timeout_at(now() + duration, work)
}

/// Like [`timeout`], with a deadline.
#[inline]
pub fn timeout_at<W: IntoFuture>(deadline: Instant, work: W) -> Polled<Timeout<W::IntoFuture>> {
    Polled(Timeout { work: work.into_future(), expiry: sleep_until(deadline).into_future() })
}

pin_project! {
    /// The future behind [`timeout`].
    pub struct Timeout<F> {
        #[pin]
        work: F,
        expiry: Armed<Sleep>,
    }
}

impl<F: Future> Future for Timeout<F> {
    type Output = io::Result<F::Output>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        if let Poll::Ready(output) = this.work.poll(cx) {
            return Poll::Ready(Ok(output));
        }
        ready!(Pin::new(this.expiry).poll(cx))?;
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}
