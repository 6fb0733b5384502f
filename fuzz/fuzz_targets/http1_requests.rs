//! Any bytes as a stream of HTTP/1.1 requests. The first three choose how it is cut.

#![no_main]

use anser_http::fuzzing::{quick_scan_agrees_with_httparse, requests_read_the_same_however_cut};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Some((sizes, bytes)) = data.split_at_checked(3) {
        quick_scan_agrees_with_httparse(bytes);
        requests_read_the_same_however_cut(bytes, sizes);
    }
});
