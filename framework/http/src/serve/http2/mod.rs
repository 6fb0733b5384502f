//! An HTTP/2 connection.
//!
//! ```text
//!          bytes              something must wait
//! at rest ───────▶ one turn ───────────────────────▶ a turn at each wake-up, in a task
//!    ▲                │ all answered                   │ no stream is open
//!    └────────────────┴────────────────────────────────┘
//! ```
//!
//! At rest the frame holds ids and a [`Session`], so it is small and can change cores. A turn
//! wraps the session in a [`Connection`], which adds all that exists only while work is under way.

mod connection;
mod job;
mod link;
mod receive;
mod session;
mod stream;
mod upload;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::task::{Context, Waker};

use anser::task::{self, TaskId};
use anser::{Conn, Local, Pooled, coro};
use rustc_hash::FxHashMap;

use super::Core;
use crate::wire::http2::Reader;
use connection::{Connection, Standing};
use session::Session;
use stream::Stream;

/// What one core's HTTP/2 connections share.
#[derive(Default)]
pub(super) struct Shared {
    /// An empty table of streams, so that those which end within a turn need no new one.
    spare: Cell<VecDeque<Pooled<Stream>>>,
    /// Sessions that a task has left for its connection's frame, which resumes next.
    returned: RefCell<FxHashMap<Conn, Box<Session>>>,
}

/// What the frame does next. At rest it has the session, and otherwise a task does.
#[derive(Clone, Copy)]
enum Pause {
    Rest,
    Busy(TaskId),
    Done,
}

type Kept = Option<Box<Session>>;

/// Serves a connection whose input starts with the client's preface.
#[coro]
pub(super) async fn serve(conn: Conn, core: Local<Core>) -> io::Result<()> {
    let mut session = None;
    let mut pause = open(conn, core, &mut session);
    loop {
        match pause {
            Pause::Rest => {
                let received = conn.recv().at_rest().await;
                pause = wake(conn, core, &mut session, received);
            }
            Pause::Busy(task) => {
                // It is empty, and would only make every connection's frame larger.
                drop(session);
                task.ended().await?;
                session = core.share().http2.returned.borrow_mut().remove(&conn);
                pause = if session.is_some() { Pause::Rest } else { Pause::Done };
            }
            Pause::Done => return Ok(()),
        }
    }
}

fn open(conn: Conn, core: Local<Core>, kept: &mut Kept) -> Pause {
    conn.set_deadline(None);
    let mut connection = Connection::new(conn, core.share(), Session::new(), Reader::Preface);
    connection.link.greet();
    take_turn(connection, kept)
}

fn wake(conn: Conn, core: Local<Core>, kept: &mut Kept, received: io::Result<usize>) -> Pause {
    let session = kept.take().expect("a connection at rest has its session");
    let mut connection = Connection::new(conn, core.share(), session, Reader::AnyFrame);
    match received {
        Ok(1..) => {}
        Err(error) if error.kind() == io::ErrorKind::TimedOut => connection.link.start_leaving(),
        Ok(0) | Err(_) => return Pause::Done,
    }
    take_turn(connection, kept)
}

#[inline(always)]
fn take_turn(mut connection: Connection, kept: &mut Kept) -> Pause {
    // If anything waits, the task's first turn gives it a waker.
    match connection.turn(&mut Context::from_waker(Waker::noop())) {
        Standing::AtRest => {
            *kept = Some(connection.into_session());
            Pause::Rest
        }
        Standing::Busy => Pause::Busy(task::spawn(attend(connection)).detach()),
        Standing::Over => Pause::Done,
    }
}

async fn attend(mut connection: Connection) {
    if connection.run().await == Standing::AtRest {
        let (conn, core) = (connection.link.conn, connection.link.core.clone());
        let session = connection.into_session();
        core.http2.returned.borrow_mut().insert(conn, session);
    }
}
