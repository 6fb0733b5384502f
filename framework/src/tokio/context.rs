//! Choosing the tokio runtime that a loop's thread enters.

use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{self, Poll, Waker};
use std::{io, thread};

use tokio::runtime::{Builder, Handle, RuntimeFlavor};
use tokio::sync::oneshot;

/// A runtime that some other thread drives for as long as this lives.
#[derive(Clone)]
pub(crate) struct Context {
    handle: Handle,
    _background: Option<Arc<Background>>,
}

/// The thread of a runtime of our own, which stops when this is dropped.
struct Background(Option<(oneshot::Sender<()>, thread::JoinHandle<()>)>);

impl Context {
    /// The runtime that the user chose, or the one around the caller, or a new one.
    pub(crate) fn for_server(chosen: Option<Handle>) -> io::Result<Self> {
        chosen.or_else(surrounding).map_or_else(Self::start, |handle| Ok(Self::borrow(handle)))
    }

    /// Without a runtime around the caller, all calls share one that never stops: a client or a
    /// pool that `block_on` returns must go on working.
    pub(crate) fn for_block_on() -> io::Result<Self> {
        static SHARED: Mutex<Option<Context>> = Mutex::new(None);
        if let Some(handle) = surrounding() {
            return Ok(Self::borrow(handle));
        }
        match &mut *SHARED.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(shared) => Ok(shared.clone()),
            none => Ok(none.insert(Self::start()?).clone()),
        }
    }

    /// Calls `run` inside the runtime's context.
    pub(crate) fn enter<T>(&self, run: impl FnOnce() -> T) -> T {
        // In a thread-local's destructor tokio's own may be gone, and entering would panic.
        if Handle::try_current().is_err_and(|error| error.is_thread_local_destroyed()) {
            return run();
        }
        let _entered = self.handle.enter();
        // Below `#[tokio::main]` this thread has a budget of operations that nothing would renew.
        let unbudgeted = pin!(tokio::task::unconstrained(async { run() }));
        match unbudgeted.poll(&mut task::Context::from_waker(Waker::noop())) {
            Poll::Ready(output) => output,
            Poll::Pending => unreachable!("it awaits nothing"),
        }
    }

    fn borrow(handle: Handle) -> Self {
        Self { handle, _background: None }
    }

    fn start() -> io::Result<Self> {
        let explain = |error: io::Error| {
            io::Error::new(error.kind(), format!("cannot start a tokio runtime: {error}"))
        };
        let runtime = Builder::new_current_thread().enable_all().build().map_err(explain)?;
        let handle = runtime.handle().clone();
        let (stop, stopped) = oneshot::channel();
        let thread = thread::Builder::new().name("tokio-for-anser".into()).spawn(move || {
            let _ = runtime.block_on(stopped);
            // A blocking job, such as a slow name lookup, must not hold up the server's end.
            runtime.shutdown_background();
        });
        let background = Background(Some((stop, thread.map_err(explain)?)));
        Ok(Self { handle, _background: Some(Arc::new(background)) })
    }
}

/// A current-thread runtime is passed over, since the caller is about to block its only thread.
fn surrounding() -> Option<Handle> {
    let handle = Handle::try_current().ok()?;
    (handle.runtime_flavor() != RuntimeFlavor::CurrentThread).then_some(handle)
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            // The panic hook has reported any failure.
            let _ = thread.join();
        }
    }
}
