//! How streams and connections end.

use std::sync::mpsc::channel;
use std::time::Duration;

use anser::time;
use anser_http::{Body, Error, Request, Response, Router};
use http_server::router;

use super::peer::*;
use super::{on_socket, simulated};
use crate::client::{PATIENCE, Site};

#[test]
fn handler_hears_of_a_reset_or_a_broken_connection_and_is_then_dropped() {
    struct OnDrop(std::sync::mpsc::Sender<&'static str>);
    impl Drop for OnDrop {
        fn drop(&mut self) {
            _ = self.0.send("dropped");
        }
    }
    let (sender, events) = channel();
    let site = Site::of(Router::new().get_async("/", async move |request: &mut Request| {
        let _witness = OnDrop(sender.clone());
        request.disconnected().await;
        _ = sender.send("told");
        std::future::pending::<()>().await;
    }));
    let ways: [fn(&Peer); 3] =
        [|peer| peer.cancel(1), |peer| peer.conn.abort(), |peer| peer.widen(0, 0)];
    for leave in ways {
        on_socket(&site, async move |mut peer| {
            peer.get("/");
            peer.settle().await?;
            leave(&peer);
            Ok(())
        });
        assert_eq!([(); 2].map(|()| events.recv_timeout(PATIENCE)), [Ok("told"), Ok("dropped")]);
    }
}

#[test]
fn body_that_fails_or_panics_resets_its_own_stream() {
    let broken = |request: &mut Request| {
        let how = request.query_str().to_owned();
        Body::stream(async move |out| {
            out.write("some").await;
            if how.contains("late") {
                time::sleep(Duration::from_millis(1)).await?;
            }
            assert!(!how.contains("panic"), "asked to panic");
            Err(Error::bad_request("asked to fail"))
        })
    };
    on_socket(&Site::of(router().get("/broken", broken)), async |mut peer| {
        for how in ["fail", "panic", "fail-late", "panic-late"] {
            let id = peer.get(&format!("/broken?{how}"));
            assert_eq!(peer.reset(id).await?, INTERNAL_ERROR);
            assert!(!peer.streams[&id].has_ended);
        }
        peer.assert_still_served().await
    });
}

#[test]
fn half_close_leaves_the_answers_to_come_and_cuts_uploads_short() {
    on_socket(&Site::example(), async |mut peer| {
        let (whole, unfinished) = (peer.get("/sleep/50"), peer.post("/"));
        peer.conn.shutdown();
        peer.closed().await?;
        assert_eq!(peer.reply(whole).await?.ok(), "slept");
        assert_eq!(peer.reply(unfinished).await?.status, 400);
        Ok(())
    });
}

#[test]
fn stream_that_crosses_the_first_goaway_is_served_and_a_later_one_refused() {
    simulated(router, async |mut peer, server| {
        let early = peer.get("/sleep/3000");
        peer.settle().await?;
        server.drain();
        let ping = loop {
            let frame = peer.frame().await?;
            if frame.kind == PING {
                break frame;
            }
        };
        assert_eq!(peer.goaways, [(U31_MAX, NO_ERROR)]);
        let crossing = peer.get("/sleep/10");
        peer.send(PING, ACK, 0, &ping.payload);
        let late = peer.get("/");
        assert_eq!(peer.closed().await?[1..], [(crossing, NO_ERROR)]);
        assert_eq!(peer.reset(late).await?, REFUSED_STREAM);
        for id in [early, crossing] {
            assert_eq!(peer.reply(id).await?.ok(), "slept");
        }
        Ok(())
    });
}

#[test]
fn drain_ends_a_silent_connection_soon() {
    simulated(router, async |mut peer, server| {
        peer.assert_still_served().await?;
        let began = time::now();
        server.drain();
        assert_eq!(peer.closed().await?, [(U31_MAX, NO_ERROR), (1, NO_ERROR)]);
        assert!(began.elapsed() < Duration::from_secs(2));
        Ok(())
    });
}

#[test]
fn handler_that_asks_to_close_starts_the_same_farewell() {
    let closing =
        || router().get("/last", |_| Response::text("bye").with_header("connection", "close"));
    simulated(closing, async |mut peer, _| {
        let id = peer.get("/last");
        assert_eq!(peer.closed().await?, [(U31_MAX, NO_ERROR), (id, NO_ERROR)]);
        assert_eq!(peer.reply(id).await?.ok(), "bye");
        Ok(())
    });
}
