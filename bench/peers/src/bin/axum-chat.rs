//! A chat room on axum, with a tokio broadcast channel.

use std::io;

use axum::Router;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::routing::get;
use tokio::sync::broadcast::{self, Receiver, Sender};

fn main() -> io::Result<()> {
    let (room, _) = broadcast::channel(1024);
    let join = async move |upgrade: WebSocketUpgrade| {
        let said = room.subscribe();
        // The default of 128 KiB is filled with zeros before each read.
        upgrade.read_buffer_size(256).on_upgrade(move |socket| chat(socket, room, said))
    };
    let listener = peers::listener()?;
    listener.set_nonblocking(true)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let router = Router::new().route("/chat", get(join));
        axum::serve(tokio::net::TcpListener::from_std(listener)?, router).await
    })
}

async fn chat(mut socket: WebSocket, room: Sender<Message>, mut said: Receiver<Message>) {
    loop {
        tokio::select! {
            biased;
            message = said.recv() => {
                let Ok(message) = message else { return };
                if socket.send(message).await.is_err() {
                    return;
                }
            }
            received = socket.recv() => match received {
                Some(Ok(message @ (Message::Text(_) | Message::Binary(_)))) => _ = room.send(message),
                Some(Ok(_)) => {}
                _ => return,
            },
        }
    }
}
