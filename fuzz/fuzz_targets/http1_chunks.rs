//! Any bytes as a chunked body. The first three choose how it is cut.

#![no_main]

use anser_http::fuzzing::requests_read_the_same_however_cut;

const HEAD: &[u8] = b"POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n";

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Some((sizes, body)) = data.split_at_checked(3) {
        requests_read_the_same_however_cut(&[HEAD, body].concat(), sizes);
    }
});
