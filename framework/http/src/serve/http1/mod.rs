//! An HTTP/1.1 connection.
//!
//! The loop answers all that needs no waiting, in one write. Its frame holds
//! ids alone, so an idle connection is small and can change cores. A request
//! that must wait becomes an [`Exchange`], in a task that the loop outlasts.

mod exchange;
mod feed;
mod output;

use std::io;
use std::rc::Rc;

use anser::task::{self, TaskId};
use anser::{Conn, Lease, Local, coro, time};
use http::StatusCode;

use super::Core;
use crate::routing::Dispatched;
use crate::wire::http1::{Framing, HeadParser, Terms};
use crate::{Body, Error, IntoResponse, Limits, Result};
use exchange::Exchange;
use feed::Feed;
use output::Output;

/// Why the loop stopped answering.
#[derive(Clone, Copy)]
enum Pause {
    /// Every request has been answered.
    Idle,
    /// Part of a head has come.
    Head,
    /// The client must read before it is answered again.
    Backlog,
    Exchange(TaskId),
    /// The input starts with the preface of HTTP/2.
    Http2,
    /// The client's last request has been answered, and nothing came behind it.
    Finished,
    /// The connection is to close, or belongs to another protocol now.
    Done,
}

#[coro]
pub(super) async fn serve(conn: Conn, core: Local<Core>) -> io::Result<()> {
    let mut parser = HeadParser::default();
    loop {
        match answer_input(conn, core, &mut parser) {
            Pause::Idle => {
                if conn.recv().at_rest().await? == 0 {
                    return Ok(());
                }
            }
            Pause::Head => match conn.recv().await {
                Ok(1..) => {}
                outcome => return refuse_unfinished_head(conn, core, outcome),
            },
            Pause::Backlog => _ = conn.flush().await?,
            Pause::Exchange(task) => {
                task.ended().await?;
                if hand_on_if_upgraded(conn, core) {
                    return Ok(());
                }
            }
            Pause::Http2 => return super::http2::serve(conn, core).await,
            Pause::Finished => {
                conn.hang_up();
                return Ok(());
            }
            Pause::Done => return Ok(()),
        }
    }
}

fn answer_input(conn: Conn, core: Local<Core>, parser: &mut HeadParser) -> Pause {
    let mut input = conn.input();
    let size = input.len();
    if size == 0 {
        return Pause::Idle;
    }
    let (core, had_deadline) = (core.share(), parser.is_midway());
    let mut output = Output::new(conn, &core);
    let pause = loop {
        if input.is_empty() {
            break Pause::Idle;
        }
        if output.is_backlogged() && !parser.is_midway() {
            break Pause::Backlog;
        }
        if let Some(pause) = answer_one(&core, parser, &mut input, &mut output) {
            break pause;
        }
    };
    let consumed = size - input.len();
    conn.consume(consumed);
    match pause {
        Pause::Head if had_deadline && consumed == 0 => {}
        Pause::Head => conn.set_deadline(Some(time::now() + core.app.limits().head_timeout)),
        _ if had_deadline => conn.set_deadline(None),
        _ => {}
    }
    pause
}

/// Answers the request at the start of `input`, or says why the loop must pause.
#[inline]
fn answer_one(
    core: &Rc<Core>,
    parser: &mut HeadParser,
    input: &mut Lease,
    output: &mut Output<'_>,
) -> Option<Pause> {
    let (app, conn) = (&core.app, output.conn());
    let mut request = app.blank_request();
    let mut terms = match parser.parse(input, app.limits(), &mut request.head) {
        Ok(Some(terms)) => terms,
        Ok(None) => {
            app.recycle(request);
            return Some(if parser.is_midway() { Pause::Head } else { Pause::Idle });
        }
        Err(_) if crate::wire::http2::starts_like_preface(input) => return Some(Pause::Http2),
        Err(error) => return Some(refuse(output, error, input)),
    };
    request.conn = Some(conn);
    let mut feed = None;
    if terms.framing != Framing::Length(0) {
        match attach_body(&mut request.body, terms, input, app.limits()) {
            Ok(unfinished) => feed = unfinished,
            Err(error) => return Some(refuse(output, error, &request.head.bytes)),
        }
    }

    let mut dispatched = app.dispatch(request);
    match dispatched {
        Dispatched::Ready(request, ref mut response)
            if feed.is_none() && !response.body.is_streamed() =>
        {
            app.recycle(request);
            // A client may not send after asking for the close, yet some follow a body with CRLF.
            let finished =
                !terms.keep_alive && input.is_empty() && terms.framing == Framing::Length(0);
            terms.keep_alive &= !(input.is_empty() && anser::draining());
            output.respond(response, &mut terms);
            if response.is_upgrade() {
                std::mem::take(response).into_upgrade()?(conn);
                return Some(Pause::Done);
            }
            (!terms.keep_alive).then_some(if finished { Pause::Finished } else { Pause::Done })
        }
        dispatched => {
            let exchange =
                Exchange::new(conn, Rc::clone(core), terms, feed, dispatched.departure());
            Some(Pause::Exchange(task::spawn(exchange.run(dispatched)).detach()))
        }
    }
}

/// Gives a request as much of its body as is in `input`, and returns the feed for the rest.
fn attach_body(
    body: &mut Body,
    terms: Terms,
    input: &mut Lease,
    limits: &Limits,
) -> Result<Option<Feed>> {
    if let Framing::Length(length) = terms.framing
        && length <= input.len() as u64
        && !terms.expects_continue
    {
        *body = input.split_to(length as usize).into();
        return Ok(None);
    }
    let mut feed;
    (feed, *body) = Feed::new(terms, limits);
    Ok((!feed.start(input)?).then_some(feed))
}

fn hand_on_if_upgraded(conn: Conn, core: Local<Core>) -> bool {
    let upgrade = core.share().upgrades.borrow_mut().extract_if(.., |left| left.0 == conn).next();
    upgrade.map(|(_, start)| start(conn)).is_some()
}

#[cold]
fn refuse(output: &mut Output<'_>, error: Error, head: &[u8]) -> Pause {
    output.respond(&mut error.into_response(), &mut Terms::of_refusal(head));
    Pause::Done
}

#[cold]
fn refuse_unfinished_head(
    conn: Conn,
    core: Local<Core>,
    outcome: io::Result<usize>,
) -> io::Result<()> {
    let error = match outcome {
        Ok(_) => Error::bad_request("the head was cut short"),
        Err(error) if error.kind() == io::ErrorKind::TimedOut => {
            Error::from_status(StatusCode::REQUEST_TIMEOUT)
        }
        Err(error) => return Err(error),
    };
    let (core, input) = (core.share(), conn.take_input());
    let error = HeadParser::fault(input.clone(), core.app.limits()).unwrap_or(error);
    refuse(&mut Output::new(conn, &core), error, &input);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_connections_frame_holds_only_ids() {
        fn frame_size<F>(_: fn(Conn, Local<Core>) -> F) -> usize {
            size_of::<F>()
        }
        assert!(frame_size(serve) <= 48, "{} bytes", frame_size(serve));
    }
}
