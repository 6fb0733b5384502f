//! However a connection ends, the peer gets all of its output or sees a reset.

use std::io::{self, ErrorKind};

use anser::sim::{self, Simulation};
use anser::{Conn, Server, join, join3, net, select, task, time};

use crate::support::{
    assert_done_or_reset, check_echo, crowd, echo, message, moment, read_to_end, reliable, server,
};

#[test]
fn close_with_unread_input_delivers_all_output() {
    reliable(300).run(async || {
        let reply = message(17);
        let expected = reply.clone();
        let ignore = move |conn: Conn| {
            conn.write(&reply);
            async {}
        };
        let server = sim::start(server().serve(ignore)).await?;
        let conn = net::connect(server.local_addr()).await?;
        conn.write(message(17));
        assert!(read_to_end(*conn).await? == expected);
        conn.flush().await.map(drop)
    });
}

#[test]
fn abort_or_panic_is_never_taken_for_a_clean_end() {
    async fn give_up(conn: Conn) -> io::Result<()> {
        conn.write(message(16));
        let _ = time::timeout(moment(), conn.recv()).await;
        assert!(sim::random(..2) == 0, "half of the handlers panic");
        conn.abort();
        Ok(())
    }
    reliable(300).allow_panics().run(async || {
        let server = sim::start(server().serve(give_up)).await?;
        let outcome = async {
            let conn = net::connect(server.local_addr()).await?;
            time::sleep(moment()).await?;
            conn.write(message(8));
            read_to_end(*conn).await
        };
        assert_eq!(outcome.await.unwrap_err().kind(), ErrorKind::ConnectionReset);
        Ok(())
    });
}

#[test]
fn abort_during_a_send_that_nobody_awaits_closes_the_socket() {
    async fn send_and_abort(conn: Conn) {
        conn.write("x");
        select(conn.recv(), task::yield_now()).await;
        conn.abort();
    }
    reliable(100).run(async || {
        let server = sim::start(server().serve(send_and_abort)).await?;
        for _ in 0..20 {
            let outcome = async { read_to_end(*net::connect(server.local_addr()).await?).await };
            assert_eq!(outcome.await.unwrap_err().kind(), ErrorKind::ConnectionReset);
        }
        Ok(())
    });
}

#[test]
fn detached_connection_outlives_its_handler() {
    async fn hand_on(conn: Conn) {
        let stream = conn.detach().expect("it has no other owner");
        task::spawn(async move { echo(*stream).await });
    }
    reliable(100).run(async || check_echo(server().serve(hand_on)).await);
}

#[test]
fn close_wakes_every_task_that_waits_on_the_connection() {
    async fn close_under_others(conn: Conn) -> io::Result<()> {
        conn.write(message(17));
        let waiters = join3(task::spawn(echo(conn)), task::spawn(conn.flush()), conn.closed());
        let closing = async {
            time::sleep(moment()).await?;
            if sim::random(..2) == 0 {
                conn.close()
            } else {
                conn.abort()
            }
            io::Result::Ok(())
        };
        join(waiters, closing).await.1
    }
    Simulation::new().seeds(300).run(async || {
        let server = sim::start(server().serve(close_under_others)).await?;
        let client = async |address| {
            let conn = net::connect(address).await?;
            conn.write(message(16));
            read_to_end(*conn).await.map(drop)
        };
        crowd(&server, client).await.into_iter().for_each(assert_done_or_reset);
        Ok(())
    });
}

#[test]
fn connecting_where_nobody_listens_is_refused() {
    Simulation::new().run(async || {
        let refused = net::connect(([127, 0, 0, 1], 9)).await.unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::ConnectionRefused);
        Ok(())
    });
}

#[test]
fn proxy_passes_on_every_byte_and_each_half_close() {
    async fn pump(from: Conn, to: Conn) -> io::Result<()> {
        while from.recv().await? > 0 {
            to.write(from.take_input());
            to.flush().await?;
        }
        to.shutdown();
        Ok(())
    }
    reliable(100).run(async || {
        let backend = sim::start(Server::bind("0.0.0.0:0").serve(echo)).await?.local_addr().port();
        let proxy = move |conn: Conn| async move {
            let upstream = net::connect(([10, 0, 0, 2], backend)).await?;
            let (up, down) = join(pump(conn, *upstream), pump(*upstream, conn)).await;
            up.and(down)
        };
        check_echo(server().serve(proxy)).await
    });
}
