//! One connection of HTTP/1.1 through hyper, or of HTTP/2 through h2.

use std::cell::Cell;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use fastrand::Rng;
use futures_util::future::try_join_all;
use h2::client::SendRequest;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;

use crate::client::{Checked, Stream, pause};
use crate::exchange::{request, size_up_to};

pub async fn version_1(stream: impl Stream, mut rng: Rng, checked: &Checked) -> Result<()> {
    let mut client = Hyper::start(stream).await?;
    for _ in 0..=size_up_to(&mut rng, 6) {
        client.ask(&mut rng, checked).await?;
        pause(&mut rng).await;
    }
    Ok(())
}

/// Keeps its worker busy for 0.4 s, with ordinary requests in between, and counts its moves.
pub async fn hog(
    stream: impl Stream,
    mut rng: Rng,
    checked: &Checked,
    moves: &Cell<u64>,
) -> Result<()> {
    let (mut client, mut last_worker) = (Hyper::start(stream).await?, None);
    for _ in 0..20 {
        let response = client.send(Request::get("/spin/20000").body(Bytes::new())?).await?;
        let worker = response.collect().await?.to_bytes();
        if last_worker.replace(worker.clone()).is_some_and(|last| last != worker) {
            moves.update(|count| count + 1);
        }
        client.ask(&mut rng, checked).await?;
    }
    Ok(())
}

struct Hyper(http1::SendRequest<Full<Bytes>>);

impl Hyper {
    async fn start(stream: impl Stream) -> Result<Self> {
        let (client, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Self(client))
    }

    async fn ask(&mut self, rng: &mut Rng, checked: &Checked) -> Result<()> {
        let (request, mut expected) = request(rng)?;
        let mut response = self.send(request).await?;
        expected.check_status(response.status())?;
        while let Some(frame) = response.frame().await {
            expected.check_piece(&frame?.into_data().unwrap_or_default(), checked)?;
        }
        expected.check_end(checked)
    }

    async fn send(&mut self, mut request: Request<Bytes>) -> Result<Response<Incoming>> {
        request.headers_mut().insert("host", "localhost".try_into()?);
        self.0.ready().await?;
        Ok(self.0.send_request(request.map(Full::new)).await?)
    }
}

pub async fn version_2(stream: impl Stream, mut rng: Rng, checked: &Checked) -> Result<()> {
    let (client, connection) = h2::client::Builder::new()
        .initial_window_size(1 << rng.u32(12..24))
        .initial_connection_window_size(1 << rng.u32(16..24))
        // What was on its way when a stream was reset may take a slow client this long to read.
        .reset_stream_duration(Duration::from_secs(600))
        .max_concurrent_reset_streams(1000)
        .handshake(stream)
        .await?;
    tokio::spawn(connection);
    for _ in 0..=size_up_to(&mut rng, 5) {
        let streams =
            (0..=size_up_to(&mut rng, 4)).map(|_| ask(client.clone(), rng.fork(), checked));
        try_join_all(streams).await?;
        pause(&mut rng).await;
    }
    Ok(())
}

async fn ask(client: SendRequest<Bytes>, mut rng: Rng, checked: &Checked) -> Result<()> {
    let (request, mut expected) = request(&mut rng)?;
    let (mut head, upload) = request.into_parts();
    head.uri = format!("http://localhost{}", head.uri).parse()?;
    let mut client = client.ready().await?;
    let (response, mut sink) =
        client.send_request(Request::from_parts(head, ()), upload.is_empty())?;
    if !upload.is_empty() {
        sink.send_data(upload, true)?;
    }
    let response = response.await?;
    expected.check_status(response.status())?;
    let (mut body, is_impatient) = (response.into_body(), rng.u8(..8) == 0);
    while let Some(piece) = body.data().await.transpose()? {
        expected.check_piece(&piece, checked)?;
        body.flow_control().release_capacity(piece.len())?;
        if is_impatient && rng.bool() {
            sink.send_reset(h2::Reason::CANCEL);
            return Ok(());
        }
    }
    expected.check_end(checked)
}
