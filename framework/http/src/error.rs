//! Failures that know which response they call for.

use std::borrow::Cow;
use std::fmt;

use http::StatusCode;

use crate::{IntoResponse, Response};

/// A result whose error turns into a response.
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// A status and a message for the client.
///
/// `?` turns any other error into a 500, whose cause is logged and never sent.
/// That conversion is why this type cannot itself be a [`std::error::Error`].
pub struct Error(Box<Detail>);

#[derive(Debug)]
struct Detail {
    status: StatusCode,
    message: Cow<'static, str>,
    cause: Option<Cause>,
}

impl Error {
    /// An error that is answered with `status`, and `message` as plain text.
    #[cold]
    pub fn new(status: StatusCode, message: impl Into<Cow<'static, str>>) -> Self {
        Self(Box::new(Detail { status, message: message.into(), cause: None }))
    }

    /// An error that is answered with `status` and its standard phrase.
    pub fn from_status(status: StatusCode) -> Self {
        Self::new(status, status.canonical_reason().unwrap_or_default())
    }

    /// A 400 that tells the client what was wrong.
    pub fn bad_request(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// A 500 whose `cause` is logged and never sent.
    pub fn internal(cause: impl Into<Cause>) -> Self {
        let mut error = Self::from_status(StatusCode::INTERNAL_SERVER_ERROR);
        error.0.cause = Some(cause.into());
        error
    }

    /// The status that the client gets.
    pub fn status(&self) -> StatusCode {
        self.0.status
    }

    /// The text that the client gets.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Takes back an error that went through another library, with its status.
    pub(crate) fn from_boxed(error: Cause) -> Self {
        #[cfg(feature = "multipart")]
        let error = match error.downcast() {
            Ok(error) => return Self::from_multer(*error),
            Err(error) => error,
        };
        error.downcast().map_or_else(Self::internal, Self)
    }

    /// What the client is told, without the cause.
    pub(crate) fn outline(&self) -> Self {
        Self::new(self.0.status, self.0.message.clone())
    }

    /// Logs the cause of a failure that was not the client's.
    pub(crate) fn log(&self) {
        if let Some(cause) = &self.0.cause {
            anser::monitor::log_limited!(error, cause = ?cause.to_string(), "request failed");
        }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        self.log();
        // The message may quote the client, so no browser may take it for a page.
        Response::text(format!("{}\n", self.0.message))
            .with_status(self.0.status)
            .with_header("x-content-type-options", "nosniff")
    }
}

impl<E: std::error::Error + Send + Sync + 'static> From<E> for Error {
    fn from(cause: E) -> Self {
        Self::from_boxed(cause.into())
    }
}

impl From<Error> for Cause {
    fn from(error: Error) -> Self {
        error.0
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Detail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.status.as_u16())?;
        match &self.cause {
            Some(cause) => cause.fmt(f),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Detail {}
