//! Each fault gets its code, and harms no more than it must.

use super::on_socket;
use super::peer::*;
use crate::client::Site;

#[test]
fn faults_of_the_connection_get_goaway_with_their_code() {
    // Stream 1 is open when these are sent.
    let cases: [(u8, u8, u32, &[u8], u32); 25] = [
        (DATA, 0, 0, b"a", PROTOCOL_ERROR),
        (DATA, 0, 3, b"a", PROTOCOL_ERROR),
        (DATA, 8, 1, b"\x02a", PROTOCOL_ERROR),
        (DATA, 0, 1, &[0; 16_385], FRAME_SIZE_ERROR),
        (HEADERS, 5, 0, b"\x82", PROTOCOL_ERROR),
        (HEADERS, 5, 2, b"\x82", PROTOCOL_ERROR),
        (HEADERS, 13, 3, b"\x02\x82", PROTOCOL_ERROR),
        (HEADERS, 0x25, 3, b"\0\0", FRAME_SIZE_ERROR),
        (HEADERS, 5, 3, b"\x80", COMPRESSION_ERROR),
        (2, 0, 1, b"\0\0\0\0", FRAME_SIZE_ERROR),
        (2, 0, 1, b"\0\0\0\x01\0", PROTOCOL_ERROR),
        (RST_STREAM, 0, 3, b"\0\0\0\0", PROTOCOL_ERROR),
        (RST_STREAM, 0, 1, b"\0", FRAME_SIZE_ERROR),
        (SETTINGS, 0, 1, b"", PROTOCOL_ERROR),
        (SETTINGS, 0, 0, b"\0", FRAME_SIZE_ERROR),
        (SETTINGS, ACK, 0, b"\0\x02\0\0\0\0", FRAME_SIZE_ERROR),
        (SETTINGS, 0, 0, b"\0\x02\0\0\0\x02", PROTOCOL_ERROR),
        (SETTINGS, 0, 0, b"\0\x04\x80\0\0\0", FLOW_CONTROL_ERROR),
        (SETTINGS, 0, 0, b"\0\x05\0\0\0\x01", PROTOCOL_ERROR),
        (5, 4, 1, b"\0\0\0\x02", PROTOCOL_ERROR),
        (PING, 0, 0, b"short", FRAME_SIZE_ERROR),
        (GOAWAY, 0, 0, b"", FRAME_SIZE_ERROR),
        (WINDOW_UPDATE, 0, 0, b"\0\0\0\0", PROTOCOL_ERROR),
        (WINDOW_UPDATE, 0, 0, b"\x7f\xff\xff\xff", FLOW_CONTROL_ERROR),
        (CONTINUATION, 4, 1, b"", PROTOCOL_ERROR),
    ];
    let site = Site::example();
    for (case, (kind, flags, id, payload, code)) in cases.into_iter().enumerate() {
        on_socket(&site, async move |mut peer| {
            peer.post("/");
            peer.send(kind, flags, id, payload);
            let codes: Vec<_> = peer.closed().await?.iter().map(|goaway| goaway.1).collect();
            assert_eq!(codes, [code], "case {case}");
            Ok(())
        });
    }
}

#[test]
fn head_on_a_finished_or_a_skipped_stream_ends_the_connection() {
    let site = Site::example();
    for (id, code) in [(5, STREAM_CLOSED), (3, PROTOCOL_ERROR)] {
        on_socket(&site, async move |mut peer| {
            for id in [5, id] {
                peer.send(HEADERS, END_HEADERS | END_STREAM, id, b"\x82\x86\x84");
            }
            assert_eq!(peer.closed().await?, [(5, code)]);
            Ok(())
        });
    }
}

#[test]
fn malformed_heads_reset_their_own_streams() {
    on_socket(&Site::example(), async |mut peer| {
        let fields = [
            ("Upper", "a"),
            ("a b", "a"),
            ("", "a"),
            ("a", "b\r\nc: d"),
            ("a", " b"),
            ("connection", "close"),
            ("transfer-encoding", "chunked"),
            ("te", "gzip"),
            ("host", "other"),
            ("content-length", "1"),
            ("content-length", "+0"),
            (":path", "/"),
            (":method", "POST"),
            (":status", "200"),
        ];
        let mut ids = fields.map(|field| peer.open("GET", "/", &[field], END_STREAM)).to_vec();
        ids.extend(["", "a", "/a b", "*"].map(|path| peer.get(path)));
        ids.extend(["", "G T", "CONNECT"].map(|method| peer.open(method, "/", &[], END_STREAM)));
        let [method, scheme, path] = [(":method", "GET"), (":scheme", "http"), (":path", "/")];
        let heads: [Fields; 4] = [
            &[method, scheme],
            &[method, path],
            &[scheme, path],
            &[method, ("a", "b"), scheme, path],
        ];
        ids.extend(heads.map(|fields| peer.open_with(fields, END_STREAM)));
        for id in ids {
            assert_eq!(peer.reset(id).await?, PROTOCOL_ERROR, "stream {id}");
        }
        peer.assert_still_served().await
    });
}

#[test]
fn faults_on_an_open_stream_reset_it_with_their_code() {
    type Fault = fn(&mut Peer, u32);
    let cases: [(Fault, u32); 7] = [
        (|peer, id| peer.send_data(id, b"abc", 0), PROTOCOL_ERROR),
        (|peer, id| peer.send_data(id, b"a", END_STREAM), PROTOCOL_ERROR),
        (|peer, id| peer.send_fields(id, &[("a", "b")], END_STREAM), PROTOCOL_ERROR),
        (|peer, id| peer.send_fields(id, &[("a", "b")], 0), PROTOCOL_ERROR),
        (|peer, id| peer.widen(id, 0), PROTOCOL_ERROR),
        (|peer, id| peer.widen(id, U31_MAX), FLOW_CONTROL_ERROR),
        (|peer, id| (0..2).for_each(|_| peer.send_data(id, b"ab", END_STREAM)), STREAM_CLOSED),
    ];
    on_socket(&Site::example(), async move |mut peer| {
        for (fault, code) in cases {
            let id = peer.open("GET", "/sleep/60000", &[("content-length", "2")], 0);
            fault(&mut peer, id);
            // What was on its way is ignored, though its fields still enter the table.
            peer.send_fields(id, &[("x-late", "a")], END_STREAM);
            assert_eq!(peer.reset(id).await?, code, "stream {id}");
        }
        peer.assert_still_served().await
    });
}

#[test]
fn padding_priorities_and_unknown_frames_are_passed_over() {
    on_socket(&Site::example(), async |mut peer| {
        peer.send(2, 0, 3, b"\0\0\0\0\x10");
        peer.send(HEADERS, 0x2c, 1, b"\x02\0\0\0\x03\x10\x83\x86\x04\x05/echo\0\0");
        peer.send(0xee, 0xff, 1, b"unknown");
        peer.send(DATA, 8, 1, b"\x03h\0\0\0");
        peer.send(DATA, 9, 1, b"\x01i\0");
        assert_eq!(peer.reply(1).await?.ok(), "hi");
        Ok(())
    });
}

#[test]
fn sound_connect_and_unknown_expectation_get_a_status() {
    on_socket(&Site::example(), async |mut peer| {
        let connect = peer.open_with(&[(":method", "CONNECT"), (":authority", "a:1")], 0);
        let expect = peer.open("GET", "/", &[("expect", "more")], END_STREAM);
        assert_eq!(peer.reply(connect).await?.status, 501);
        assert_eq!(peer.reply(expect).await?.status, 417);
        Ok(())
    });
}
