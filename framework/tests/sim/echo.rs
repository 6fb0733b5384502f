//! Bytes come back whole and in order, whatever the network and the driver do.

use anser::sim::{self, Simulation};

use crate::support::{assert_done_or_reset, check_echo, converse, crowd, echo, reliable, server};

#[test]
fn echo_returns_every_byte() {
    reliable(1000).run(async || check_echo(server().serve(echo)).await);
}

#[test]
fn reset_is_never_taken_for_a_clean_end() {
    Simulation::new().seeds(500).run(async || {
        let server = sim::start(server().serve(echo)).await?;
        crowd(&server, converse).await.into_iter().for_each(assert_done_or_reset);
        Ok(())
    });
}

#[test]
fn clients_past_the_limit_wait_and_are_served() {
    reliable(200).run(async || check_echo(server().serve(echo).max_connections(1)).await);
}
