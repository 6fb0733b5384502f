//! Any bytes as HTTP/2 frames. The first three choose how they are cut.

#![no_main]

use anser_http::fuzzing::http2_reads_the_same_however_cut;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Some((sizes, bytes)) = data.split_at_checked(3) {
        http2_reads_the_same_however_cut(bytes, sizes);
    }
});
