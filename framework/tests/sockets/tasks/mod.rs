//! Tasks, messages, calls and jobs. Most of these tests also run in the simulator.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::task::Poll;
use std::time::Duration;
use std::{future, io, panic, thread};

#[cfg(feature = "sim")]
use anser::sim::{self, SimulatedServer};
use anser::sync::Cores;
use anser::{Conn, Driver, Server, ServerHandle, task};

use crate::support::PATIENCE;

/// Makes each `async` or `#[coro]` function of a [`Host`] a test on each of the three drivers.
macro_rules! on_all_drivers {
    ($($name:ident),+ $(,)?) => {
        mod real {
            $(fn $name(driver: anser::Driver) {
                crate::tasks::run(driver, super::$name);
            })+

            on_both_drivers!($($name),+);
        }

        #[cfg(feature = "sim")]
        mod simulated {
            use anser::sim::{Faults, Simulation};

            $(#[test]
            fn $name() {
                let simulation = Simulation::new().seeds(20).without(Faults::RESETS).allow_panics();
                simulation.run(async || super::$name(crate::tasks::Host::Simulated).await);
            })+
        }
    };
}

mod calls;
mod channels;
mod frames;
mod jobs;
mod lives;
mod signals;
mod topics;

/// Where a test runs.
#[derive(Clone, Copy, PartialEq)]
enum Host {
    Kernel(Driver),
    #[cfg(feature = "sim")]
    Simulated,
}

/// A server on either kind of host.
enum Running {
    Kernel(ServerHandle),
    #[cfg(feature = "sim")]
    Simulated(SimulatedServer),
}

macro_rules! either {
    ($running:expr, $server:ident => $action:expr) => {
        match $running {
            Running::Kernel($server) => $action,
            #[cfg(feature = "sim")]
            Running::Simulated($server) => $action,
        }
    };
}

impl Host {
    async fn start(self, server: Server) -> io::Result<Running> {
        match self {
            Self::Kernel(driver) => server.driver(driver).start().map(Running::Kernel),
            #[cfg(feature = "sim")]
            Self::Simulated => sim::start(server).await.map(Running::Simulated),
        }
    }

    /// A random number below `limit`.
    fn below(self, limit: usize) -> usize {
        match self {
            Self::Kernel(_) => fastrand::usize(..limit),
            #[cfg(feature = "sim")]
            Self::Simulated => sim::random(..limit),
        }
    }

    /// A wait of a few turns, to race with something else.
    async fn dawdle(self) {
        for _ in 0..self.below(4) {
            task::yield_now().await.unwrap();
        }
    }
}

impl Running {
    fn cores(&self) -> Cores {
        either!(self, server => server.cores())
    }

    fn address(&self) -> SocketAddr {
        either!(self, server => server.local_addr())
    }

    fn drain(&self) {
        either!(self, server => server.drain());
    }

    fn stop(&self) {
        either!(self, server => server.stop());
    }

    async fn join(self) -> io::Result<()> {
        match self {
            Self::Kernel(server) => task::spawn_blocking(|| server.join()).await?,
            #[cfg(feature = "sim")]
            Self::Simulated(server) => server.join().await,
        }
    }
}

/// Workers that only answer calls.
fn workers(count: usize) -> Server {
    Server::bind("127.0.0.1:0").workers(count).pin(false).serve(async |_: Conn| ())
}

/// The deadline is kept off the loop, where its timer would make up for a lost wake-up.
fn run<W>(driver: Driver, test: impl FnOnce(Host) -> W + Send + 'static)
where
    W: IntoFuture<Output = io::Result<()>> + 'static,
{
    let (done, outcome) = mpsc::channel();
    let runner = thread::spawn(move || {
        _ = done.send(anser::block_on_driver(driver, test(Host::Kernel(driver))));
    });
    let outcome = outcome.recv_timeout(PATIENCE);
    assert!(!matches!(outcome, Err(RecvTimeoutError::Timeout)), "the test hangs");
    runner.join().unwrap_or_else(|panic| panic::resume_unwind(panic));
    outcome.unwrap().flatten().unwrap();
}

/// Lets the other tasks of this core run until they wait.
async fn settle() {
    for _ in 0..3 {
        task::yield_now().await.unwrap();
    }
}

/// Polls `work` once, so that it is waiting.
async fn waiting<W: IntoFuture<IntoFuture: Unpin>>(work: W) -> W::IntoFuture {
    let mut work = work.into_future();
    assert!(!is_ready(&mut work).await, "it did not wait");
    work
}

async fn is_ready(work: &mut (impl Future + Unpin)) -> bool {
    future::poll_fn(|cx| Poll::Ready(Pin::new(&mut *work).poll(cx).is_ready())).await
}

/// Panics without printing.
fn fail() {
    panic::resume_unwind(Box::new("on purpose"));
}

fn kind<T>(outcome: io::Result<T>) -> io::ErrorKind {
    outcome.err().expect("it fails").kind()
}

fn is_cancelled<T>(outcome: io::Result<T>) -> bool {
    outcome.is_err_and(|error| task::is_cancellation(&error))
}

const FOREVER: Duration = Duration::from_hours(1000);

/// What happened on one core, in order.
#[derive(Clone, Default)]
struct Trace(Rc<RefCell<Vec<&'static str>>>);

/// Adds to a trace when it is dropped.
struct Farewell(Trace, &'static str);

impl Trace {
    fn add(&self, event: &'static str) {
        self.0.borrow_mut().push(event);
    }

    fn on_drop(&self, event: &'static str) -> Farewell {
        Farewell(self.clone(), event)
    }

    fn take(&self) -> Vec<&'static str> {
        self.0.take()
    }
}

impl Drop for Farewell {
    fn drop(&mut self) {
        self.0.add(self.1);
    }
}
