//! The metrics of responses, by protocol and status.

use std::cell::RefCell;

use anser::monitor::{Counter, Histogram};
use anser::time::Instant;
use http::StatusCode;
use rustc_hash::FxHashMap;

/// One core's record of the responses of one protocol. All of its routers share the figures.
pub(super) struct Answers {
    protocol: &'static str,
    ok: Counter,
    others: RefCell<FxHashMap<StatusCode, Counter>>,
    latency: Histogram,
}

impl Answers {
    pub(super) fn new(protocol: &'static str) -> Self {
        let help = "The time from reading a request's head to sending the response's.";
        Self {
            protocol,
            ok: counter(protocol, StatusCode::OK),
            others: RefCell::default(),
            latency: Histogram::new("anser_http_response_seconds", help, &[("protocol", protocol)]),
        }
    }

    /// Notes the response to a request whose head was read in the turn that began at `asked`.
    #[inline(always)]
    pub(super) fn note(&self, status: StatusCode, asked: Instant) {
        match status {
            StatusCode::OK => self.ok.add(1),
            _ => self.count_other(status),
        }
        self.latency.record_since(asked);
    }

    #[inline(never)]
    fn count_other(&self, status: StatusCode) {
        let mut others = self.others.borrow_mut();
        others.entry(status).or_insert_with(|| counter(self.protocol, status)).add(1);
    }
}

fn counter(protocol: &str, status: StatusCode) -> Counter {
    let labels = [("protocol", protocol), ("status", status.as_str())];
    Counter::new("anser_http_requests_total", "Requests that were answered.", &labels)
}
