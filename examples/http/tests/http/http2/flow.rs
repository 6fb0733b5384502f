//! Windows in both directions, and turns among streams.

use std::time::Duration;

use anser::net::SocketOption;
use anser::time;
use anser_http::{Request, Result, Router};

use super::peer::*;
use super::{on_socket, pattern, simulated};
use crate::client::Site;

#[test]
fn body_in_the_same_write_as_the_preface_is_served() {
    on_socket(&Site::example(), async |mut peer| {
        let id = peer.post("/");
        peer.upload(id, &pattern(65_535)).await?;
        assert_eq!(peer.reply(id).await?.ok(), "Hello, World!");
        Ok(())
    });
}

#[test]
fn early_answer_resets_without_error_and_late_data_is_refunded() {
    on_socket(&Site::example(), async |mut peer| {
        // More in all than the connection's window of 16 MiB.
        for _ in 0..3 {
            for id in [(); 100].map(|()| peer.post("/status/401")) {
                assert_eq!(peer.reply(id).await?.status, 401);
                assert_eq!(peer.reset(id).await?, NO_ERROR);
                peer.upload(id, &[0; 60_000]).await?;
            }
        }
        peer.assert_still_served().await
    });
}

#[test]
fn update_of_the_connections_window_alone_finishes_every_stream() {
    on_socket(&Site::example(), async |mut peer| {
        let ids = [(); 8].map(|()| peer.get("/bytes/17000"));
        let received =
            |peer: &Peer| ids.map(|id| peer.streams[&id].reply.body.len()).iter().sum::<usize>();
        for (increment, total) in [(1, 65_536), (99, 65_635), (100_000, 136_000)] {
            peer.widen(0, increment);
            peer.settle().await?;
            assert_eq!(total, received(&peer));
        }
        for id in ids {
            assert!(peer.reply(id).await?.body == pattern(17_000));
        }
        Ok(())
    });
}

#[test]
fn streams_take_turns_even_when_the_window_opens_a_frame_at_a_time() {
    on_socket(&Site::example(), async |mut peer| {
        peer.set(INITIAL_WINDOW_SIZE, 1 << 30);
        let ids = [(); 3].map(|()| peer.get("/bytes/100000000"));
        for _ in 0..30 {
            peer.widen(0, 16_384);
            peer.settle().await?;
        }
        let sizes = ids.map(|id| peer.streams[&id].reply.body.len());
        assert!(sizes.iter().all(|&size| size >= 10 * 16_384), "{sizes:?}");
        Ok(())
    });
}

#[test]
fn short_answer_overtakes_a_download_without_end() {
    on_socket(&Site::example(), async |mut peer| {
        peer.open_all_windows();
        let long = peer.get("/bytes/1000000000");
        peer.until(long, |heard| heard.reply.body.len() > 1 << 20).await?;
        peer.assert_still_served().await?;
        assert!(peer.streams[&long].reply.body.len() < 500 << 20);
        Ok(())
    });
}

#[test]
fn smaller_initial_window_puts_an_open_stream_in_debt() {
    on_socket(&Site::example(), async |mut peer| {
        peer.set(INITIAL_WINDOW_SIZE, 5);
        let id = peer.get("/");
        peer.settle().await?;
        peer.set(INITIAL_WINDOW_SIZE, 0);
        peer.widen(id, 6);
        peer.settle().await?;
        assert_eq!(peer.streams[&id].reply.text(), "Hello,");
        Ok(())
    });
}

fn with_slow_reader() -> Router {
    let count = async |request: &mut Request| -> Result<String> {
        time::sleep(Duration::from_secs(100)).await?;
        Ok(request.bytes().await?.len().to_string())
    };
    http_server::router().post_async("/slow", count)
}

#[test]
fn slow_reader_holds_up_its_own_stream_alone() {
    simulated(with_slow_reader, async |mut peer, _| {
        let (slow, began) = (peer.post("/slow"), time::now());
        peer.settle().await?;
        while let room @ 1.. = peer.room(slow) {
            peer.send_data(slow, &pattern(room), 0);
        }
        let other = peer.post("/");
        peer.upload(other, &pattern(200_000)).await?;
        assert_eq!(peer.reply(other).await?.status, 200);
        assert!(peer.room(slow) == 0 && began.elapsed().as_secs() < 100);

        peer.upload(slow, &pattern(100_000)).await?;
        assert_eq!(peer.reply(slow).await?.ok(), "165535");
        Ok(())
    });
}

#[test]
fn data_beyond_a_streams_window_resets_it() {
    simulated(with_slow_reader, async |mut peer, _| {
        let id = peer.post("/slow");
        (0..4).for_each(|_| peer.send_data(id, &[0; 16_384], 0));
        assert_eq!(peer.reset(id).await?, FLOW_CONTROL_ERROR);
        peer.assert_still_served().await
    });
}

#[test]
fn uploads_that_lie_unread_get_few_wide_windows_between_them() {
    on_socket(&Site::example(), async |mut peer| {
        // The echo can never leave, so each handler reads one piece and then no more.
        peer.set(INITIAL_WINDOW_SIZE, 0);
        let mut wide_count = 0;
        for _ in 0..10 {
            let id = peer.open("POST", "/echo", &[("content-length", "200000")], 0);
            peer.settle().await?;
            if peer.streams[&id].credit > 200_000 {
                wide_count += 1;
                peer.upload(id, &pattern(200_000)).await?;
            }
        }
        assert_eq!(wide_count, 4);
        Ok(())
    });
}

#[test]
fn late_answer_does_not_wait_behind_megabytes_in_the_kernel() {
    on_socket(&Site::example(), async |mut peer| {
        peer.conn.set_option(SocketOption::RecvBuffer(128 << 10))?;
        peer.open_all_windows();
        let long = peer.get("/bytes/100000000");
        time::sleep(Duration::from_millis(200)).await?;
        let short = peer.get("/");
        time::sleep(Duration::from_millis(200)).await?;
        peer.reply(short).await?;
        let ahead = peer.streams[&long].reply.body.len();
        assert!(ahead < 2 << 20, "{ahead} bytes came first");
        Ok(())
    });
}
