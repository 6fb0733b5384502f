//! As much HTTP/1.1 as probes and scrapers need: one request without a body for each connection.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::Subject;
use crate::{Conn, time};

const HEAD_SIZE_MAX: usize = 8 << 10;
const FIELDS_MAX: usize = 64;
/// Short, since a silent client holds one of few places.
const HEAD_TIMEOUT: Duration = Duration::from_secs(2);
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Reply {
    pub(super) status: Status,
    pub(super) content_type: &'static str,
    pub(super) body: String,
}

#[derive(Clone, Copy)]
pub(super) enum Status {
    Ok,
    BadRequest,
    NotFound,
    MethodNotAllowed,
    RequestTimeout,
    HeadTooLarge,
    Unavailable,
}

struct Request {
    head_only: bool,
    target: String,
}

pub(crate) async fn answer(conn: Conn, subject: Arc<Subject>) -> io::Result<()> {
    conn.set_deadline(Some(time::now() + HEAD_TIMEOUT));
    let request = loop {
        match conn.recv().await {
            Ok(0) => return Ok(()),
            Ok(_) => {}
            Err(error) if error.kind() == io::ErrorKind::TimedOut => {
                break Err(Reply::line(Status::RequestTimeout, "the request came too slowly"));
            }
            Err(error) => return Err(error),
        }
        if let Some(request) = Request::parse(&conn.input()).transpose() {
            break request;
        }
    };
    match request {
        Ok(Request { head_only, target }) => {
            let (path, query) = target.split_once('?').unwrap_or((&target, ""));
            subject.page(path, query).await?.write(conn, head_only);
        }
        Err(refusal) => refusal.write(conn, false),
    }
    let sent = time::timeout(REPLY_TIMEOUT, conn.flush()).await.flatten();
    sent.map(drop).inspect_err(|_| conn.abort())
}

impl Request {
    /// `None` until the head is whole.
    fn parse(input: &[u8]) -> Result<Option<Self>, Reply> {
        let mut fields = [httparse::EMPTY_HEADER; FIELDS_MAX];
        let mut head = httparse::Request::new(&mut fields);
        match head.parse(&input[..input.len().min(HEAD_SIZE_MAX)]) {
            Ok(httparse::Status::Complete(_)) => {}
            Ok(httparse::Status::Partial) if input.len() < HEAD_SIZE_MAX => return Ok(None),
            Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
                return Err(Reply::line(Status::HeadTooLarge, "the head is too large"));
            }
            Err(error) => return Err(Reply::line(Status::BadRequest, error)),
        }
        match (head.method, head.path) {
            // HAProxy checks with OPTIONS unless it is told otherwise.
            (Some(method @ ("GET" | "HEAD" | "OPTIONS")), Some(target)) => {
                Ok(Some(Self { head_only: method == "HEAD", target: target.to_owned() }))
            }
            _ => Err(Reply::line(Status::MethodNotAllowed, "the pages can only be read")),
        }
    }
}

impl Reply {
    pub(super) fn text(status: Status, body: String) -> Self {
        Self { status, content_type: "text/plain; charset=utf-8", body }
    }

    pub(super) fn line(status: Status, line: impl std::fmt::Display) -> Self {
        Self::text(status, format!("{line}\n"))
    }

    fn write(self, conn: Conn, head_only: bool) {
        let Self { status, content_type, body } = self;
        conn.write(format!(
            "HTTP/1.1 {}\r\n\
             content-type: {content_type}\r\n\
             content-length: {}\r\n\
             allow: GET, HEAD, OPTIONS\r\n\
             cache-control: no-store\r\n\
             x-content-type-options: nosniff\r\n\
             connection: close\r\n\r\n",
            status.line(),
            body.len(),
        ));
        if !head_only {
            conn.write(body);
        }
    }
}

impl Status {
    fn line(self) -> &'static str {
        match self {
            Self::Ok => "200 OK",
            Self::BadRequest => "400 Bad Request",
            Self::NotFound => "404 Not Found",
            Self::MethodNotAllowed => "405 Method Not Allowed",
            Self::RequestTimeout => "408 Request Timeout",
            Self::HeadTooLarge => "431 Request Header Fields Too Large",
            Self::Unavailable => "503 Service Unavailable",
        }
    }
}
