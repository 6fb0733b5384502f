//! A future of any type, without an allocation.

use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{Context, Poll};

use crate::Pooled;

/// What `Pin<Box<dyn Future>>` is, in this thread's frame pool.
#[must_use = "a future does nothing until it is awaited"]
pub struct PooledFuture<'a, T>(Pin<Pooled<dyn Future<Output = T> + 'a>>);

impl<'a, T> PooledFuture<'a, T> {
    /// Moves `future` into the pool, and pins it there.
    #[inline]
    pub fn new(future: impl Future<Output = T> + 'a) -> Self {
        let raw = Pooled::into_raw(Pooled::new(future));
        let erased: NonNull<dyn Future<Output = T> + 'a> = raw;
        // SAFETY: It has just come from `into_raw`, and was only unsized.
        Self(Pooled::into_pin(unsafe { Pooled::from_raw(erased) }))
    }
}

impl<T> Future for PooledFuture<'_, T> {
    type Output = T;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        self.0.as_mut().poll(cx)
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use super::*;

    #[test]
    fn borrowing_future_runs_and_frees_its_slot() {
        let mut count = 0;
        let mut future = PooledFuture::new(async { count += 1 });
        assert_eq!(crate::frames::live(), 1);
        let poll = Pin::new(&mut future).poll(&mut Context::from_waker(Waker::noop()));
        drop(future);
        assert_eq!((poll, count, crate::frames::live()), (Poll::Ready(()), 1, 0));
    }
}
