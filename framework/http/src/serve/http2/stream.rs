//! A request and its response, where either has to wait.

use std::future::poll_fn;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use anser::time::Instant;
use anser::{Lease, Pooled};
use http::{Method, StatusCode};

use super::job::Job;
use super::link::Link;
use super::upload::Upload;
use crate::body::cut_short;
use crate::request::{Departure, Span};
use crate::routing::Dispatched;
use crate::wire::http2::{self as wire, Data, ErrorCode, Refusal, StreamId};
use crate::{Body, Chunk, Error, Headers, IntoResponse, Request, Response, Result};

/// How long an early response is on its own before the reset that stops its upload. curl 7.88
/// drops a response that it reads together with one.
const LINGER_TIME: Duration = Duration::from_millis(100);

pub(super) struct Stream {
    pub(super) id: StreamId,
    /// How many bytes of DATA the client takes. A new setting can make it negative.
    pub(super) window: i64,
    reply: Reply,
    /// The request's body, while more of it is to come.
    upload: Option<Upload>,
    /// It was given a wide window. That counts until it closes, as the bytes may lie unread.
    pub(super) is_wide: bool,
    /// Why the request's body did not arrive.
    failure: Option<Error>,
    /// The client has yet to end the stream, though we may have stopped listening.
    is_open_for_client: bool,
    head_only: bool,
    /// When its head was read.
    asked: Instant,
    /// A gRPC call that has been answered, whose client may be silent for as long as it likes.
    is_call: bool,
    /// Since when a window has held the response up.
    blocked_since: Instant,
    /// Held only while a handler or a body runs, so that the next request can reuse it.
    departure: Option<Departure>,
}

/// ```text
/// Unasked ─▶ Handling ─▶ Answered ─▶ Sending ─▶ Sent ─▶ Lingering
///    └─────────────────────▲          ▲   ▼
///                                    Fetching
/// ```
enum Reply {
    /// The handler starts once the input has been read, by when the body has often come.
    Unasked(Pooled<Request>),
    Handling(Job<(Pooled<Request>, Response)>),
    Answered(Response),
    /// What is left of the piece at hand, and the rest of the body.
    Sending(Chunk, Body),
    Fetching(Job<(Result<Option<Chunk>>, Body)>),
    Sent,
    /// Nobody reads the body that the client is still sending. Then it will be told to stop.
    Lingering(Instant),
}

pub(super) enum Step {
    /// It sent DATA, and may have more.
    Sent,
    /// It waits for its handler, a body, or the client to read.
    Waiting,
    /// It waits for a window.
    Blocked,
    Finished,
    /// The response broke off.
    Failed,
}

impl Stream {
    pub(super) fn receiving(
        id: StreamId,
        request: Pooled<Request>,
        upload: Upload,
        link: &Link,
    ) -> Pooled<Self> {
        let head_only = request.method() == Method::HEAD;
        Self::new(id, Reply::Unasked(request), head_only, Some(upload), link)
    }

    #[inline(never)]
    pub(super) fn answering(
        id: StreamId,
        dispatched: Dispatched,
        head_only: bool,
        upload: Option<Upload>,
        link: &Link,
    ) -> Pooled<Self> {
        let mut stream = Self::new(id, Reply::Sent, head_only, upload, link);
        stream.follow_handler(dispatched, link);
        stream
    }

    fn new(
        id: StreamId,
        reply: Reply,
        head_only: bool,
        upload: Option<Upload>,
        link: &Link,
    ) -> Pooled<Self> {
        Pooled::new(Self {
            id,
            window: link.session.stream_window.into(),
            reply,
            is_open_for_client: upload.is_some(),
            upload,
            is_wide: false,
            failure: None,
            head_only,
            asked: link.now,
            is_call: false,
            blocked_since: Instant::NEVER,
            departure: None,
        })
    }

    pub(super) fn take_data(
        &mut self,
        data: &Data<'_>,
        input: &Lease,
        link: &mut Link,
    ) -> Result<(), ErrorCode> {
        self.hear(data.ends_stream)?;
        let Some(upload) = &mut self.upload else { return Ok(()) };
        upload.account(data)?;
        match &mut self.reply {
            _ if data.bytes.is_empty() => {}
            Reply::Unasked(request) if data.ends_stream && upload.is_untouched => {
                request.body = input.slice(Span::of(data.bytes, input).range()).into();
            }
            _ => {
                link.data_received = link.now;
                upload.push(data.bytes, input);
            }
        }
        if data.ends_stream {
            self.finish_upload(link);
        }
        Ok(())
    }

