//! Static files.

mod conditions;

use std::borrow::Cow;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use anser::Buffer;
use anser::fs::{Dir, File, FileKind, Metadata};
use http::{Method, StatusCode};
use percent_encoding::percent_decode;
use rustix::io::Errno;

use crate::{Body, Error, IntoResponse, Request, Response, Result, Router};
use conditions::{Selection, Validators};

/// Up to this size a file is read at once, and leaves in one write with its head.
const INLINE_SIZE_MAX: u64 = 16 << 10;
/// The codings of precompressed files and their extensions, best first.
const VARIANTS: [(&str, &str); 3] = [("br", ".br"), ("zstd", ".zst"), ("gzip", ".gz")];

/// Serves the files under a directory, with validators, conditional requests and ranges.
///
/// The kernel keeps every path and symbolic link beneath the directory. A
/// directory is answered with its `index.html`, and is never listed.
///
/// ```no_run
/// use anser_http::{Files, Router};
///
/// let router = Router::new().nest("/static", Files::open("public")?.into_router());
/// # std::io::Result::Ok(())
/// ```
pub struct Files {
    root: Dir,
    dotfiles: bool,
    precompressed: bool,
}

impl Files {
    /// Opens the directory. It stays the one served, even if it is renamed or replaced.
    pub fn open(directory: impl AsRef<Path>) -> io::Result<Self> {
        let root = Dir::new(&directory).map_err(|error| {
            let directory = directory.as_ref().display();
            io::Error::new(error.kind(), format!("cannot serve files from {directory}: {error}"))
        })?;
        Ok(Self { root, dotfiles: false, precompressed: false })
    }

    /// Also serves files and directories whose names start with a dot.
    #[must_use]
    pub fn with_dotfiles(mut self) -> Self {
        self.dotfiles = true;
        self
    }

    /// Sends `NAME.br`, `NAME.zst` or `NAME.gz` for `NAME` to clients that accept its coding.
    #[must_use]
    pub fn with_precompressed(mut self) -> Self {
        self.precompressed = true;
        self
    }

    /// A router for the directory, to serve or to [nest](Router::nest).
    pub fn into_router(self) -> Router {
        let files = Arc::new(self);
        let top = Arc::clone(&files);
        Router::new().get_async("/", async move |request| top.answer(request, b"").await).get_async(
            "/{*path}",
            async move |request| {
                let path = request.params.last().map(|&span| request.head.get(span));
                files.answer(request, path.unwrap_or_default()).await
            },
        )
    }

    async fn answer(&self, request: &Request, encoded: &[u8]) -> Result<Response> {
        let mut path = Buffer::from(&*Cow::from(percent_decode(encoded)));
        let mut segments = path.split(|&byte| byte == b'/');
        if segments.any(|name| name.starts_with(b".") && (!self.dotfiles || name == b"..")) {
            return Err(Error::from_status(StatusCode::NOT_FOUND));
        }
        let wants_index = request.path().ends_with('/');
        if wants_index {
            path.extend_from_slice(b"index.html");
        }
        let (mut file, mut metadata) = match self.find(&path).await? {
            Some(found) if found.1.kind == FileKind::Regular => found,
            Some(found) if found.1.kind == FileKind::Directory && !wants_index => {
                return Ok(add_slash(request));
            }
            _ => return Err(Error::from_status(StatusCode::NOT_FOUND)),
        };

        let mut response = Response::typed(content_type(&path), Default::default());
        if self.precompressed {
            response.headers.append("vary", "accept-encoding");
            // A client that asks for a range means one of the file itself.
            let whole = request.header("range").is_none();
            for (coding, extension) in VARIANTS {
                if whole
                    && request.accepts_coding(coding)
                    && let Some(variant) =
                        self.find(&[&path, extension.as_bytes()].concat()).await?
                    && variant.1.kind == FileKind::Regular
                {
                    (file, metadata) = variant;
                    response.headers.append("content-encoding", coding);
                    break;
                }
            }
        }

        let (validators, size) = (Validators::of(&metadata), metadata.len);
        validators.describe(&mut response.headers);
        let range = match validators.select(request, size) {
            Selection::Whole => 0..size,
            Selection::Part(range) => {
                let part = format!("bytes {}-{}/{size}", range.start, range.end - 1);
                response.headers.append("content-range", part);
                response.status = StatusCode::PARTIAL_CONTENT;
                range
            }
            Selection::NotModified => {
                response.headers.remove("content-type");
                return Ok(response.with_status(StatusCode::NOT_MODIFIED));
            }
            Selection::Failed => return Err(Error::from_status(StatusCode::PRECONDITION_FAILED)),
            Selection::OutOfRange => {
                let refusal = Error::from_status(StatusCode::RANGE_NOT_SATISFIABLE).into_response();
                return Ok(refusal.with_header("content-range", format!("bytes */{size}")));
            }
        };
        response.body = content(request, file, range).await?;
        Ok(response)
    }

    /// `None` for what is absent, unreadable or outside the root; a client may not tell which.
    async fn find(&self, path: &[u8]) -> io::Result<Option<(File, Metadata)>> {
        const UNSERVED: [Errno; 8] = {
            use Errno as E;
            [E::NOENT, E::NOTDIR, E::XDEV, E::LOOP, E::ACCESS, E::PERM, E::NAMETOOLONG, E::NXIO]
        };
        let path = if path.is_empty() { b"." } else { path };
        match self.root.open(OsStr::from_bytes(path)).await {
            Ok(file) => file.metadata().map(|metadata| Some((file, metadata))),
            // The path holds a NUL.
            Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(None),
            Err(error) => match Errno::from_io_error(&error) {
                Some(errno) if UNSERVED.contains(&errno) => Ok(None),
                _ => Err(error),
            },
        }
    }
}

async fn content(request: &Request, file: File, range: Range<u64>) -> Result<Body> {
    let size = range.end - range.start;
    if size > INLINE_SIZE_MAX || request.method() == Method::HEAD {
        return Ok(Body::file(file, range));
    }
    let bytes = file.read_at(range.start, size as usize).await?;
    if bytes.len() as u64 != size {
        return Err(Error::internal("a file shrank while it was read"));
    }
    Ok(bytes.into())
}

/// Relative links in an index work only below its directory.
fn add_slash(request: &Request) -> Response {
    // A relative reference cannot name another site, and survives a proxy that adds a prefix.
    let name = request.path().rsplit('/').next().unwrap_or_default();
    let location = match request.query_str() {
        "" => format!("./{name}/"),
        query => format!("./{name}/?{query}"),
    };
    Response::redirect(&location).with_status(StatusCode::MOVED_PERMANENTLY)
}

fn content_type(path: &[u8]) -> &'static str {
    let extension = path.iter().rposition(|&byte| byte == b'.');
    let extension = extension.and_then(|dot| str::from_utf8(&path[dot + 1..]).ok());
    match extension.and_then(|extension| mime_guess::from_ext(extension).first_raw()) {
        // Without a charset, browsers read these in a legacy encoding.
        Some("text/html") => "text/html; charset=utf-8",
        Some("text/plain") => "text/plain; charset=utf-8",
        Some("text/css") => "text/css; charset=utf-8",
        Some("text/csv") => "text/csv; charset=utf-8",
        Some("text/javascript") => "text/javascript; charset=utf-8",
        Some("text/markdown") => "text/markdown; charset=utf-8",
        known => known.unwrap_or("application/octet-stream"),
    }
}
