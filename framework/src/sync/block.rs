//! Waiting on a thread that has no loop.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use anser_reactor::task::on_loop;

/// Blocks an ordinary thread until a shared primitive, a call to a core or a job has answered.
///
/// Sockets and timers need a loop: see [`block_on`](crate::block_on). On a loop this fails with
/// `Deadlock`, since it would stop all that loop's tasks.
///
/// ```
/// use anser::sync;
///
/// let (sender, receiver) = sync::shared_channel(1);
/// let core = std::thread::spawn(move || anser::block_on(receiver.recv()));
/// sync::block(sender.send(7))??;
/// assert_eq!(core.join().unwrap()??, Some(7));
/// # std::io::Result::Ok(())
/// ```
pub fn block<W: IntoFuture>(work: W) -> io::Result<W::Output> {
    if on_loop() {
        let message = "a loop must not block; await the work instead";
        return Err(io::Error::new(io::ErrorKind::Deadlock, message));
    }
    let waker = Waker::from(Arc::new(Unparker(thread::current())));
    let mut work = pin!(work.into_future());
    loop {
        match work.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return Ok(output),
            Poll::Pending => thread::park(),
        }
    }
}

struct Unparker(Thread);

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
