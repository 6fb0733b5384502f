//! `multipart/form-data`, through multer.

use http::StatusCode;
use multer::{Constraints, Multipart, SizeLimit};

use crate::body::{SendBody, too_large};
use crate::{Error, Request, Result};

impl Request {
    /// The body's parts, each of which streams. The route's body limit bounds their sum.
    ///
    /// With `?`, multer's errors become a 400, 413 or 415.
    ///
    /// ```
    /// async fn count(request: &mut anser_http::Request) -> anser_http::Result<String> {
    ///     let (mut parts, mut size) = (request.multipart()?, 0);
    ///     while let Some(mut part) = parts.next_field().await? {
    ///         while let Some(chunk) = part.chunk().await? {
    ///             size += chunk.len();
    ///         }
    ///     }
    ///     Ok(size.to_string())
    /// }
    /// ```
    pub fn multipart(&mut self) -> Result<Multipart<'static>> {
        self.refuse_content_coding()?;
        let boundary = multer::parse_boundary(self.header("content-type").unwrap_or_default())?;
        let limit = self.body_max() as u64;
        if self.body.length().is_some_and(|length| length > limit) {
            return Err(too_large(limit));
        }
        let constraints = Constraints::new().size_limit(SizeLimit::new().whole_stream(limit));
        let body = SendBody::new(self.take_body());
        Ok(Multipart::with_constraints(body, boundary, constraints))
    }
}

impl Error {
    pub(crate) fn from_multer(error: multer::Error) -> Self {
        match error {
            multer::Error::StreamReadFailed(cause) => Self::from_boxed(cause),
            multer::Error::StreamSizeExceeded { limit } => too_large(limit),
            multer::Error::NoMultipart | multer::Error::DecodeContentType(_) => {
                let message = "the content type must be multipart/form-data";
                Self::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message)
            }
            _ => Self::bad_request(format!("invalid multipart body: {error}")),
        }
    }
}
