//! Running a server in the foreground, until signals end it.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::SyncSender;
use std::thread;

use sd_notify::NotifyState;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR2};
use signal_hook::iterator::Signals;

use super::control::{Control, Order};
use super::estate::{Estate, Group};
use super::restart::Predecessor;
use super::{Server, ServerHandle, systemd};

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

pub(super) fn supervise(mut server: Server) -> io::Result<()> {
    let reload = cfg_select! {
        feature = "tls" => server.certificate_reloader(),
        _ => None,
    };
    let (predecessor, restart) = (Predecessor::find(), std::mem::take(&mut server.restart));
    let inherited = inherit(predecessor.as_ref(), server.socket_activation)?;
    let mut estate = Estate { inherited, held: Vec::new(), is_kept: restart.is_enabled() };
    let server = server.launch(&mut estate)?;
    let (restart, restarter) = restart.stand_by(&server, estate.held)?.unzip();

    // Handlers run in this order, so a signal never sees the flag that it has caused to be set.
    LazyLock::force(&UNSUPERVISED);
    let responder = Responder { control: server.control.clone(), reload, restart, ending: false };
    let signals = Signals::new(responder.signals())?;
    let closer = signals.handle();
    let builder = thread::Builder::new().name("anser-signals".into());
    let listener = builder.spawn(move || responder.listen(signals))?;
    SUPERVISED.fetch_add(1, Ordering::SeqCst);
    UNSUPERVISED.store(false, Ordering::SeqCst);

    announce(&server);
    // systemd listens only to the main process, which the predecessor still is.
    predecessor.map_or_else(|| systemd::notify(&[NotifyState::Ready]), Predecessor::relieve);
    let outcome = server.join();

    if SUPERVISED.fetch_sub(1, Ordering::SeqCst) == 1 {
        UNSUPERVISED.store(true, Ordering::SeqCst);
    }
    closer.close();
    for thread in [listener].into_iter().chain(restarter) {
        thread.join().map_err(|_| io::Error::other("a thread that handles signals panicked"))?;
    }
    outcome
}

fn inherit(predecessor: Option<&Predecessor>, socket_activation: bool) -> io::Result<Vec<Group>> {
    match predecessor {
        Some(predecessor) => predecessor.listeners().map_err(|error| {
            io::Error::new(error.kind(), format!("cannot inherit a listener: {error}"))
        }),
        None if socket_activation => systemd::activated_sockets(),
        None => Ok(Vec::new()),
    }
}

/// What signals do. One that has nothing to do is left alone.
struct Responder {
    control: Arc<Control>,
    reload: Option<Box<dyn Fn() + Send>>,
    restart: Option<SyncSender<()>>,
    ending: bool,
}

impl Responder {
    fn signals(&self) -> impl Iterator<Item = i32> {
        let reload = self.reload.is_some().then_some(SIGHUP);
        ENDING.into_iter().chain(reload).chain(self.restart.is_some().then_some(SIGUSR2))
    }

    fn listen(mut self, mut signals: Signals) {
        for signal in &mut signals {
            match signal {
                SIGHUP => self.reload.iter().for_each(|reload| reload()),
                // This fails if a restart is asked for already, or has been made.
                SIGUSR2 => self.restart.iter().for_each(|restart| _ = restart.try_send(())),
                _ if !self.ending => self.drain(),
                _ => {
                    self.control.give(Order::Stop);
                    // Should a handler block its worker, a third signal still ends the process.
                    UNSUPERVISED.store(true, Ordering::SeqCst);
                }
            }
        }
    }

    fn drain(&mut self) {
        self.control.give(Order::Drain);
        // The listeners that were kept for an heir would take clients that nobody serves.
        (self.restart, self.ending) = (None, true);
        if !self.control.has_heir() {
            systemd::notify(&[NotifyState::Stopping]);
        }
    }
}

fn announce(server: &ServerHandle) {
    if let Some(cause) = server.fallback() {
        complain(format_args!("using epoll: {cause}"));
    }
    let (driver, workers) = (server.driver(), server.workers());
    let plural = if workers == 1 { "" } else { "s" };
    for address in server.addresses() {
        say(format_args!("listening on {address} ({driver}, {workers} worker{plural})"));
    }
    if let Some(address) = server.admin_address() {
        say(format_args!("admin on {address}"));
    }
}

/// Prints a line. A closed output is no reason to stop serving.
pub(super) fn say(line: impl Display) {
    let _ = writeln!(io::stdout(), "{line}");
}

/// Like [`say`], to standard error and in one write, since an heir may share that.
pub(super) fn complain(line: impl Display) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}
