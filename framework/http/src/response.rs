//! A response, whichever version of the protocol will carry it.

use std::io;

use anser::{Buffer, Conn, Lease, task};
use bytes::Bytes;
use http::StatusCode;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::Serialize;

use crate::body::Upgrade;
use crate::{Body, Chunk, Error, Headers};

/// A status, fields and a body. The server adds the date and the framing.
#[derive(Debug, Default)]
pub struct Response {
    /// The status; 200 unless set.
    pub status: StatusCode,
    /// The fields.
    pub headers: Headers,
    /// The body, which is not sent after a `HEAD`, or with 204, 205 or 304.
    pub body: Body,
}

impl Response {
    /// A 200 with no content type.
    #[inline]
    pub fn new(body: impl Into<Body>) -> Self {
        Self { status: StatusCode::OK, headers: Headers::new(), body: body.into() }
    }

    /// A 200 of plain text.
    #[inline]
    pub fn text(body: impl Into<Body>) -> Self {
        Self::typed("text/plain; charset=utf-8", body.into())
    }

    /// A 200 of HTML.
    #[inline]
    pub fn html(body: impl Into<Body>) -> Self {
        Self::typed("text/html; charset=utf-8", body.into())
    }

    /// A 200 with `value` as JSON, or a 500 if it cannot be serialised.
    #[inline]
    pub fn json<T: Serialize + ?Sized>(value: &T) -> Self {
        let mut body = Buffer::with_capacity(128);
        match serde_json::to_writer(&mut body, value) {
            Ok(()) => Self::typed("application/json", body.into()),
            Err(error) => Error::from(error).into_response(),
        }
    }

    /// A 303 to `location`, in which bytes that no URL may hold are percent-encoded.
    ///
    /// [`with_status`](Self::with_status) makes it another kind of redirect.
    pub fn redirect(location: &str) -> Self {
        // Browsers read a backslash as a slash, so `/\host` would leave the site.
        const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'\\');
        let location = utf8_percent_encode(location, ESCAPED).to_string();
        let response = StatusCode::SEE_OTHER.into_response();
        response.with_header("location", location)
    }

    /// Sets the status.
    #[inline]
    #[must_use]
    pub fn with_status(mut self, status: StatusCode) -> Self {
        self.status = status;
        self
    }

    /// Sets a field, in place of any others of that name.
    #[inline]
    #[must_use]
    pub fn with_header(mut self, name: impl AsRef<str>, value: impl AsRef<[u8]>) -> Self {
        self.headers.insert(name, value);
        self
    }

    /// Sets a cookie, with its name and value percent-encoded.
    #[cfg(feature = "cookies")]
    #[must_use]
    pub fn with_cookie<'c>(mut self, cookie: impl Into<cookie::Cookie<'c>>) -> Self {
        self.headers.append("set-cookie", cookie.into().encoded().to_string());
        self
    }

    #[inline]
    pub(crate) fn typed(content_type: &'static str, body: Body) -> Self {
        Self { status: StatusCode::OK, headers: Headers::with_content_type(content_type), body }
    }

    /// A 101, after which `serve` has the connection.
    pub(crate) fn switching<F>(serve: impl FnOnce(Conn) -> F + 'static) -> Self
    where
        F: IntoFuture<Output = io::Result<()>> + 'static,
    {
        let start = move |conn: Conn| {
            let owner = conn.detach();
            task::spawn(async move {
                if let Err(error) = serve(conn).await {
                    anser::monitor::log_limited!(debug, %error, "an upgraded connection failed");
                }
                drop(owner);
            });
        };
        Self::new(Body::upgrade(Box::new(start))).with_status(StatusCode::SWITCHING_PROTOCOLS)
    }

    /// Whether the status allows content (RFC 9110, sections 6.4.1 and 15.3.6).
    #[inline]
    pub(crate) fn may_have_content(&self) -> bool {
        !matches!(self.status.as_u16(), ..200 | 204 | 205 | 304)
    }

    /// Turns a response that cannot be sent into a 500.
    #[inline(always)]
    pub(crate) fn sendable(self) -> Self {
        let fault = if self.headers.notes().has_invalid_name {
            "a response field's name is not a token"
        } else if self.status.is_informational() && !self.is_upgrade() {
            "a 1xx status cannot end a request"
        } else {
            return self;
        };
        Error::internal(fault).into_response()
    }

    #[inline]
    pub(crate) fn is_upgrade(&self) -> bool {
        self.status == StatusCode::SWITCHING_PROTOCOLS && self.body.is_upgrade()
    }

    /// What starts the other protocol, if this response switches to one.
    pub(crate) fn into_upgrade(self) -> Option<Upgrade> {
        let switches = self.status == StatusCode::SWITCHING_PROTOCOLS;
        self.body.into_upgrade().filter(|_| switches)
    }
}

/// What a handler or middleware may return.
pub trait IntoResponse {
    /// Makes the response.
    fn into_response(self) -> Response;
}

impl IntoResponse for Response {
    #[inline]
    fn into_response(self) -> Response {
        self
    }
}

/// 204 No Content.
impl IntoResponse for () {
    #[inline]
    fn into_response(self) -> Response {
        StatusCode::NO_CONTENT.into_response()
    }
}

/// That status, with an empty body.
impl IntoResponse for StatusCode {
    #[inline]
    fn into_response(self) -> Response {
        Response::default().with_status(self)
    }
}

impl<T: IntoResponse> IntoResponse for (StatusCode, T) {
    #[inline]
    fn into_response(self) -> Response {
        self.1.into_response().with_status(self.0)
    }
}

impl<T: IntoResponse, E: IntoResponse> IntoResponse for Result<T, E> {
    #[inline]
    fn into_response(self) -> Response {
        self.map_or_else(E::into_response, T::into_response)
    }
}

/// `None` is 404 Not Found.
impl<T: IntoResponse> IntoResponse for Option<T> {
    #[inline]
    fn into_response(self) -> Response {
        let found = self.ok_or_else(|| Error::from_status(StatusCode::NOT_FOUND));
        found.into_response()
    }
}

macro_rules! responds_with {
    ($make:expr => $($body:ty),*) => {$(
        impl IntoResponse for $body {
            #[inline]
            fn into_response(self) -> Response {
                $make(Body::from(self))
            }
        }
    )*};
}

responds_with!(Response::text => &'static str, String);
responds_with!(binary => &'static [u8], Vec<u8>, Bytes, Buffer, Lease, Chunk, Body);

#[inline]
fn binary(body: Body) -> Response {
    Response::typed("application/octet-stream", body)
}
