//! One request and its response, where either has to wait.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;

use anser::Conn;
use anser::time::{self, Instant};

use super::feed::{Fed, Feed};
use super::output::{BACKLOG_SIZE, Output};
use crate::request::Departure;
use crate::routing::Dispatched;
use crate::serve::Core;
use crate::wire::http1::{Delimiter, Terms};
use crate::{Body, Error, IntoResponse, Response};

/// Closes the connection when it is dropped, by a panic too, unless it ran to a clean end.
pub(super) struct Exchange {
    conn: Conn,
    core: Rc<Core>,
    terms: Terms,
    asked: Instant,
    /// The request's body, while more of it is to come.
    feed: Option<Feed>,
    /// Why the request's body did not arrive.
    failure: Option<Error>,
    departure: Departure,
    afterwards: Afterwards,
}

enum Afterwards {
    StayOpen,
    Close,
    /// A close would pass for the end of the body.
    Abort,
}

/// The connection is broken, or the response is.
struct Broken;

impl Exchange {
    pub(super) fn new(
        conn: Conn,
        core: Rc<Core>,
        terms: Terms,
        feed: Option<Feed>,
        departure: Departure,
    ) -> Self {
        let (asked, afterwards) = (time::recent(), Afterwards::Close);
        Self { conn, core, terms, asked, feed, failure: None, departure, afterwards }
    }

    pub(super) async fn run(mut self, dispatched: Dispatched) {
        if self.complete(dispatched).await.is_err() {
            self.departure.announce();
        }
    }

    async fn complete(&mut self, dispatched: Dispatched) -> Result<(), Broken> {
        let (request, mut response) = match dispatched {
            Dispatched::Ready(request, response) => (request, response),
            Dispatched::Waiting(answer, _) => self.attend(answer).await?,
        };
        self.core.app.recycle(request);
        self.settle_terms(&mut response);
        let (conn, core) = (self.conn, Rc::clone(&self.core));
        let delimiter =
            Output::new(conn, &core).asked_at(self.asked).respond(&mut response, &mut self.terms);
        if delimiter != Delimiter::NoBody {
            if delimiter == Delimiter::Close {
                self.afterwards = Afterwards::Abort;
            }
            let stream = stream(conn, &core, &mut response.body, delimiter);
            self.attend(stream).await??;
            self.afterwards = Afterwards::Close;
        }

        let upgrade = response.into_upgrade();
        if let Some(feed) = &mut self.feed
            && (self.terms.keep_alive || feed.has_reader())
        {
            let fed = feed.run(conn).await;
            self.end_feed(fed);
        }
        if let Some(start) = upgrade.filter(|_| self.feed.is_none()) {
            core.upgrades.borrow_mut().push((conn, start));
            self.afterwards = Afterwards::StayOpen;
        } else if self.terms.keep_alive {
            self.afterwards = Afterwards::StayOpen;
        }
        Ok(())
    }

    /// Decides what becomes of the request's body and the connection, before the head says so.
    fn settle_terms(&mut self, response: &mut Response) {
        if let Some(failure) = self.failure.take()
            && response.status.as_u16() < 400
        {
            *response = failure.into_response();
        }
        if let Some(feed) = &mut self.feed {
            feed.invite(self.conn);
            self.terms.keep_alive &= !feed.is_abandoned();
        }
        if anser::draining() && (self.feed.is_some() || self.conn.input().is_empty()) {
            self.terms.keep_alive = false;
        }
    }

    /// Runs `work` while the request's body is fed, and drops it if the connection breaks.
    async fn attend<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Broken> {
        let mut work = pin!(work);
        let mut watch = pin!(watch(self.conn, self.departure.clone()));
        let mut feed = pin!(async {
            if let Some(feed) = &mut self.feed {
                let fed = feed.run(self.conn).await;
                self.end_feed(fed);
            }
            std::future::pending::<()>().await;
        });
        poll_fn(|cx| {
            _ = feed.as_mut().poll(cx);
            let broken = watch.as_mut().poll(cx);
            // Even then it gets a last poll, in which to see that its client has gone.
            match work.as_mut().poll(cx) {
                Poll::Ready(output) if broken.is_pending() => Poll::Ready(Ok(output)),
                _ => broken.map(Err),
            }
        })
        .await
    }

    fn end_feed(&mut self, fed: Fed) {
        self.terms.keep_alive &= matches!(fed, Fed::Whole);
        match fed {
            Fed::Whole => self.feed = None,
            Fed::Failed(error) => (self.feed, self.failure) = (None, Some(error)),
            Fed::Abandoned => {}
        }
    }
}

/// Announces that the client has closed or reset. Only a reset ends this: after a close of its
/// sending side, a client may still be reading.
async fn watch(conn: Conn, departure: Departure) -> Broken {
    _ = conn.closed().await;
    departure.announce();
    if conn.flush().await.is_ok() {
        std::future::pending::<()>().await;
    }
    Broken
}

async fn stream(
    conn: Conn,
    core: &Core,
    body: &mut Body,
    delimiter: Delimiter,
) -> Result<(), Broken> {
    if let Some((file, range)) = body.as_file() {
        return Ok(file.send(conn, range).await?);
    }
    loop {
        let next = match poll_fn(|cx| Poll::Ready(body.poll_chunk(cx))).await {
            Poll::Ready(next) => next,
            Poll::Pending => {
                // The bytes would leave anyway; this is how we learn that they could not.
                conn.flush().await?;
                body.chunk().await
            }
        };
        let Some(chunk) = next? else { break };
        Output::new(conn, core).piece(chunk, delimiter);
        if conn.queued() >= BACKLOG_SIZE {
            conn.flush().await?;
        }
    }
    if delimiter == Delimiter::Chunks {
        Output::new(conn, core).last_chunk(body.take_trailers().as_ref());
    }
    Ok(())
}

impl Drop for Exchange {
    fn drop(&mut self) {
        match self.afterwards {
            Afterwards::StayOpen => {}
            Afterwards::Close => self.conn.close(),
            Afterwards::Abort => {
                // The loop resumes next, and must find no request to answer.
                self.conn.take_input();
                self.conn.abort();
            }
        }
    }
}

impl From<io::Error> for Broken {
    fn from(_: io::Error) -> Self {
        Self
    }
}

impl From<Error> for Broken {
    fn from(error: Error) -> Self {
        error.log();
        Self
    }
}
