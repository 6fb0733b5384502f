//! The opening handshake, and the options that a route gives it.

use std::io;
use std::time::Duration;

use anser::Conn;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{Method, StatusCode};

use super::WebSocket;
use super::session::Settings;
use crate::{Body, Error, IntoResponse, Request, Response, Result, syntax};

/// What RFC 6455 has a server add to the client's key.
const KEY_SUFFIX: &str = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
/// With what compression may add, a message must fit a buffer.
const MESSAGE_LIMIT_MAX: usize = 1 << 30;

impl Request {
    /// Begins to answer a request for a WebSocket.
    pub fn websocket(&self) -> Handshake<'_> {
        Handshake {
            request: self,
            settings: Settings::default(),
            extension: None,
            origin_is_allowed: self.head.values("origin").all(|origin| is_own(origin, self)),
        }
    }
}

/// A request for a WebSocket, and the terms on which it will be [accepted](Self::accept).
#[derive(Debug)]
#[must_use = "only `accept` makes a response"]
pub struct Handshake<'r> {
    request: &'r Request,
    settings: Settings,
    extension: Option<String>,
    origin_is_allowed: bool,
}

impl Handshake<'_> {
    /// Also accepts pages from `origin`, such as `https://example.com`.
    ///
    /// Browsers send the user's cookies whichever page opens the socket, so by default only
    /// pages from the request's own host may.
    pub fn allow_origin(mut self, origin: &str) -> Self {
        let named = self.request.header("origin").map(without_default_port);
        let allowed = without_default_port(origin.trim_end_matches('/'));
        self.origin_is_allowed |= named.is_some_and(|named| named.eq_ignore_ascii_case(allowed));
        self
    }

    /// Accepts pages from anywhere, for a socket that does not rely on cookies.
    pub fn allow_any_origin(self) -> Self {
        Self { origin_is_allowed: true, ..self }
    }

    /// Chooses the first of these subprotocols that the client offers, or none if it offers
    /// none of them. [`WebSocket::protocol`] tells which.
    pub fn protocols(mut self, protocols: &'static [&'static str]) -> Self {
        let offers = || self.request.head.values("sec-websocket-protocol").flat_map(syntax::list);
        self.settings.protocol =
            protocols.iter().find(|name| offers().any(|offer| offer == name.as_bytes()));
        self
    }

    /// Sets how many bytes a message may have, after inflating. A larger one closes the socket
    /// with 1009. The default is 16 MiB, and the most is 1 GiB.
    pub fn message_max(mut self, size: usize) -> Self {
        self.settings.message_size = size.min(MESSAGE_LIMIT_MAX) as u32;
        self
    }

    /// Pings a client that has been silent for `interval`, and gives it as long again to
    /// answer. The default is 30 seconds. With `None`, the server's idle timeout applies.
    pub fn keep_alive(mut self, interval: Option<Duration>) -> Self {
        let millis = |interval: Duration| interval.as_millis().clamp(1, u32::MAX.into()) as u32;
        self.settings.keep_alive_millis = interval.map_or(0, millis);
        self
    }

    /// Compresses messages in both directions, if the client offers permessage-deflate.
    #[cfg(feature = "deflate")]
    pub fn compress(mut self) -> Self {
        let mut offers =
            self.request.head.values("sec-websocket-extensions").flat_map(syntax::list);
        (self.settings.window, self.extension) =
            offers.find_map(crate::wire::websocket::deflate::negotiate).unzip();
        self
    }

    /// Answers 101 and has `serve`, a `#[coro]` or plain `async` function, run as a task of its
    /// own. When that ends the socket closes: with 1000, or with 1011 after an error or a panic.
    ///
    /// A request that is not for version 13 of WebSocket gets 426, a malformed one 400, and
    /// one from an origin that is not allowed 403.
    pub fn accept<W>(self, serve: impl FnOnce(WebSocket) -> W + 'static) -> Response
    where
        W: IntoFuture<Output = io::Result<()>> + 'static,
    {
        let settings = self.settings;
        self.respond(Box::new(move |conn| WebSocket::start(conn, settings, serve)))
    }

    fn respond(self, start: Box<dyn FnOnce(Conn)>) -> Response {
        let request = self.request;
        if !(request.asks_to_upgrade()
            && request.lists("upgrade", "websocket")
            && request.lists("sec-websocket-version", "13"))
        {
            return Error::new(StatusCode::UPGRADE_REQUIRED, "this needs WebSocket, version 13")
                .into_response()
                .with_header("upgrade", "websocket")
                .with_header("sec-websocket-version", "13");
        }
        let switch = |proof| {
            let mut response = Response::new(Body::upgrade(start))
                .with_status(StatusCode::SWITCHING_PROTOCOLS)
                .with_header("upgrade", "websocket")
                .with_header("sec-websocket-accept", proof);
            if let Some(protocol) = self.settings.protocol {
                response.headers.append("sec-websocket-protocol", protocol);
            }
            if let Some(extension) = &self.extension {
                response.headers.append("sec-websocket-extensions", extension);
            }
            response
        };
        self.check().map(switch).into_response()
    }

    /// Returns the proof that the server has understood the request.
    fn check(&self) -> Result<String> {
        if self.request.method() != Method::GET {
            return Err(Error::bad_request("a WebSocket begins with GET"));
        }
        let is_nonce = |key: &&str| BASE64_STANDARD.decode(key).is_ok_and(|key| key.len() == 16);
        let key = self.request.header("sec-websocket-key").filter(is_nonce);
        let key = key.ok_or_else(|| Error::bad_request("Sec-WebSocket-Key is not valid"))?;
        if !self.origin_is_allowed {
            return Err(Error::new(StatusCode::FORBIDDEN, "this origin may not open a WebSocket"));
        }
        let digest = sha1_smol::Sha1::from([key, KEY_SUFFIX].concat()).digest();
        Ok(BASE64_STANDARD.encode(digest.bytes()))
    }
}

/// Whether `origin` names the host and port that `request` does. An `https` page may reach us
/// in cleartext, through a proxy that ends TLS, but an `http` page is never our own over TLS.
fn is_own(origin: &[u8], request: &Request) -> bool {
    let (Ok(origin), Some(host)) = (str::from_utf8(origin), request.host()) else { return false };
    let Some((scheme, _)) = origin.split_once("://") else { return false };
    let own = format!("{scheme}://{host}");
    without_default_port(origin).eq_ignore_ascii_case(without_default_port(&own))
        && (scheme == "https" || request.tls().is_none())
}

fn without_default_port(origin: &str) -> &str {
    let port = if origin.starts_with("https:") { ":443" } else { ":80" };
    origin.strip_suffix(port).unwrap_or(origin)
}
