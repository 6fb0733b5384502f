//! However a connection ends, the peer gets all of its output or sees a reset.

use anser::{Conn, net, sim};

use crate::support::{message, read_to_end, reliable, server};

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
