//! Requests, and the bytes that must answer them.

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use bytes::{Buf, Bytes};
use fastrand::Rng;
use hyper::{Request, StatusCode};

use crate::client::Checked;

/// Bodies have up to 2 to this power bytes.
const SIZE_BITS_MAX: u32 = 23;

/// Uploads are cut from this, and it is the static file.
pub static NOISE: LazyLock<Bytes> = LazyLock::new(|| {
    let mut bytes = vec![0; 2 << SIZE_BITS_MAX];
    Rng::with_seed(0).fill(&mut bytes);
    bytes.into()
});

/// What `/bytes/{n}` sends the front of.
static PATTERN: LazyLock<Bytes> =
    LazyLock::new(|| (0..1 << SIZE_BITS_MAX).map(|index| (index % 251) as u8).collect());

/// A size below 2 to the power `bits`, with each order of magnitude as likely as another.
pub fn size_up_to(rng: &mut Rng, bits: u32) -> usize {
    let magnitude = rng.u32(..=bits);
    rng.usize(..1 << magnitude)
}

/// Mostly small, and now and then larger than any buffer on the way.
pub fn payload(rng: &mut Rng) -> Bytes {
    let bits = if rng.u8(..8) == 0 { SIZE_BITS_MAX } else { 15 };
    let start = rng.usize(..1 << SIZE_BITS_MAX);
    NOISE.slice(start..start + size_up_to(rng, bits))
}

pub fn request(rng: &mut Rng) -> Result<(Request<Bytes>, Expected)> {
    let payload = payload(rng);
    let (size, id) = (payload.len(), rng.u64(..));
    let (mut request, mut upload, mut status) = (Request::builder(), Bytes::new(), StatusCode::OK);
    let (path, body) = match rng.u8(..7) {
        0 => (format!("/users/{id}"), format!(r#"{{"id":"{id}"}}"#).into()),
        1 => (format!("/bytes/{size}"), PATTERN.slice(..size)),
        2 => {
            let lines: String = (0..size / 64).map(|line| format!("{line}\n")).collect();
            (format!("/stream/{}", size / 64), lines.into())
        }
        3 => (format!("/sleep/{}", id % 50), "slept".into()),
        4 => {
            let first = rng.usize(..1 << SIZE_BITS_MAX);
            request = request.header("range", format!("bytes={first}-{}", first + size));
            status = StatusCode::PARTIAL_CONTENT;
            ("/static/noise".to_owned(), NOISE.slice(first..=first + size))
        }
        5 => {
            let numbers = &payload[..size.min(1 << 16)];
            (request, upload) = (request.method("POST"), format!("{numbers:?}").into());
            let sum: u64 = numbers.iter().copied().map(u64::from).sum();
            ("/sum".to_owned(), format!(r#"{{"sum":{sum}}}"#).into())
        }
        _ => {
            (request, upload) = (request.method("POST"), payload.clone());
            ("/echo".to_owned(), payload)
        }
    };
    let request = request.uri(&path).header("cookie", "c".repeat(size_up_to(rng, 13)));
    Ok((request.body(upload)?, Expected { what: path, status, rest: body }))
}

/// An answer is compared as it arrives, so one that is broken off is checked too.
pub struct Expected {
    what: String,
    status: StatusCode,
    rest: Bytes,
}

impl Expected {
    pub fn check_status(&self, status: StatusCode) -> Result<()> {
        ensure!(status == self.status, "{} got {status}", self.what);
        Ok(())
    }

    pub fn check_piece(&mut self, piece: &[u8], checked: &Checked) -> Result<()> {
        let Self { what, rest, .. } = self;
        ensure!(rest.starts_with(piece), "{what} has a wrong byte in its last {}", rest.len());
        rest.advance(piece.len());
        checked.bytes.update(|count| count + piece.len() as u64);
        Ok(())
    }

    pub fn check_end(self, checked: &Checked) -> Result<()> {
        ensure!(self.rest.is_empty(), "{} lacks {} bytes", self.what, self.rest.len());
        checked.answers.update(|count| count + 1);
        Ok(())
    }
}
