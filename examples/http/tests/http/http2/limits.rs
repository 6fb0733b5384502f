//! Past each limit the client gets a prompt and proper error. Below it, it is served.

use std::time::Duration;

use anser::time;
use anser_http::{Request, Response};
use http_server::router;

use super::peer::*;
use super::{on_socket, simulated};
use crate::client::Site;

#[test]
fn stream_past_the_limit_is_refused_until_another_ends() {
    on_socket(&Site::example(), async |mut peer| {
        let ids = [(); 129].map(|()| peer.post("/"));
        assert_eq!(peer.reset(ids[128]).await?, REFUSED_STREAM);
        peer.send_data(ids[127], b"", END_STREAM);
        assert_eq!(peer.reply(ids[127]).await?.status, 200);
        peer.assert_still_served().await
    });
}

#[test]
fn fields_past_their_limits_get_431_and_the_connection_lives() {
    on_socket(&Site::example(), async |mut peer| {
        // The four pseudo-fields and this one's name count for 199 bytes.
        let (fits, exceeds) = ("v".repeat(32_768 - 199), "v".repeat(32_768 - 198));
        let cases: [(Fields, u16); 4] = [
            (&[("x", &fits)], 200),
            (&[("x", &exceeds)], 431),
            (&[("x", "v"); 127], 200),
            (&[("x", "v"); 128], 431),
        ];
        for (fields, status) in cases {
            let id = peer.open("GET", "/", fields, END_STREAM);
            assert_eq!(peer.reply(id).await?.status, status);
        }
        let id = peer.post("/");
        peer.send_fields(id, &[("x", "v"); 129], END_STREAM);
        assert_eq!(peer.reply(id).await?.status, 431);
        peer.assert_still_served().await
    });
}

#[test]
fn floods_end_the_connection() {
    let floods: [fn(&mut Peer); 7] = [
        |peer| {
            peer.send(HEADERS, 0, 1, b"\x82");
            (0..9).for_each(|_| peer.send(CONTINUATION, 0, 1, &[0x86; 16_384]));
        },
        |peer| {
            peer.send(HEADERS, 0, 1, b"\x82");
            (0..15_000).for_each(|_| peer.send(CONTINUATION, 0, 1, b""));
        },
        |peer| {
            // One entry of 4,000 bytes, and then a thousand references to it.
            let block = [&b"\x40\x01x\x7f\xa1\x1e"[..], &[b'v'; 4000], &[0xbe; 1000]].concat();
            peer.send(HEADERS, END_HEADERS, 1, &block);
        },
        |peer| (0..20_000).for_each(|_| peer.send(PING, 0, 0, &[0; 8])),
        |peer| (0..20_000).for_each(|_| peer.send(SETTINGS, 0, 0, b"")),
        |peer| {
            for _ in 0..5000 {
                let id = peer.get("/sleep/60000");
                peer.cancel(id);
            }
        },
        |peer| {
            for _ in 0..5000 {
                let id = peer.get("/sleep/60000");
                peer.widen(id, 0);
            }
        },
    ];
    let site = Site::example();
    for (case, flood) in floods.into_iter().enumerate() {
        on_socket(&site, async move |mut peer| {
            flood(&mut peer);
            let codes: Vec<_> = peer.closed().await?.iter().map(|goaway| goaway.1).collect();
            assert_eq!(codes, [ENHANCE_YOUR_CALM], "case {case}");
            Ok(())
        });
    }
}

#[test]
fn cancelling_one_request_in_ten_never_runs_out() {
    on_socket(&Site::example(), async |mut peer| {
        peer.open_all_windows();
        for _ in 0..2000 {
            let cancelled = peer.get("/sleep/60000");
            let ids = [(); 9].map(|()| peer.get("/"));
            peer.cancel(cancelled);
            peer.reply(ids[8]).await?;
        }
        peer.assert_still_served().await
    });
}

#[test]
fn reset_budget_refills_with_time() {
    simulated(router, async |mut peer, _| {
        for _ in 0..2 {
            for _ in 0..1000 {
                let id = peer.post("/");
                peer.cancel(id);
            }
            peer.assert_still_served().await?;
            time::sleep(Duration::from_secs(10)).await?;
        }
        Ok(())
    });
}

#[test]
fn unfinished_block_gets_ten_seconds_however_it_drips() {
    simulated(router, async |mut peer, _| {
        let began = time::now();
        peer.send(HEADERS, 0, 1, b"\x82");
        while time::timeout(Duration::from_secs(3), peer.closed()).await.is_err() {
            peer.send(CONTINUATION, 0, 1, b"\x86");
        }
        assert_eq!(
            (&peer.goaways[..], began.elapsed().as_secs()),
            (&[(0, ENHANCE_YOUR_CALM)][..], 10)
        );
        Ok(())
    });
}

#[test]
fn stalled_body_gets_408_and_a_closed_window_a_reset_after_thirty_seconds() {
    simulated(router, async |mut peer, _| {
        let (upload, began) = (peer.post("/"), time::now());
        let download = peer.get("/bytes/100000");
        time::sleep(Duration::from_secs(20)).await?;
        peer.send_data(upload, b"a", 0);
        assert_eq!((peer.reset(download).await?, began.elapsed().as_secs()), (CANCEL, 30));
        peer.widen(0, 1000);
        assert_eq!((peer.reply(upload).await?.status, began.elapsed().as_secs()), (408, 50));
        assert_eq!(peer.reset(upload).await?, NO_ERROR);
        peer.assert_still_served().await
    });
}

#[test]
fn slow_handler_and_quiet_grpc_stream_outlast_every_timeout() {
    fn call(request: &mut Request) -> Response {
        Response::new(request.take_body()).with_header("content-type", "application/grpc")
    }
    simulated(
        || router().post("/call", call),
        async |mut peer, _| {
            let (slow, call) = (peer.get("/sleep/200000"), peer.post("/call"));
            assert_eq!(peer.reply(slow).await?.ok(), "slept");
            peer.send_data(call, b"late", END_STREAM);
            assert_eq!(peer.reply(call).await?.ok(), "late");
            Ok(())
        },
    );
}

#[test]
fn idle_connection_is_told_before_it_is_closed() {
    simulated(router, async |mut peer, _| {
        peer.assert_still_served().await?;
        let began = time::now();
        assert_eq!(peer.closed().await?, [(U31_MAX, NO_ERROR), (1, NO_ERROR)]);
        assert!((75..77).contains(&began.elapsed().as_secs()));
        Ok(())
    });
}