    pub(super) fn take_trailers(
        &mut self,
        trailers: Result<Headers, Refusal>,
        ends_stream: bool,
        link: &Link,
    ) -> Result<(), ErrorCode> {
        self.hear(ends_stream)?;
        match (trailers, &self.upload) {
            (Err(Refusal::Malformed), _) => return Err(ErrorCode::Protocol),
            _ if !ends_stream => return Err(ErrorCode::Protocol),
            (Err(Refusal::Answer(error)), _) => self.fail_upload(error),
            (Ok(trailers), Some(upload)) => {
                upload.check_end()?;
                upload.pipe.set_trailers(trailers);
                self.finish_upload(link);
            }
            (Ok(_), None) => {}
        }
        Ok(())
    }

    fn hear(&mut self, ends_stream: bool) -> Result<(), ErrorCode> {
        let was_open = self.is_open_for_client;
        self.is_open_for_client &= !ends_stream;
        if was_open { Ok(()) } else { Err(ErrorCode::StreamClosed) }
    }

    /// Handlers start in the order in which their requests were completed.
    fn finish_upload(&mut self, link: &Link) {
        if let Some(upload) = self.upload.take() {
            upload.pipe.finish(Ok(()));
        }
        self.ask(link);
    }

    fn fail_upload(&mut self, error: Error) {
        if let Some(upload) = self.upload.take() {
            upload.pipe.finish(Err(error.outline()));
            self.failure = Some(error);
        }
    }

    pub(super) fn ask_for_body(&mut self, link: &mut Link, cx: &Context<'_>) {
        if let Some(upload) = &mut self.upload {
            upload.ask_for_more(self.id, &mut self.is_wide, link, cx);
        }
    }

    fn ask(&mut self, link: &Link) {
        match mem::replace(&mut self.reply, Reply::Sent) {
            Reply::Unasked(request) => self.follow_handler(link.core.app.dispatch(request), link),
            asked => self.reply = asked,
        }
    }

    fn follow_handler(&mut self, dispatched: Dispatched, link: &Link) {
        (self.reply, self.departure) = match dispatched {
            Dispatched::Ready(request, response) => {
                let departure = response.body.is_streamed().then(|| request.departure.clone());
                link.core.app.recycle(request);
                (Reply::Answered(response), departure)
            }
            Dispatched::Waiting(answer, departure) => {
                (Reply::Handling(Job::start(answer)), Some(departure))
            }
        };
    }

    /// Takes the response as far as one DATA frame.
    pub(super) fn step(&mut self, link: &mut Link, cx: &mut Context<'_>) -> Step {
        loop {
            match &mut self.reply {
                Reply::Unasked(_) => self.ask(link),
                Reply::Handling(job) => {
                    let Poll::Ready(answer) = job.poll(cx) else { return Step::Waiting };
                    let Some((request, response)) = answer else { return Step::Failed };
                    self.follow_handler(Dispatched::Ready(request, response), link);
                }
                Reply::Answered(response) => {
                    let response = mem::take(response);
                    self.start_response(response, link);
                }
                Reply::Sending(_, _) if link.is_backlogged() => {
                    self.blocked_since = Instant::NEVER;
                    return Step::Waiting;
                }
                Reply::Sending(piece, body) if piece.is_empty() => {
                    // Most pieces are at hand, and need no task.
                    let cx = &mut Context::from_waker(Waker::noop());
                    let polled = catch_unwind(AssertUnwindSafe(|| body.poll_chunk(cx)));
                    let body = mem::take(body);
                    match polled {
                        Ok(Poll::Pending) => self.reply = Reply::Fetching(Job::start(fetch(body))),
                        Ok(Poll::Ready(Ok(next))) => self.follow_body(next, body, link),
                        Ok(Poll::Ready(Err(error))) => return failed(&error),
                        Err(panic) => {
                            anser::monitor::report_panic(&*panic);
                            return Step::Failed;
                        }
                    }
                }
                Reply::Sending(piece, body) => {
                    let size = link.room(self.window).min(piece.len());
                    if size == 0 {
                        self.blocked_since = self.blocked_since.min(link.now);
                        return Step::Blocked;
                    }
                    let ends_stream = size == piece.len() && !body.is_streamed();
                    link.write_data(self.id, &mut piece.split_to(size), ends_stream);
                    (self.blocked_since, link.data_sent) = (Instant::NEVER, link.now);
                    self.window -= size as i64;
                    if !ends_stream {
                        return Step::Sent;
                    }
                    self.reply = Reply::Sent;
                }
                Reply::Fetching(job) => match job.poll(cx) {
                    Poll::Pending => return Step::Waiting,
                    Poll::Ready(Some((Ok(next), body))) => self.follow_body(next, body, link),
                    Poll::Ready(Some((Err(error), _))) => return failed(&error),
                    Poll::Ready(None) => return Step::Failed,
                },
                Reply::Sent | Reply::Lingering(_) if !self.is_open_for_client => {
                    return Step::Finished;
                }
                Reply::Sent => {
                    self.upload.take_if(|upload| upload.pipe.is_abandoned());
                    if self.upload.is_none() {
                        self.reply = Reply::Lingering(link.now + LINGER_TIME);
                    }
                    return Step::Waiting;
                }
                Reply::Lingering(until) if link.now < *until => return Step::Waiting,
                Reply::Lingering(_) => {
                    link.write_reset(self.id, ErrorCode::NoError);
                    return Step::Finished;
                }
            }
        }
    }

