//! What each of the client's frames does to the connection and its streams.

use anser::{Lease, Pooled};
use http::Method;

use super::connection::{Connection, Input};
use super::link::Leaving;
use super::stream::Stream;
use super::upload::Upload;
use crate::routing::Dispatched;
use crate::wire::http2::frame::{self, WINDOW_MAX};
use crate::wire::http2::{self as wire, Data, ErrorCode, Frame, Refusal, StreamId, Terms};
use crate::{IntoResponse, Request, Response};

/// An error here ends the connection.
type Handled = Result<(), ErrorCode>;

impl Connection {
    /// Acts on the frames in the input, and answers each request that needs no waiting.
    #[inline(always)]
    pub(super) fn receive(&mut self) -> Handled {
        let input = self.link.conn.input();
        let block_size_max = wire::block_size_max(self.link.limits());
        let (mut rest, last_before) = (&input[..], self.link.session.ids.last);
        let mut progressed = false;
        while !rest.is_empty() && !self.link.is_congested() {
            if let Some((id, block, ends_stream)) = self.reader.usual_headers(&mut rest) {
                self.on_headers(id, block, ends_stream)?;
            } else if let Some(frame) = self.reader.next(&mut rest, block_size_max)? {
                self.on_frame(frame, &input, last_before)?;
            } else {
                break;
            }
            progressed = true;
        }
        if rest.len() < input.len() {
            self.link.conn.consume(input.len() - rest.len());
        }
        let limits = self.link.limits();
        self.input = match self.input {
            _ if rest.is_empty() && self.reader.is_between_frames() => Input::Consumed,
            _ if self.link.is_congested() => Input::Held,
            Input::Unfinished(_) if !progressed => self.input,
            _ if self.reader.is_inside_data() => {
                Input::Unfinished(self.link.now + limits.body_timeout)
            }
            _ => Input::Unfinished(self.link.now + limits.head_timeout),
        };
        Ok(())
    }

    #[inline(never)]
    fn on_headers(&mut self, id: StreamId, block: &[u8], ends_stream: bool) -> Handled {
        let (session, app) = (&mut *self.link.session, &self.link.core.app);
        if id <= session.ids.last || id.is_multiple_of(2) {
            return self.on_trailers(id, block, ends_stream);
        }
        session.ids.open(id);
        session.resets.note_stream();
        let mut request = app.blank_request();
        let read = wire::read_head(&mut session.decoder, block, app.limits(), &mut request.head)?;
        request.conn = Some(self.link.conn);
        if self.streams.len() >= app.limits().streams_max
            || matches!(self.link.leaving, Leaving::After(_))
        {
            app.recycle(request);
            return self.reject(id, ErrorCode::RefusedStream);
        }
        match read {
            Ok(terms) if !ends_stream => self.await_body(id, request, terms),
            Ok(Terms { length: None | Some(0), .. }) => self.answer(id, request),
            Ok(_) => return self.refuse(id, request, Refusal::Malformed, ends_stream),
            Err(refusal) => return self.refuse(id, request, refusal, ends_stream),
        }
        Ok(())
    }

    /// A request that is whole becomes a stream only if its response cannot leave at once.
    #[inline(always)]
    fn answer(&mut self, id: StreamId, mut request: Pooled<Request>) {
        let head_only = matches!(request.head.method, Method::HEAD);
        // Not through `dispatch`, whose result would be a copy of the response.
        let Some(plain) = self.link.core.app.route(&mut request) else {
            return self.answer_async(id, request, head_only);
        };
        let response = plain(&mut request);
        self.respond(id, request, response, head_only);
    }

    #[inline(never)]
    fn answer_async(&mut self, id: StreamId, request: Pooled<Request>, head_only: bool) {
        match self.link.core.app.start(request) {
            Dispatched::Ready(request, response) => self.respond(id, request, response, head_only),
            waiting => self.add(Stream::answering(id, waiting, head_only, None, &self.link)),
        }
    }

    #[inline(always)]
    fn respond(
        &mut self,
        id: StreamId,
        request: Pooled<Request>,
        mut response: Response,
        head_only: bool,
    ) {
        let link = &mut self.link;
        let room = link.room(link.session.stream_window.into());
        if response.body.whole().is_none_or(|body| body.len() > room) {
            let ready = Dispatched::Ready(request, response);
            return self.add(Stream::answering(id, ready, head_only, None, &self.link));
        }
        if link.write_head(id, &response, head_only, link.now)
            && let Some(body) = response.body.whole()
        {
            link.write_data(id, body, true);
        }
        link.core.app.recycle(request);
    }

    #[inline(never)]
    fn await_body(&mut self, id: StreamId, mut request: Pooled<Request>, terms: Terms) {
        let upload;
        (upload, request.body) = Upload::new(terms);
        self.add(Stream::receiving(id, request, upload, &self.link));
    }

