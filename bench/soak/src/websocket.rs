//! One WebSocket, through tungstenite.

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use futures_util::{SinkExt, StreamExt, TryStreamExt, stream};
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_tungstenite::{WebSocketStream, client_async};

use crate::client::{Checked, Stream, pause};
use crate::exchange::{payload, size_up_to};

/// Sends bursts of messages, and expects each back.
pub async fn echo(stream: impl Stream, mut rng: Rng, checked: &Checked) -> Result<()> {
    let (socket, _) = client_async("ws://localhost/ws", stream).await?;
    let (mut sink, mut source) = socket.split();
    for _ in 0..=size_up_to(&mut rng, 5) {
        let burst = Vec::from_iter((0..=size_up_to(&mut rng, 4)).map(|_| match rng.bool() {
            true => Message::binary(payload(&mut rng)),
            false => Message::text(text(rng.u64(..))),
        }));
        let mut outgoing = stream::iter(burst.clone()).map(Ok);
        let sending = async { Ok(sink.send_all(&mut outgoing).await?) };
        let receiving = async {
            for sent in &burst {
                let echo = next(&mut source, checked).await?;
                ensure!(echo == *sent, "the echo of {} bytes differs", sent.len());
            }
            Ok(())
        };
        tokio::try_join!(sending, receiving)?;
        pause(&mut rng).await;
    }
    close(source.reunite(sink)?).await
}

/// Says things in the room, and checks what all members say until each has come back.
pub async fn chat(stream: impl Stream, mut rng: Rng, checked: &Checked) -> Result<()> {
    let (mut socket, _) = client_async("ws://localhost/chat", stream).await?;
    for _ in 0..=size_up_to(&mut rng, 4) {
        let own = rng.u64(..);
        socket.send(Message::text(text(own))).await?;
        loop {
            let said = next(&mut socket, checked).await?.into_text()?;
            let seed = said.split(' ').next().unwrap_or_default().parse()?;
            ensure!(said == text(seed), "a message in the room is not what was said");
            if seed == own {
                break;
            }
        }
        pause(&mut rng).await;
    }
    close(socket).await
}

/// The seed, and then characters of every width that follow from it.
fn text(seed: u64) -> String {
    let mut rng = Rng::with_seed(seed);
    let characters = (0..size_up_to(&mut rng, 9)).map(|_| ['a', 'é', '€', '🪿'][rng.usize(..4)]);
    format!("{seed} {}", String::from_iter(characters))
}

async fn next(
    source: &mut (impl stream::Stream<Item = Result<Message, Error>> + Unpin),
    checked: &Checked,
) -> Result<Message> {
    loop {
        match source.try_next().await?.context("the socket has ended")? {
            Message::Ping(_) => {}
            Message::Close(close) => bail!("the server has closed: {close:?}"),
            message => {
                checked.answers.update(|count| count + 1);
                checked.bytes.update(|count| count + message.len() as u64);
                return Ok(message);
            }
        }
    }
}

async fn close(mut socket: WebSocketStream<impl Stream>) -> Result<()> {
    socket.close(None).await?;
    while !socket.try_next().await?.context("no close came back")?.is_close() {}
    Ok(())
}