    fn start_response(&mut self, mut response: Response, link: &mut Link) {
        if let Some(failure) = self.failure.take()
            && response.status.as_u16() < 400
        {
            response = failure.into_response();
        }
        if let Some(upload) = &mut self.upload {
            upload.invite(self.id, link);
            let content_type = response.headers.get("content-type");
            self.is_call = content_type.is_some_and(|text| text.starts_with("application/grpc"));
        }
        self.reply = match link.write_head(self.id, &response, self.head_only, self.asked) {
            true => {
                let whole = response.body.whole().map(mem::take);
                Reply::Sending(whole.unwrap_or_default(), response.body)
            }
            false => Reply::Sent,
        };
    }

    /// Goes on with what a streamed body has yielded.
    fn follow_body(&mut self, next: Option<Chunk>, mut body: Body, link: &mut Link) {
        self.reply = match next {
            Some(piece) => Reply::Sending(piece, body),
            None => {
                let encoder = &mut link.session.encoder;
                match body.take_trailers() {
                    Some(fields) => wire::write_trailers(&mut link.out, encoder, self.id, &fields),
                    None => link.write_data(self.id, &mut Chunk::default(), true),
                }
                Reply::Sent
            }
        };
    }

    pub(super) fn is_lingering(&self) -> bool {
        matches!(self.reply, Reply::Lingering(_))
    }

    /// When the client's time to send or to take a body runs out.
    pub(super) fn due(&self, link: &Link) -> Instant {
        match self.reply {
            Reply::Lingering(until) => until,
            _ => self.upload_due(link).min(self.window_due(link)),
        }
    }

    // Any stream's progress counts, as a client on a slow line may well serve one at a time.
    fn upload_due(&self, link: &Link) -> Instant {
        let upload = self.upload.as_ref().filter(|_| !self.is_call);
        let since = upload.map_or(Instant::NEVER, |upload| upload.awaited_since);
        since.max(link.data_received) + link.limits().body_timeout
    }

    fn window_due(&self, link: &Link) -> Instant {
        self.blocked_since.max(link.data_sent) + link.limits().body_timeout
    }

    /// Gives up a request's body that is overdue, and says whether the response may go on.
    pub(super) fn survives_timeouts(&mut self, link: &Link) -> bool {
        if self.upload_due(link) <= link.now {
            self.fail_upload(Error::from_status(StatusCode::REQUEST_TIMEOUT));
        }
        self.window_due(link) > link.now
    }

    pub(super) fn note_half_close(&mut self) {
        self.departure.iter().for_each(Departure::announce);
        self.is_open_for_client = false;
        self.fail_upload(cut_short());
    }

    /// Drops the handler or the body, after a last poll in which to see that the client has gone.
    pub(super) fn cancel(&mut self) {
        self.departure.iter().for_each(Departure::announce);
        match mem::replace(&mut self.reply, Reply::Sent) {
            Reply::Handling(job) => job.abort_soon(),
            Reply::Fetching(job) => job.abort_soon(),
            _ => {}
        }
    }
}

fn failed(error: &Error) -> Step {
    error.log();
    Step::Failed
}

async fn fetch(mut body: Body) -> (Result<Option<Chunk>>, Body) {
    (poll_fn(|cx| body.poll_chunk(cx)).await, body)
}
