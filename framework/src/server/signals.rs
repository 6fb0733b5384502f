//! Running a server in the foreground, until signals end it.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::ServerHandle;
use super::control::Order;

const ENDING: [i32; 2] = [SIGTERM, SIGINT];

static SUPERVISED: AtomicUsize = AtomicUsize::new(0);
/// A handler cannot be taken back, so while this is set it ends the process as the default would.
static UNSUPERVISED: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| {
    let flag = Arc::new(AtomicBool::new(true));
    for signal in ENDING {
        // This fails only for signals that cannot be caught.
        let _ = signal_hook::flag::register_conditional_default(signal, flag.clone());
    }
    flag
});

/// Without `reload`, SIGHUP is left alone.
pub(super) fn supervise(
    server: ServerHandle,
    reload: Option<Box<dyn Fn() + Send>>,
) -> io::Result<()> {
    // Handlers run in this order, so a signal never sees the flag that it has caused to be set.
    LazyLock::force(&UNSUPERVISED);
    let mut signals = Signals::new(ENDING.into_iter().chain(reload.is_some().then_some(SIGHUP)))?;
    let (closer, control) = (signals.handle(), server.control.clone());
    let listener = thread::Builder::new().name("anser-signals".into()).spawn(move || {
        let is_ending = |signal: &i32| {
            reload.as_ref().filter(|_| *signal == SIGHUP).inspect(|reload| reload()).is_none()
        };
        for (_, order) in signals.forever().filter(is_ending).zip([Order::Drain, Order::Stop]) {
            control.give(order);
            if order == Order::Stop {
                // Should a handler block its worker, a third signal still ends the process.
                UNSUPERVISED.store(true, Ordering::SeqCst);
            }
        }
    })?;
    SUPERVISED.fetch_add(1, Ordering::SeqCst);
    UNSUPERVISED.store(false, Ordering::SeqCst);

    announce(&server);
    let outcome = server.join();

    if SUPERVISED.fetch_sub(1, Ordering::SeqCst) == 1 {
        UNSUPERVISED.store(true, Ordering::SeqCst);
    }
    closer.close();
    listener.join().map_err(|_| io::Error::other("the signal thread panicked"))?;
    outcome
}

/// A closed output is no reason to stop serving, so errors are ignored.
fn announce(server: &ServerHandle) {
    if let Some(cause) = server.fallback() {
        let _ = writeln!(io::stderr(), "using epoll: {cause}");
    }
    let (driver, workers) = (server.driver(), server.workers());
    let plural = if workers == 1 { "" } else { "s" };
    for address in server.addresses() {
        let _ =
            writeln!(io::stdout(), "listening on {address} ({driver}, {workers} worker{plural})");
    }
    if let Some(address) = server.admin_address() {
        let _ = writeln!(io::stdout(), "admin on {address}");
    }
}
