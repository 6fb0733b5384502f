//! Typed values from a request's path, query and body.

use std::borrow::Cow;
use std::fmt::Display;
use std::str::FromStr;

use http::StatusCode;
use percent_encoding::percent_decode;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{Chunk, Error, Request, Result};

impl Request {
    /// A parameter of the route, percent-decoded and parsed. A value that does not parse is a 400.
    pub fn param<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        let parsed = self.param_str(name)?.parse();
        parsed.map_err(|error| invalid(format_args!("path parameter `{name}`"), error))
    }

    /// A parameter of the route, percent-decoded, and copied only if that changed it.
    pub fn param_str(&self, name: &str) -> Result<Cow<'_, str>> {
        let names = &self.routes.endpoint(self.endpoint).param_names;
        let Some((_, &span)) = names.iter().zip(&self.params).find(|p| p.0 == name) else {
            return Err(Error::internal(format!("the route has no `{{{name}}}`")));
        };
        let decoded = percent_decode(self.head.get(span)).decode_utf8();
        decoded.map_err(|error| invalid(format_args!("path parameter `{name}`"), error))
    }

    /// The query, deserialised. A repeated key fills a `Vec`; a mismatch is a 400.
    pub fn query<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        urlencoded("query", self.query_str().as_bytes())
    }

    /// The whole body. One past the route's limit is a 413.
    pub async fn bytes(&mut self) -> Result<Chunk> {
        let limit = self.body_max();
        self.body.collect(limit).await
    }

    /// The whole body as JSON, whatever its content type says. A mismatch is a 400.
    pub async fn json<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.refuse_content_coding()?;
        let body = self.bytes().await?;
        serde_json::from_slice(without_bom(&body)).map_err(|error| invalid("JSON", error))
    }

    /// The whole body as a URL-encoded form. Another content type is a 415; a mismatch is a 400.
    pub async fn form<T: DeserializeOwned>(&mut self) -> Result<T> {
        const FORM: &str = "application/x-www-form-urlencoded";
        self.refuse_content_coding()?;
        let content_type = self.header("content-type").unwrap_or(FORM);
        let media_type = content_type.split(';').next().unwrap_or_default();
        if !media_type.trim_end().eq_ignore_ascii_case(FORM) {
            return Err(unsupported(format!("the content type must be {FORM}")));
        }
        // A form sent from a file ends in a line break, which is no part of its last value.
        urlencoded("form", without_bom(&self.bytes().await?).trim_ascii_end())
    }

    /// The value of the first cookie of that name, percent-decoded.
    #[cfg(feature = "cookies")]
    pub fn cookie(&self, name: &str) -> Option<String> {
        let fields = self.head.values("cookie").map(String::from_utf8_lossy);
        let mut cookies = fields.flat_map(cookie::Cookie::split_parse_encoded).flatten();
        let cookie = cookies.find(|cookie| cookie.name() == name)?;
        Some(cookie.value_trimmed().to_owned())
    }

    pub(crate) fn body_max(&self) -> usize {
        self.routes.endpoint(self.endpoint).body_max
    }

    pub(crate) fn refuse_content_coding(&self) -> Result<()> {
        match self.header("content-encoding") {
            Some(coding) if !coding.is_empty() && !coding.eq_ignore_ascii_case("identity") => {
                Err(unsupported("send the body without a content coding"))
            }
            _ => Ok(()),
        }
    }
}

fn urlencoded<'a, T: Deserialize<'a>>(what: &str, bytes: &'a [u8]) -> Result<T> {
    // The deserialiser would put U+FFFD in place of text in any other encoding.
    let text = percent_decode(bytes).decode_utf8();
    text.map_err(|error| invalid(what, error))?;
    serde_html_form::from_bytes(bytes).map_err(|error| invalid(what, error))
}

fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

#[cold]
fn invalid(what: impl Display, error: impl Display) -> Error {
    Error::bad_request(format!("invalid {what}: {error}"))
}

fn unsupported(message: impl Into<Cow<'static, str>>) -> Error {
    Error::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message)
}
