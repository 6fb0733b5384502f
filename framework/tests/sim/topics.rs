//! Topics across simulated cores.

use std::io;

use anser::sync::{TopicError, Topics};
use anser::{Conn, net, sim, task, time};

use crate::support::{moment, reliable, server};

const LAST: u8 = 60;

#[test]
fn each_message_is_delivered_in_order_or_counted_as_lost() {
    reliable(300).run(async || {
        let topics: Topics<u8, u8> = Topics::with_backlog(sim::random(1..=2 * usize::from(LAST)));
        let shared = topics.clone();
        let server = sim::start(server().serve(move |conn| listen(conn, shared.clone()))).await?;
        let mut listeners = Vec::new();
        for key in (0..sim::random(1..6)).map(|_| sim::random(..2) as u8) {
            let conn = net::connect(server.local_addr()).await?;
            conn.write([key]);
            conn.recv().await?;
            listeners.push(task::spawn(async move {
                while conn.recv().await? > 0 {}
                io::Result::Ok(conn.take_input())
            }));
        }
        for number in 0..=LAST {
            topics.publish(&0, number);
            topics.publish(&1, number);
            if sim::random(..8) == 0 {
                time::sleep(moment()).await?;
            }
        }
        for listener in listeners {
            assert_eq!(listener.await??, b"subscribed, done");
        }
        assert_eq!(topics.count(), 0);
        Ok(())
    });
}

/// Reads at its own pace, and sometimes leaves early.
async fn listen(conn: Conn, topics: Topics<u8, u8>) -> io::Result<()> {
    conn.recv().await?;
    let subscription = topics.subscribe(conn.take_input()[0]);
    conn.write("subscribed");
    let mut expected = 0;
    while expected <= LAST && sim::random(..200) > 0 {
        match subscription.recv().await {
            Err(TopicError::Lagged(lost)) => expected += lost as u8,
            message => assert_eq!(message?, std::mem::replace(&mut expected, message? + 1)),
        }
        if sim::random(..8) == 0 {
            time::sleep(moment()).await?;
        }
    }
    conn.write(", done");
    Ok(())
}
