//! Making connections.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use super::{Address, Operation, Stream, Target, operation};
use crate::task::is_cancellation;
use crate::{PooledFuture, time};

const TIMEOUT: Duration = Duration::from_secs(30);
/// How long an address has to itself before the next is tried too, as RFC 8305 suggests.
const HEAD_START: Duration = Duration::from_millis(250);
/// A Unix socket with a full backlog refuses at once, and nothing tells when there is room.
const BACKLOG_PAUSE: Duration = Duration::from_millis(5);

/// Connects over TCP or a Unix socket, within 30 s. See [`connect_timeout`].
pub fn connect(target: impl Into<Target>) -> Operation<'static, Stream> {
    connect_timeout(target, TIMEOUT)
}

/// Connects, or fails with `TimedOut` once `timeout` has passed, the name's lookup included.
///
/// Every address is tried in order: the next starts when one fails or after 250 ms, sooner if
/// time is short, and the first to succeed wins. Giving this up closes all that it opened.
pub fn connect_timeout(target: impl Into<Target>, timeout: Duration) -> Operation<'static, Stream> {
    let target = target.into();
    operation(async move {
        let deadline = time::now() + timeout;
        let connecting = async {
            let addresses = target.resolve().await?;
            let share = (deadline - time::now()).div_f64(addresses.len().max(1) as f64 + 1.0);
            race(addresses, share.min(HEAD_START)).await
        };
        time::timeout_at(deadline, connecting).await?
    })
}

async fn race(addresses: Vec<Address>, head_start: Duration) -> io::Result<Stream> {
    let (mut untried, mut attempts) = (addresses.into_iter(), Vec::new());
    let mut failure: Option<io::Error> = None;
    loop {
        attempts.extend(untried.next().map(attempt).map(PooledFuture::new));
        if attempts.is_empty() {
            let nowhere = || io::Error::new(ErrorKind::InvalidInput, "there is no address to try");
            return Err(failure.unwrap_or_else(nowhere));
        }
        let ended = match untried.len() {
            0 => first_to_end(&mut attempts).await,
            _ => match time::timeout(head_start, first_to_end(&mut attempts)).await {
                Err(error) if error.kind() == ErrorKind::TimedOut => continue,
                ended => ended?,
            },
        };
        match ended {
            Err(error) if !is_cancellation(&error) => {
                // A refusal says more than an address that this host has no route to.
                let refusal = failure.filter(|it| it.kind() == ErrorKind::ConnectionRefused);
                failure = refusal.or(Some(error));
            }
            outcome => return outcome,
        }
    }
}

fn first_to_end<T>(attempts: &mut Vec<PooledFuture<'static, T>>) -> impl Future<Output = T> {
    poll_fn(|cx| {
        for index in 0..attempts.len() {
            if let Poll::Ready(outcome) = Pin::new(&mut attempts[index]).poll(cx) {
                drop(attempts.remove(index));
                return Poll::Ready(outcome);
            }
        }
        Poll::Pending
    })
}

async fn attempt(address: Address) -> io::Result<Stream> {
    loop {
        match anser_reactor::dial(&address) {
            Ok((stream, established)) => return established.await.map(|()| stream),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                time::sleep(BACKLOG_PAUSE).await?;
            }
            Err(error) => return Err(error),
        }
    }
}