    #[cold]
    fn refuse(
        &mut self,
        id: StreamId,
        request: Pooled<Request>,
        refusal: Refusal,
        ends_stream: bool,
    ) -> Handled {
        let Refusal::Answer(error) = refusal else {
            self.link.core.app.recycle(request);
            return self.reject(id, ErrorCode::Protocol);
        };
        let upload = (!ends_stream).then(|| Upload::new(Terms::default()).0);
        let head_only = request.head.method == Method::HEAD;
        let refused = Dispatched::Ready(request, error.into_response());
        self.add(Stream::answering(id, refused, head_only, upload, &self.link));
        self.link.session.resets.spend(self.link.now)
    }

    fn add(&mut self, stream: Pooled<Stream>) {
        if self.streams.capacity() == 0 {
            self.streams = self.link.core.http2.spare.take();
        }
        self.streams.push_back(stream);
    }

    #[inline(never)]
    fn on_trailers(&mut self, id: StreamId, block: &[u8], ends_stream: bool) -> Handled {
        let found = self.find(id)?;
        let (session, limits) = (&mut *self.link.session, self.link.core.app.limits());
        let trailers = wire::read_trailers(&mut session.decoder, block, limits)?;
        let Some(index) = found else {
            return session.ids.fault_on_closed(id).map_or(Ok(()), Err);
        };
        let taken = self.streams[index].take_trailers(trailers, ends_stream, &self.link);
        taken.or_else(|code| self.reject(id, code))
    }

    #[inline(never)]
    fn on_frame(&mut self, frame: Frame<'_>, input: &Lease, last_before: StreamId) -> Handled {
        match frame {
            Frame::Headers { stream, block, ends_stream } => {
                self.on_headers(stream, &block, ends_stream)?;
            }
            Frame::Data(data) => self.on_data(&data, input)?,
            Frame::Reset(id) => {
                // Some clients reset each stream that they have read to its end, at no cost to us.
                let mut is_wasted = id > last_before;
                if let Some(index) = self.find(id)? {
                    is_wasted |= !self.streams[index].is_lingering();
                    self.remove(index).cancel();
                }
                if is_wasted {
                    self.link.session.resets.spend(self.link.now)?;
                }
            }
            Frame::Settings { table_size, initial_window } => {
                if let Some(size) = table_size {
                    self.link.session.encoder.limit_table(size);
                }
                if let Some(window) = initial_window {
                    self.set_initial_window(window)?;
                }
                frame::write_settings_ack(self.link.reply()?);
            }
            Frame::Ping(payload) => frame::write_ping_ack(self.link.reply()?, payload),
            Frame::PingAck(payload) => self.link.on_ping_ack(payload),
            Frame::WindowUpdate { stream: 0, increment } => {
                let window = &mut self.link.session.window;
                *window = widened((*window).into(), increment)? as u32;
            }
            Frame::WindowUpdate { stream: id, increment } => {
                if let Some(index) = self.find(id)? {
                    match widened(self.streams[index].window, increment) {
                        Ok(window) => self.streams[index].window = window,
                        Err(code) => self.reject(id, code)?,
                    }
                }
            }
            Frame::Ignored => {}
        }
        Ok(())
    }

    fn on_data(&mut self, data: &Data<'_>, input: &Lease) -> Handled {
        let (id, found) = (data.stream, self.find(data.stream)?);
        self.link.refund(data.charge.unwrap_or(0));
        let fault = match found {
            Some(index) => self.streams[index].take_data(data, input, &mut self.link).err(),
            None => self.link.session.ids.fault_on_closed(id).map(|_| ErrorCode::StreamClosed),
        };
        fault.map_or(Ok(()), |code| self.reject(id, code))
    }

    fn set_initial_window(&mut self, window: u32) -> Handled {
        let before = std::mem::replace(&mut self.link.session.stream_window, window);
        for stream in &mut self.streams {
            stream.window += i64::from(window) - i64::from(before);
            if stream.window > WINDOW_MAX.into() {
                return Err(ErrorCode::FlowControl);
            }
        }
        Ok(())
    }

    /// Resets a stream for its client's fault.
    #[cold]
    fn reject(&mut self, id: StreamId, code: ErrorCode) -> Handled {
        match self.find(id)? {
            Some(index) => self.reset(index, code),
            None => self.link.write_reset(id, code),
        }
        self.link.session.resets.spend(self.link.now)
    }

    /// Where an open stream is. `None` is one that has closed, and an error one that never opened.
    fn find(&self, id: StreamId) -> Result<Option<usize>, ErrorCode> {
        if self.link.session.ids.is_idle(id) {
            return Err(ErrorCode::Protocol);
        }
        Ok(self.streams.binary_search_by_key(&id, |stream| stream.id).ok())
    }
}

fn widened(window: i64, increment: u32) -> Result<i64, ErrorCode> {
    match window + i64::from(increment) {
        _ if increment == 0 => Err(ErrorCode::Protocol),
        window if window > WINDOW_MAX.into() => Err(ErrorCode::FlowControl),
        window => Ok(window),
    }
}
