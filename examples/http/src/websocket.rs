//! The WebSocket routes: an echo, and a chat room across all cores.

use std::io;

use anser::sync::{Subscription, TopicError, Topics};
use anser::{Either, coro, select};
use anser_http::websocket::{CloseCode, SharedMessage, WebSocket};
use anser_http::{Request, Response};

/// With a topic's backlog, this bounds what the room holds for a member who is behind.
const CHAT_MESSAGE_SIZE_MAX: usize = 64 << 10;

/// There is one room, so the key is empty.
type Room = Topics<(), SharedMessage>;

pub(crate) fn echo_route(request: &mut Request) -> Response {
    request.websocket().compress().accept(echo)
}

#[coro]
async fn echo(socket: WebSocket) -> io::Result<()> {
    while let Some(message) = socket.recv().await? {
        socket.send(message).await?;
    }
    Ok(())
}

/// Serves the page, and the room to those who ask for a WebSocket.
pub(crate) fn chat_route() -> impl Fn(&mut Request) -> Response {
    let room = Room::new();
    move |request| {
        if !request.header("upgrade").is_some_and(|name| name.eq_ignore_ascii_case("websocket")) {
            return Response::html(include_str!("chat.html"));
        }
        // Before the 101, so that a member misses nothing that is said after it.
        let (room, said) = (room.clone(), room.subscribe(()));
        let handshake = request.websocket().message_max(CHAT_MESSAGE_SIZE_MAX);
        handshake.accept(|socket| chat(socket, room, said))
    }
}

#[coro]
async fn chat(socket: WebSocket, room: Room, said: Subscription<SharedMessage>) -> io::Result<()> {
    loop {
        // The room comes first, so that a member cannot say more than it takes in.
        let message = match select(said.recv(), socket.recv()).await {
            Either::First(Err(TopicError::Lagged(_))) => {
                socket.close(CloseCode::TRY_AGAIN_LATER, "too far behind");
                return Ok(());
            }
            Either::First(message) => message?,
            Either::Second(received) => {
                let Some(message) = received? else { return Ok(()) };
                room.publish(&(), message.share());
                continue;
            }
        };
        socket.send(message).await?;
    }
}
