//! WebSocket, through real sockets.

mod chat;
mod closing;
mod frames;
mod handshakes;
mod messages;

use std::io::{self, BufRead};

use anser_http::Router;
use anser_http::websocket::{Handshake, WebSocket};

use self::frames::{Frame, TEXT, close_code, handshake, masked, parse};
use crate::client::{Client, Site};

const OFFER: &str = "Sec-WebSocket-Extensions: permessage-deflate; client_max_window_bits\r\n";

async fn echo(socket: WebSocket) -> io::Result<()> {
    while let Some(message) = socket.recv().await? {
        socket.send(message).await?;
    }
    Ok(())
}

/// A server with `serve` at `/ws`.
fn site<F: Future<Output = io::Result<()>> + 'static>(
    configure: fn(Handshake<'_>) -> Handshake<'_>,
    serve: impl Fn(WebSocket) -> F + Clone + Send + Sync + 'static,
) -> Site {
    Site::of(
        Router::new()
            .get("/ws", move |request| configure(request.websocket()).accept(serve.clone())),
    )
}

impl Site {
    #[track_caller]
    fn open(&self, path: &str, fields: &str) -> Client {
        let mut client = self.send(&handshake(path, fields));
        assert_eq!(client.head().status, 101);
        client
    }
}

impl Client {
    fn send_frame(&mut self, first: u8, payload: &[u8]) {
        self.send_bytes(&masked(first, payload));
    }

    fn frame(&mut self) -> Frame {
        let mut input = Vec::new();
        loop {
            let before = input.len();
            input.extend_from_slice(self.0.fill_buf().unwrap());
            assert!(input.len() > before, "the connection ended");
            let parsed = parse(&input);
            self.0.consume(parsed.as_ref().map_or(input.len(), |parsed| parsed.1) - before);
            if let Some((frame, _)) = parsed {
                return frame;
            }
        }
    }

    #[track_caller]
    fn text(&mut self) -> String {
        let (first, payload) = self.frame();
        assert_eq!(first, TEXT, "{payload:?}");
        String::from_utf8(payload).unwrap()
    }

    /// Reads a close frame and the end of the connection, and returns the code.
    #[track_caller]
    fn closed_with(&mut self) -> u16 {
        let code = close_code(&self.frame());
        assert_eq!(self.rest(), b"");
        code
    }
}
