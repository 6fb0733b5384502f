//! Server-sent events, as the HTML standard defines them.

use std::fmt::Write;
use std::time::Duration;

use anser::{Buffer, Either3, select3, time, until_drain};

use crate::{Body, BodyWriter, Response, Result};

/// Below the idle limits of common proxies. A write is also how a vanished client is noticed.
const SILENCE_MAX: Duration = Duration::from_secs(15);

impl Response {
    /// A stream of the events that `produce` sends.
    ///
    /// A comment goes out after 15 silent seconds. The stream ends, and `produce` is
    /// dropped, when the client goes or the server drains; browsers then reconnect.
    ///
    /// ```
    /// use anser_http::{ServerEvent, Response};
    ///
    /// let response = Response::events(async |events| {
    ///     events.send(ServerEvent::new("hello").with_name("greeting")).await;
    ///     Ok(())
    /// });
    /// ```
    pub fn events(produce: impl AsyncFnOnce(&mut EventWriter<'_>) -> Result<()> + 'static) -> Self {
        let mut events = Body::stream(async |out| produce(&mut EventWriter(out)).await);
        let body = Body::stream(async move |out| {
            loop {
                // What is ready goes first, so that a drain cannot cut an event in two.
                match select3(events.chunk(), until_drain(), time::sleep(SILENCE_MAX)).await {
                    Either3::First(Ok(Some(chunk))) => out.send(chunk).await,
                    Either3::First(end) => return end.map(drop),
                    Either3::Second(_) => return Ok(()),
                    Either3::Third(_) => out.write(":\n\n").await,
                }
            }
        });
        Self::typed("text/event-stream", body).with_header("cache-control", "no-cache")
    }
}

/// Where the function given to [`Response::events`] sends its events.
pub struct EventWriter<'a>(&'a mut BodyWriter);

impl EventWriter<'_> {
    /// Sends `event`, and waits if the client is behind.
    pub async fn send(&mut self, event: ServerEvent<'_>) {
        self.0.send(event.encode()).await;
    }
}

/// One event. No text in it can start another field or event.
#[derive(Clone, Copy, Debug)]
pub struct ServerEvent<'a> {
    data: &'a str,
    name: Option<&'a str>,
    id: Option<&'a str>,
    retry: Option<Duration>,
}

impl<'a> ServerEvent<'a> {
    /// An event that carries `data`. Each kind of line break arrives as `\n`.
    pub fn new(data: &'a str) -> Self {
        Self { data, name: None, id: None, retry: None }
    }

    /// Sets the name that listeners select by. Control characters become spaces.
    #[must_use]
    pub fn with_name(mut self, name: &'a str) -> Self {
        self.name = Some(name);
        self
    }

    /// Sets the id that a client reports when it reconnects. Control characters become spaces.
    #[must_use]
    pub fn with_id(mut self, id: &'a str) -> Self {
        self.id = Some(id);
        self
    }

    /// Sets how long the client waits before it reconnects.
    #[must_use]
    pub fn with_retry(mut self, retry: Duration) -> Self {
        self.retry = Some(retry);
        self
    }

    fn encode(&self) -> Buffer {
        let mut out = Buffer::new();
        let mut field = |name: &str, value: &str| _ = writeln!(out, "{name}: {value}");
        for (name, value) in [("event", self.name), ("id", self.id)] {
            if let Some(value) = value {
                field(name, &value.replace(char::is_control, " "));
            }
        }
        if let Some(retry) = self.retry {
            field("retry", &retry.as_millis().to_string());
        }
        for line in self.data.split("\r\n").flat_map(|part| part.split(['\r', '\n'])) {
            field("data", line);
        }
        out.push(b'\n');
        out
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_breaks_start_no_field_and_no_event() {
        let event = ServerEvent::new(" a\r\n\nid: 1\rb\n").with_name("x\n\ndata: y");
        let event = event.with_id("1\r\0").with_retry(Duration::from_secs(2));
        let expected = "event: x  data: y\nid: 1  \nretry: 2000\n\
                        data:  a\ndata: \ndata: id: 1\ndata: b\ndata: \n\n";
        assert_eq!(event.encode(), expected);
    }
}
