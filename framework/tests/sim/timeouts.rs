//! Timeouts come on time, and never for a healthy peer.

use std::io::{self, ErrorKind};
use std::time::Duration;

use anser::{Conn, net, sim, time};

use crate::support::{echo, read_to_end, reliable, round_trip, server};

const HOUR: Duration = Duration::from_hours(1);
const MINUTE: Duration = Duration::from_mins(1);

#[test]
fn hour_of_idle_timeouts_closes_each_connection_on_time() {
    reliable(1).run(async || {
        let server = sim::start(server().serve(echo).idle_timeout(Some(MINUTE))).await?;
        let began = time::now();
        while began.elapsed() < HOUR {
            let conn = net::connect(server.local_addr()).await?;
            let connected = time::now();
            round_trip(*conn, b"hello").await?;
            assert_eq!(conn.recv().await?, 0);
            assert!((60..62).contains(&connected.elapsed().as_secs()), "{:?}", connected.elapsed());
        }
        Ok(())
    });
}

#[test]
fn client_that_is_just_in_time_is_never_idle() {
    reliable(100).run(async || {
        let server = sim::start(server().serve(echo).idle_timeout(Some(MINUTE))).await?;
        let conn = net::connect(server.local_addr()).await?;
        for _ in 0..10 {
            time::sleep(MINUTE - Duration::from_secs(2)).await?;
            round_trip(*conn, b"hello").await?;
        }
        Ok(())
    });
}

/// More than the kernel's buffers at both ends and a receive in flight can hold.
const FLOOD_SIZE: usize = 640 << 10;

async fn flood(conn: Conn) -> io::Result<()> {
    conn.write(vec![7; FLOOD_SIZE]);
    if sim::random(..2) == 0 {
        conn.flush().await?;
    }
    Ok(())
}

#[test]
fn peer_that_stops_reading_is_reset() {
    reliable(50).run(async || {
        let server = sim::start(server().serve(flood)).await?;
        let conn = net::connect(server.local_addr()).await?;
        time::sleep(MINUTE).await?;
        assert_eq!(read_to_end(*conn).await.unwrap_err().kind(), ErrorKind::ConnectionReset);
        Ok(())
    });
}

#[test]
fn peer_that_reads_slowly_gets_everything() {
    reliable(20).run(async || {
        let server = sim::start(server().serve(flood)).await?;
        let conn = net::connect(server.local_addr()).await?;
        let mut size = 0;
        while conn.recv().await? > 0 {
            size += conn.take_input().len();
            time::sleep(Duration::from_secs(2)).await?;
        }
        assert_eq!(size, FLOOD_SIZE);
        Ok(())
    });
}
