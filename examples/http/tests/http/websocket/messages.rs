use std::io::{ErrorKind, Write};
use std::time::Duration;

use anser::{Bytes, Either, select, sync, task};
use anser_http::websocket::SharedMessage;
use flate2::{Compress, Compression, FlushCompress};

use super::frames::{BINARY, PING, PONG, TEXT, masked};
use super::{OFFER, echo, site};
use crate::client::Site;

const COMPRESSED: u8 = 0x40;

fn deflate(message: &[u8]) -> Vec<u8> {
    let mut output = Vec::with_capacity(message.len() + 1024);
    let mut compressor = Compress::new(Compression::fast(), false);
    compressor.compress_vec(message, &mut output, FlushCompress::Sync).unwrap();
    output.truncate(output.len() - 4);
    output
}

fn inflate(payload: &[u8]) -> Vec<u8> {
    let mut decoder = flate2::write::DeflateDecoder::new(Vec::new());
    decoder.write_all(&[payload, &[0, 0, 0xff, 0xff], &[1, 0, 0, 0xff, 0xff]].concat()).unwrap();
    decoder.finish().unwrap()
}

#[test]
fn messages_around_each_size_of_head_come_back_unchanged() {
    let site = Site::example();
    let mut client = site.open("/ws", "");
    for size in [0, 1, 125, 126, 4096, 65_535, 65_536, 2 << 20] {
        let message: Vec<u8> = (0..size).map(|index| (index % 251) as u8).collect();
        client.send_frame(BINARY, &message);
        assert!(client.frame() == (BINARY, message), "{size} bytes");
    }
}

#[test]
fn ping_inside_a_character_of_a_fragmented_text_is_answered_first() {
    let site = Site::example();
    let mut client = site.open("/ws", "");
    let frames = [masked(0x01, b"caf\xc3"), masked(PING, b"?"), masked(0x80, b"\xa9")];
    client.send_bytes(&frames.concat());
    assert_eq!((client.frame(), &*client.text()), ((PONG, b"?".to_vec()), "café"));
}

#[test]
fn message_over_the_limit_gets_1009_from_its_head_or_as_it_inflates() {
    let site = site(|handshake| handshake.message_max(1000).compress(), echo);
    let mut client = site.open("/ws", OFFER);
    client.send_frame(TEXT | COMPRESSED, &deflate(&[b'a'; 1000]));
    let (first, payload) = client.frame();
    assert_eq!((first, inflate(&payload)), (TEXT | COMPRESSED, vec![b'a'; 1000]));
    client.send_frame(TEXT | COMPRESSED, &deflate(&[b'a'; 1001]));
    assert_eq!(client.closed_with(), 1009);

    let site = Site::example();
    let mut client = site.open("/ws", "");
    client
        .send_bytes(&[&[BINARY, 0xff][..], &((16_u64 << 20) + 1).to_be_bytes(), &[0; 4]].concat());
    assert_eq!(client.closed_with(), 1009);
}

#[test]
fn compressed_frame_that_was_not_agreed_on_gets_1002() {
    let site = Site::example();
    let mut client = site.open("/ws", "");
    client.send_frame(TEXT | COMPRESSED, &deflate(b"hello"));
    assert_eq!(client.closed_with(), 1002);
}

#[test]
fn each_kind_of_outgoing_message_arrives_plain_or_compressed_as_agreed() {
    let long = "long ".repeat(400);
    let (shared, text) = (SharedMessage::text(&long), long.clone());
    let site = site(
        |handshake| handshake.compress(),
        move |socket| {
            let (shared, text) = (shared.clone(), text.clone());
            async move {
                socket.send(&shared).await?;
                socket.send(text).await?;
                socket.send(shared.to_bytes()).await?;
                socket.send(Bytes::from("short")).await
            }
        },
    );
    let narrow = "Sec-WebSocket-Extensions: permessage-deflate; server_max_window_bits=9\r\n";
    for offer in [OFFER, "", narrow, OFFER] {
        let mut client = site.open("/ws", offer);
        for (kind, sent) in [(TEXT, &*long), (TEXT, &long), (BINARY, &long), (BINARY, "short")] {
            let (first, payload) = client.frame();
            let expected = if offer.is_empty() { kind } else { kind | COMPRESSED };
            let message = if offer.is_empty() { payload } else { inflate(&payload) };
            assert!(first == expected && message == sent.as_bytes(), "{offer}");
        }
    }
}

#[test]
fn waiting_on_a_channel_too_loses_no_part_of_a_message() {
    let site = site(
        |handshake| handshake,
        async |socket| {
            let (sender, ticks) = sync::channel(1);
            task::spawn(async move {
                while sender.send("tick").await.is_ok() {
                    anser::time::sleep(Duration::from_millis(1)).await.unwrap();
                }
            });
            loop {
                match select(socket.recv(), ticks.recv()).await {
                    Either::First(message) => return socket.send(message?.unwrap()).await,
                    Either::Second(tick) => socket.send(tick?.unwrap()).await?,
                }
            }
        },
    );
    let mut client = site.open("/ws", "");
    for byte in masked(TEXT, b"whole") {
        assert_eq!(client.text(), "tick");
        client.send_bytes(&[byte]);
    }
    assert_eq!(
        std::iter::repeat_with(|| client.text()).find(|text| text != "tick").unwrap(),
        "whole"
    );
}

#[test]
fn client_that_sends_and_never_reads_is_held_back() {
    let site = Site::example();
    for frame in [masked(BINARY, &[0; 125]), masked(PING, &[0; 125])] {
        let (mut writer, burst) = (site.open("/ws", "").writer(), frame.repeat(8000));
        writer.set_write_timeout(Some(Duration::from_millis(300))).unwrap();
        let error = (0..100).find_map(|_| writer.write_all(&burst).err());
        assert_eq!(error.map(|error| error.kind()), Some(ErrorKind::WouldBlock));
    }
}
