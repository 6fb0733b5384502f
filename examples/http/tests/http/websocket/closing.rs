use std::io::{self, ErrorKind};
use std::sync::mpsc;
use std::time::Duration;

use anser::{time, until_drain};
use anser_http::websocket::{CloseCode, WebSocket};

use super::frames::{CLOSE, PING, PONG, TEXT, close_code, masked};
use super::{echo, site};
use crate::client::{PATIENCE, Site};

#[test]
fn clients_close_is_answered_after_its_messages_and_told_to_the_handler() {
    let (report, closes) = mpsc::channel();
    let site = site(
        |handshake| handshake,
        move |socket| {
            let report = report.clone();
            async move {
                echo(socket.clone()).await?;
                let error = socket.send("late").await.unwrap_err();
                report
                    .send((socket.client_close().unwrap(), error.kind()))
                    .map_err(io::Error::other)
            }
        },
    );
    let mut client = site.open("/ws", "");
    client.send_bytes(&[masked(TEXT, b"last"), masked(CLOSE, b"\x0f\xa0bye")].concat());
    assert_eq!((&*client.text(), client.closed_with()), ("last", 4000));
    let (close, error) = closes.recv_timeout(PATIENCE).unwrap();
    assert_eq!((close.code, &*close.reason), (CloseCode::new(4000), "bye"));
    assert_eq!(error, ErrorKind::BrokenPipe);
}

#[test]
fn handler_that_closes_still_gets_the_messages_on_their_way() {
    let (report, texts) = mpsc::channel();
    let site = site(
        |handshake| handshake,
        move |socket| {
            let report = report.clone();
            async move {
                socket.close(CloseCode::POLICY_VIOLATION, "enough");
                while let Some(message) = socket.recv().await? {
                    report.send(message.as_text().map(str::to_owned)).unwrap();
                }
                Ok(())
            }
        },
    );
    let mut client = site.open("/ws", "");
    assert_eq!(client.frame(), (CLOSE, b"\x03\xf0enough".to_vec()));
    client.send_bytes(&[masked(TEXT, b"crossed"), masked(CLOSE, b"")].concat());
    assert_eq!(client.rest(), b"");
    assert_eq!(texts.recv_timeout(PATIENCE).unwrap().as_deref(), Some("crossed"));
}

#[test]
fn end_of_the_handler_closes_with_1000_and_its_failure_with_1011() {
    async fn obey(socket: WebSocket) -> io::Result<()> {
        match socket.recv().await?.unwrap().as_text() {
            Some("return") => Ok(()),
            Some("fail") => Err(io::Error::other("asked to fail")),
            _ => panic!("asked to panic"),
        }
    }
    let site = site(|handshake| handshake, obey);
    for (order, code) in [("panic", 1011), ("fail", 1011), ("return", 1000)] {
        let mut client = site.open("/ws", "");
        client.send_frame(TEXT, order.as_bytes());
        assert_eq!(client.closed_with(), code, "{order}");
    }
}

#[test]
fn silent_client_is_pinged_and_dropped_when_it_stops_answering() {
    let site = site(|handshake| handshake.keep_alive(Some(Duration::from_millis(700))), echo);
    let mut client = site.open("/ws", "");
    assert_eq!(client.frame().0, PING);
    client.send_frame(PONG, b"");
    assert_eq!((client.frame().0, client.closed_with()), (PING, 1001));
}

#[test]
fn drain_closes_with_1001_whatever_the_handler_waits_for() {
    let site = Site::of(
        http_server::router()
            .get("/deaf", |request| request.websocket().accept(|_| std::future::pending()))
            .get("/slow", |request| request.websocket().accept(answer_after_the_drain)),
    );
    let [mut idle, mut deaf, mut slow] = ["/ws", "/deaf", "/slow"].map(|path| site.open(path, ""));
    slow.send_bytes(&[masked(PING, b""), masked(TEXT, b"owed")].concat());
    assert_eq!(slow.frame().0, PONG);
    site.0.drain();
    assert_eq!(slow.text(), "owed");
    assert_eq!(close_code(&slow.frame()), 1001);
    assert_eq!((idle.closed_with(), deaf.closed_with()), (1001, 1001));
    drop((idle, deaf, slow));
    site.0.join().unwrap();
}

async fn answer_after_the_drain(socket: WebSocket) -> io::Result<()> {
    while let Some(message) = socket.recv().await? {
        until_drain().await?;
        time::sleep(Duration::from_millis(20)).await?;
        socket.send(message).await?;
    }
    Ok(())
}
