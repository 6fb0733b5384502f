//! A request, whichever version of the protocol brought it.

mod departure;
mod extract;
mod head;
#[cfg(feature = "multipart")]
mod multipart;

use std::any::Any;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::{fmt, io};

use anser::{Conn, Lease};
use http::{Method, StatusCode, Version};

pub(crate) use departure::Departure;
pub(crate) use head::{Field, Head, Span};

use crate::routing::{EndpointId, Routes};
use crate::{Body, Error, IntoResponse, Response, syntax};

/// What a client asked for. The head stays readable while the body streams.
pub struct Request {
    pub(crate) head: Head,
    pub(crate) body: Body,
    /// `None` for a request from the test client.
    pub(crate) conn: Option<Conn>,
    pub(crate) departure: Departure,
    pub(crate) endpoint: EndpointId,
    /// The values of the route's parameters, in the order of their names.
    pub(crate) params: Vec<Span>,
    routes: Arc<Routes>,
    values: Vec<Rc<dyn Any>>,
}

impl Request {
    pub(crate) fn new(routes: Arc<Routes>) -> Self {
        Self {
            head: Head::default(),
            body: Body::empty(),
            conn: None,
            departure: Departure::default(),
            endpoint: EndpointId::default(),
            params: Vec::new(),
            routes,
            values: Vec::new(),
        }
    }

    /// The method. A `HEAD` that a `GET` route answers is still a `HEAD`.
    #[inline]
    pub fn method(&self) -> &Method {
        &self.head.method
    }

    /// The version of the protocol.
    #[inline]
    pub fn version(&self) -> Version {
        self.head.version
    }

    /// The path as it was sent, still percent-encoded.
    #[inline]
    pub fn path(&self) -> &str {
        self.head.path()
    }

    /// What follows the `?`, still percent-encoded; empty if nothing does.
    pub fn query_str(&self) -> &str {
        let target = self.head.text(self.head.target);
        let target = target.split_once('#').map_or(target, |split| split.0);
        target.split_once('?').map_or("", |split| split.1)
    }

    /// The host, and perhaps the port, that the client named.
    pub fn host(&self) -> Option<&str> {
        Some(self.head.text(self.head.authority)).filter(|host| !host.is_empty())
    }

    /// The first value of that name, in any case, if there is one and it is UTF-8.
    #[inline]
    pub fn header(&self, name: impl AsRef<str>) -> Option<&str> {
        str::from_utf8(self.head.values(name).next()?).ok()
    }

    /// Every field in order, each name in the case that the client chose.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let head = &self.head;
        let resolve = |field: &Field| (head.text(field.name), head.get(field.value));
        head.fields.iter().map(resolve)
    }

    /// The pattern of the route that matched, such as `/users/{id}`.
    pub fn route(&self) -> Option<&str> {
        self.routes.endpoint(self.endpoint).pattern.as_deref()
    }

    /// The client's address.
    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.conn.ok_or(io::ErrorKind::NotConnected)?.peer_addr()
    }

    /// What the connection's TLS handshake settled, or `None` without TLS.
    pub fn tls(&self) -> Option<anser::net::TlsInfo> {
        self.conn?.tls()
    }

    /// Attaches `value` for later middleware and the handler, in place of any other of its type.
    pub fn attach<T: 'static>(&mut self, value: T) {
        self.values.retain(|value| !value.is::<T>());
        self.values.push(Rc::new(value));
    }

    /// The value of type `T` that was attached.
    pub fn attached<T: 'static>(&self) -> Option<&T> {
        self.values.iter().find_map(|value| value.downcast_ref())
    }

    /// The body, to be read piece by piece with no limit on its size.
    #[inline]
    pub fn body_mut(&mut self) -> &mut Body {
        &mut self.body
    }

    /// Takes the body, to stream it into a response or another task.
    #[inline]
    pub fn take_body(&mut self) -> Body {
        std::mem::take(&mut self.body)
    }

    /// Resolves when the client has reset the connection or closed its side of it.
    ///
    /// A client that only closed its sending side may still read the response.
    pub fn disconnected(&self) -> impl Future<Output = ()> + use<> {
        self.departure.wait()
    }

    /// Answers 101 and hands the connection to `serve`, or 426 if `protocol` was not offered.
    ///
    /// Bytes that came behind the request are in the connection's input. It
    /// closes when the future ends.
    pub fn upgrade<F>(&self, protocol: &str, serve: impl FnOnce(Conn) -> F + 'static) -> Response
    where
        F: IntoFuture<Output = io::Result<()>> + 'static,
    {
        let response = if self.asks_to_upgrade() && self.lists("upgrade", protocol) {
            Response::switching(serve)
        } else {
            Error::from_status(StatusCode::UPGRADE_REQUIRED).into_response()
        };
        response.with_header("upgrade", protocol)
    }

    pub(crate) fn asks_to_upgrade(&self) -> bool {
        self.version() == Version::HTTP_11 && self.lists("connection", "upgrade")
    }

    /// Whether the client takes a body in `coding` (RFC 9110, section 12.5.3).
    #[cfg(any(feature = "files", feature = "gzip"))]
    pub(crate) fn accepts_coding(&self, coding: &str) -> bool {
        let verdict = |wanted: &str| {
            let mut members = self.head.values("accept-encoding").flat_map(syntax::list);
            members.find_map(|member| {
                let mut parts = member.split(|&byte| byte == b';').map(<[u8]>::trim_ascii);
                let named = parts.next()?.eq_ignore_ascii_case(wanted.as_bytes());
                let above_zero = |weight: &[u8]| weight.iter().any(|b| matches!(b, b'1'..=b'9'));
                named.then(|| parts.next().is_none_or(above_zero))
            })
        };
        verdict(coding).or_else(|| verdict("*")).unwrap_or(false)
    }

    /// Whether `member` is in the comma-separated list that the fields called `name` make up.
    pub(crate) fn lists(&self, name: &str, member: &str) -> bool {
        let mut members = self.head.values(name).flat_map(syntax::list);
        members.any(|listed| listed.eq_ignore_ascii_case(member.as_bytes()))
    }

    /// A copy that takes the body with it, for a handler that may outlive its caller.
    pub(crate) fn split_off(&mut self) -> Self {
        Self {
            head: self.head.clone(),
            body: self.take_body(),
            departure: self.departure.clone(),
            params: self.params.clone(),
            routes: Arc::clone(&self.routes),
            values: self.values.clone(),
            ..*self
        }
    }

    /// Lets go of all that belonged to the last request, and keeps the room.
    #[inline(always)]
    pub(crate) fn clear(&mut self) {
        self.head.bytes = Lease::new();
        self.body.clear();
        if !self.values.is_empty() {
            self.values.clear();
        }
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("method", self.method())
            .field("path", &self.path())
            .finish_non_exhaustive()
    }
}
