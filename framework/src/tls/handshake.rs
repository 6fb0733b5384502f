//! The handshake, for both sides. It runs in a task, on the plain connection, so a user's
//! resolver or verifier may use the loop, and may panic.

use std::io::{self, ErrorKind};
use std::time::Duration;

use anser_reactor::transform;

use super::session::Session;
use crate::sync::Semaphore;
use crate::{Buffer, Conn, task, time};

pub(super) const TIMEOUT: Duration = Duration::from_secs(10);
/// Handshake messages that a core answers in one turn. Each may cost a signature.
const STEPS_PER_TURN: usize = 4;

thread_local! {
    static STEPS: Semaphore = Semaphore::new(STEPS_PER_TURN);
}

/// Closes the connection unless the handshake succeeds, so that nothing meant for TLS can be
/// sent in the clear.
struct Unsecured(Conn);

pub(super) fn run(
    conn: Conn,
    session: io::Result<Box<Session>>,
    timeout: Duration,
) -> impl Future<Output = io::Result<()>> {
    let unsecured = Unsecured(conn);
    async move {
        let mut session = session?;
        time::timeout(timeout, negotiate(conn, &mut session)).await??;
        transform::install(conn, session)?;
        std::mem::forget(unsecured);
        Ok(())
    }
}

async fn negotiate(conn: Conn, session: &mut Session) -> io::Result<()> {
    // Until one side has spoken, a drain need not wait.
    let mut begun = session.is_client();
    if begun {
        step(conn, session, &[])?;
    }
    while session.is_handshaking() {
        while conn.input().is_empty() {
            let recv = if begun { conn.recv() } else { conn.recv().at_rest() };
            if recv.await? == 0 {
                let message = "the peer closed the connection during the TLS handshake";
                return Err(io::Error::new(ErrorKind::UnexpectedEof, message));
            }
        }
        begun = true;
        // A permit that is held from one turn to the next serves once in each.
        let _permit = STEPS.with(|steps| steps.acquire(1)).await?;
        task::yield_now().await?;
        step(conn, session, &conn.take_input())?;
    }
    Ok(())
}

/// Processes `received` as far as the handshake goes, and queues the answer or the alert.
fn step(conn: Conn, session: &mut Session, received: &[u8]) -> io::Result<()> {
    let mut answer = Buffer::new();
    let outcome = session.shake_hands(received, &mut answer);
    conn.write(answer);
    outcome
}

impl Drop for Unsecured {
    fn drop(&mut self) {
        self.0.close();
    }
}
