//! Compression of responses, as they are sent.

use std::future::poll_fn;
use std::io::Write;
use std::mem;
use std::task::Poll;

use anser::Buffer;
use flate2::Compression;
use flate2::write::GzEncoder;
use http::StatusCode;

use crate::{Body, BodyWriter, Next, Request, Response, Result};

/// A smaller body fits one packet anyway.
const SIZE_MIN: u64 = 512;
/// This much is compressed at a time, so that a large body does not hold the core.
const STEP: usize = 32 << 10;

/// Compresses text, JSON, XML, JavaScript and WebAssembly for clients that accept gzip.
///
/// It leaves alone small bodies, ranges, event streams, and responses that have a
/// coding or say `no-transform`. A stream is flushed whenever its producer waits.
pub async fn gzip(request: &mut Request, next: Next<'_>) -> Response {
    let mut response = next.run(request).await;
    if !is_compressible(&response) {
        return response;
    }
    let headers = &mut response.headers;
    headers.append("vary", "accept-encoding");
    if !request.accepts_coding("gzip") {
        return response;
    }
    headers.append("content-encoding", "gzip");
    headers.remove("accept-ranges");
    // The bytes differ from those that a strong tag stands for.
    if let Some(tag) = headers.get("etag").filter(|tag| tag.starts_with('"')) {
        headers.insert("etag", format!("W/{tag}"));
    }
    let plain = mem::take(&mut response.body);
    response.body = Body::stream(async move |out| compress(plain, out).await);
    response
}

fn is_compressible(response: &Response) -> bool {
    let header = |name| response.headers.get(name).unwrap_or_default();
    let media_type = header("content-type").split(';').next().unwrap_or_default();
    let kinds = ["json", "xml", "javascript", "wasm"];
    response.may_have_content()
        && response.status != StatusCode::PARTIAL_CONTENT
        && response.body.length().is_none_or(|size| size >= SIZE_MIN)
        && (media_type.starts_with("text/") || kinds.iter().any(|kind| media_type.ends_with(kind)))
        && media_type != "text/event-stream"
        && header("content-encoding").is_empty()
        && !header("cache-control").contains("no-transform")
}

async fn compress(mut plain: Body, out: &mut BodyWriter) -> Result<()> {
    let mut encoder = GzEncoder::new(Buffer::new(), Compression::new(3));
    loop {
        let next = match poll_fn(|cx| Poll::Ready(plain.poll_chunk(cx))).await {
            Poll::Ready(next) => next,
            Poll::Pending => {
                encoder.flush()?;
                out.send(mem::take(encoder.get_mut())).await;
                plain.chunk().await
            }
        };
        let Some(chunk) = next? else { break };
        for step in chunk.chunks(STEP) {
            encoder.write_all(step)?;
            out.send(mem::take(encoder.get_mut())).await;
            if step.len() == STEP {
                anser::task::yield_now().await?;
            }
        }
    }
    out.send(encoder.finish()?).await;
    if let Some(trailers) = plain.take_trailers() {
        out.set_trailers(trailers);
    }
    Ok(())
}
