use anser::sync::Topics;
use anser_http::websocket::SharedMessage;
use anser_http::{Response, Router, ServerEvent};

use super::frames::{BINARY, CLOSE, TEXT, close_code, masked};
use crate::client::{Site, get};

#[test]
fn every_member_on_every_core_hears_a_burst_in_order() {
    let site = Site::with(http_server::router(), |server| server.workers(3));
    assert!(site.get("/chat").ok().contains("<title>Anser chat</title>"));
    let mut members: Vec<_> = (0..12).map(|_| site.open("/chat", "")).collect();
    let texts: Vec<_> = (0..500).map(|number| number.to_string()).collect();
    members[0].send_bytes(
        &texts.iter().flat_map(|text| masked(TEXT, text.as_bytes())).collect::<Vec<_>>(),
    );
    for member in &mut members {
        assert_eq!(texts.iter().map(|_| member.text()).collect::<Vec<_>>(), texts);
    }
}

#[test]
fn member_that_does_not_read_slows_no_one_and_is_closed_with_1013() {
    let site = Site::example();
    let (mut talker, mut sleeper) = (site.open("/chat", ""), site.open("/chat", ""));
    // The first ones fill the kernel's buffers, and the others the topic's backlog.
    for (count, size) in [(200, 60_000), (1100, 1)] {
        let frame = masked(BINARY, &vec![7; size]);
        for _ in 0..count {
            talker.send_bytes(&frame);
            assert_eq!(talker.frame().1.len(), size);
        }
    }
    let close = std::iter::repeat_with(|| sleeper.frame()).find(|frame| frame.0 == CLOSE);
    assert_eq!(close_code(&close.unwrap()), 1013);
}

#[test]
fn one_topic_serves_websocket_events_and_a_raw_connection() {
    let topics: Topics<u8, SharedMessage> = Topics::new();
    let (first, second, third) = (topics.clone(), topics.clone(), topics.clone());
    let router = Router::new()
        .get("/ws", move |request| {
            let news = first.subscribe(7);
            request.websocket().accept(async move |socket| socket.send(news.recv().await?).await)
        })
        .get("/events", move |_| {
            let news = second.subscribe(7);
            Response::events(async move |events| {
                events.send(ServerEvent::new(news.recv().await?.as_text().unwrap())).await;
                Ok(())
            })
        })
        .get("/raw", move |request| {
            let news = third.subscribe(7);
            request.upgrade("websocket", async move |conn| {
                conn.write(news.recv().await?.to_bytes());
                Ok(())
            })
        });
    let site = Site::of(router);
    let (mut socket, mut raw) = (site.open("/ws", ""), site.open("/raw", ""));
    let mut events = site.send(&get("/events"));
    events.head();
    assert!(topics.publish(&7, SharedMessage::text("news")));
    assert_eq!((socket.text(), raw.rest()), ("news".to_owned(), b"news".to_vec()));
    assert_eq!(events.chunk().unwrap(), b"data: news\n\n");
}
