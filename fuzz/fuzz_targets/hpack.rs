//! Any bytes as the field blocks of one connection. The first byte is what stands between them.

#![no_main]

use anser_http::fuzzing::blocks_decode_as_elsewhere;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Some((separator, bytes)) = data.split_first() {
        blocks_decode_as_elsewhere(bytes.split(|byte| byte == separator));
    }
});
