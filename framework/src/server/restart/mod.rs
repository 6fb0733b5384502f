//! Restarting without loss: the listeners pass to a new process, and this one drains.
//!
//! ```text
//! predecessor: SIGUSR2 ── starts the heir ── sends the listeners ── serves on ──┬── drains
//! heir:                          └── receives them ── builds its state ── accepts, "ready"
//! ```
//!
//! Both hold the same sockets, so no client is refused in between, or lost if the heir fails.

mod channel;
mod heir;
mod program;

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use sd_notify::NotifyState;

pub(super) use self::channel::Predecessor;
use self::channel::ToHeir;
use self::heir::Heir;
use self::program::Program;
use super::control::Control;
use super::estate::Group;
use super::signals::{complain, say};
use super::{Server, ServerHandle, systemd};

const TIMEOUT: Duration = Duration::from_secs(60);

impl Server {
    /// Has SIGUSR2 restart the program, under [`run`](Self::run), without losing a client.
    ///
    /// The binary now on disk is started with the same arguments, and given this server's
    /// listeners, except [adopted](Self::adopt) ones. Once it accepts, this server drains and
    /// `run` returns. If it fails, this server serves on. The two processes overlap, so they
    /// must be able to share whatever else the program opens.
    ///
    /// Call this before changing the working directory, since the binary's path may be relative.
    pub fn restartable(mut self) -> Self {
        match Program::this() {
            Ok(program) => self.restart.program = Some(program),
            Err(error) => self.note_mistake(format!("cannot find this program's path: {error}")),
        }
        self
    }

    /// How long a [restart](Self::restartable) waits for the new process to accept, before it
    /// kills that one. 60 s by default.
    pub fn restart_timeout(mut self, timeout: Duration) -> Self {
        self.restart.timeout = Some(timeout);
        self
    }
}

#[derive(Default)]
pub(super) struct Settings {
    program: Option<Program>,
    timeout: Option<Duration>,
}

/// Makes restarts on a thread of its own, so that signals are heard meanwhile.
struct Restarter {
    program: Program,
    timeout: Duration,
    listeners: Vec<Group>,
    control: Arc<Control>,
    admin: Option<Arc<Control>>,
}

impl Settings {
    pub(super) fn is_enabled(&self) -> bool {
        self.program.is_some()
    }

    /// The thread ends, and closes `listeners`, after a restart or once the sender is dropped.
    ///
    /// It is no worker's child, so an heir is pinned to no CPU.
    pub(super) fn stand_by(
        self,
        server: &ServerHandle,
        listeners: Vec<Group>,
    ) -> io::Result<Option<(SyncSender<()>, JoinHandle<()>)>> {
        let Some(program) = self.program else { return Ok(None) };
        let restarter = Restarter {
            program,
            timeout: self.timeout.unwrap_or(TIMEOUT),
            listeners,
            control: server.control.clone(),
            admin: server.admin.as_ref().map(|admin| admin.control.clone()),
        };
        let (sender, requests) = mpsc::sync_channel(1);
        let run = move || while requests.recv().is_ok() && !restarter.restart() {};
        Ok(Some((sender, thread::Builder::new().name("anser-restart".into()).spawn(run)?)))
    }
}

impl Restarter {
    /// False if this server serves on.
    fn restart(&self) -> bool {
        if !self.control.is_ready() {
            return true;
        }
        let now = NotifyState::monotonic_usec_now();
        systemd::notify(&[NotifyState::Reloading].into_iter().chain(now).collect::<Vec<_>>());
        match self.hand_over() {
            Ok(heir) => {
                // The heir alone answers from now on, so that no two scrapes disagree.
                self.admin.iter().for_each(|admin| _ = admin.hand_over());
                let status = NotifyState::Status("");
                systemd::notify(&[NotifyState::MainPid(heir), NotifyState::Ready, status]);
                say(format_args!("handed over to process {heir}"));
                true
            }
            Err(error) => {
                let (report, serves_on) =
                    (format!("the restart failed: {error}"), self.control.is_ready());
                if serves_on {
                    systemd::notify(&[NotifyState::Ready, NotifyState::Status(&report)]);
                }
                complain(report);
                !serves_on
            }
        }
    }

    /// Returns the heir's process id.
    fn hand_over(&self) -> io::Result<u32> {
        if rustix::process::getpid().is_init() {
            return Err(io::Error::other("the end of process 1 would end the new one too"));
        }
        let (channel, its_end) = ToHeir::open()?;
        let heir = Heir::start(&self.program, its_end).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot start {}: {error}", self.program))
        })?;
        let error = match self.until_ready(&heir, &channel) {
            Ok(id) if self.control.hand_over() => {
                heir.release();
                return Ok(id);
            }
            Ok(_) => ending(),
            Err(error) => error,
        };
        let status = heir.kill()?;
        if channel::is_broken(&error) {
            return Err(io::Error::other(format!("{} ended with {status}", self.program)));
        }
        Err(error)
    }

    fn until_ready(&self, heir: &Heir, channel: &ToHeir) -> io::Result<u32> {
        let began = Instant::now();
        channel.bequeath(&self.listeners, || {
            if heir.has_ended()? {
                // A child of its own may be keeping the channel open.
                Err(ErrorKind::BrokenPipe.into())
            } else if !self.control.is_ready() {
                Err(ending())
            } else if began.elapsed() >= self.timeout {
                let message = format!("{} was not ready in {:?}", self.program, self.timeout);
                Err(io::Error::new(ErrorKind::TimedOut, message))
            } else {
                Ok(())
            }
        })
    }
}

fn ending() -> io::Error {
    io::Error::other("the server was told to end")
}
