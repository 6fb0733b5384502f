//! What holds for any bytes from a client. The tests and the fuzz target both check it.

use anser::Lease;

use super::{Fault, Frame, Incoming, Opcode, Reader, Terms};

const TERMS: Terms = Terms { message_size: 70_000, compression: cfg!(feature = "deflate") };

/// Panics unless `wire` gives the same messages and the same end, whole and in pieces of `sizes`.
pub fn frames_read_the_same_however_cut(wire: &[u8], sizes: &[u8]) {
    let whole = read(wire, std::iter::once(wire.len()));
    assert_eq!(read(wire, sizes.iter().map(|&size| usize::from(size) + 1).cycle()), whole);
    for incoming in whole.0 {
        let Incoming::Message(frame) = incoming else { continue };
        let (opcode, payload) = (frame.opcode(), frame.payload());
        assert!(payload.len() <= TERMS.message_size);
        assert!(opcode == Opcode::Binary || str::from_utf8(payload).is_ok());
        assert_eq!(frame, Frame::new(opcode, payload));
    }
}

fn read(mut wire: &[u8], sizes: impl Iterator<Item = usize>) -> (Vec<Incoming>, Option<Fault>) {
    let (mut reader, mut all) = (Reader::default(), Vec::new());
    for size in sizes {
        let mut input = Lease::from(wire.split_off(..size.min(wire.len())).unwrap_or_default());
        loop {
            match reader.read(std::mem::take(&mut input), TERMS) {
                Ok(Some(incoming)) => all.push(incoming),
                Ok(None) => break,
                Err(fault) => return (all, Some(fault)),
            }
            if reader.close().is_some() {
                return (all, None);
            }
        }
        if wire.is_empty() {
            break;
        }
    }
    (all, None)
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::super::{Close, CloseCode, Head};
    use super::*;

    /// A client's frame whose first byte is `first`.
    fn masked(first: u8, payload: &[u8]) -> Vec<u8> {
        let mask = [0x37, 0xfa, first, payload.len() as u8];
        let mut head = Head::new(Opcode::Binary, payload.len()).as_bytes().to_vec();
        (head[0], head[1]) = (first, head[1] | 0x80);
        let payload = payload.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask);
        head.into_iter().chain(mask).chain(payload).collect()
    }

    /// Messages in fragments with pings between, and what reading them must give.
    fn conversation(rng: &mut Rng) -> (Vec<u8>, Vec<Incoming>) {
        let (mut wire, mut expected) = (Vec::new(), Vec::new());
        for _ in 0..rng.usize(1..5) {
            let length = [0, 1, 30, 125, 126, 700][rng.usize(..6)];
            let text: String = (0..length).map(|_| rng.char(..)).collect();
            let opcode = if rng.bool() { Opcode::Text } else { Opcode::Binary };
            let (mut rest, mut first) = (text.as_bytes(), opcode as u8);
            while rng.bool() {
                wire.extend(masked(first, rest.split_off(..rng.usize(..=rest.len())).unwrap()));
                first = 0;
                if rng.bool() {
                    wire.extend(masked(0x89, b"there?"));
                    expected.push(Incoming::Ping(Frame::new(Opcode::Ping, b"there?")));
                }
            }
            wire.extend(masked(0x80 | first, rest));
            expected.push(Incoming::Message(Frame::new(opcode, text.as_bytes())));
        }
        (wire, expected)
    }

    fn close_code(wire: &[u8]) -> Option<u16> {
        frames_read_the_same_however_cut(wire, &[0]);
        read(wire, std::iter::once(wire.len())).1.map(|fault| fault.code.as_u16())
    }

    #[test]
    fn conversations_are_read_exactly_and_damaged_ones_alike_however_cut() {
        for seed in 0..300 {
            let mut rng = Rng::with_seed(seed);
            let (mut wire, expected) = conversation(&mut rng);
            assert_eq!(read(&wire, std::iter::once(wire.len())), (expected, None), "seed {seed}");
            for _ in 0..4 {
                frames_read_the_same_however_cut(&wire, &[rng.u8(..4), rng.u8(..)]);
                let index = rng.usize(..wire.len().min(40));
                wire[index] ^= 1 << rng.u8(..8);
            }
        }
    }

    #[test]
    fn each_broken_rule_gets_its_close_code() {
        let too_big = [masked(0x02, &[0; 70_000]), masked(0x80, b"!")].concat();
        for (wire, code) in [
            (b"\x81\x00".to_vec(), 1002),
            (masked(0xa1, b""), 1002),
            (masked(0x83, b""), 1002),
            (masked(0x09, b""), 1002),
            (masked(0xc9, b""), 1002),
            (masked(0x89, &[0; 126]), 1002),
            (masked(0x80, b""), 1002),
            ([masked(0x01, b""), masked(0x81, b"")].concat(), 1002),
            (masked(0x88, b"\x03"), 1002),
            (masked(0x88, &1005_u16.to_be_bytes()), 1002),
            (masked(0x88, b"\x03\xe8\xff"), 1007),
            (masked(0x81, b"\xe2\x82"), 1007),
            (masked(0x81, b"ok\xf4\x90 and more")[..10].to_vec(), 1007),
            ([&[0x82][..], &[0xff; 13]].concat(), 1009),
            (too_big, 1009),
        ] {
            assert_eq!(close_code(&wire), Some(code), "{:x?}", &wire[..wire.len().min(20)]);
        }
        assert_eq!(close_code(&masked(0x82, &[0; 70_000])), None);
    }

    #[test]
    fn lone_frame_is_unmasked_where_it_lies() {
        let input = Lease::from(&masked(0x82, b"payload")[..]);
        let (address, mut reader) = (input[6..].as_ptr(), Reader::default());
        let Ok(Some(Incoming::Message(frame))) = reader.read(input, TERMS) else { panic!() };
        assert_eq!((frame.payload().as_ptr(), &frame.0[..]), (address, &b"\x82\x07payload"[..]));
    }

    #[test]
    fn long_close_reason_is_cut_between_characters() {
        let frame = Close::frame(Some(CloseCode::NORMAL), &"é".repeat(100));
        assert_eq!(Close::parse(frame.payload()).unwrap().reason, "é".repeat(61));
    }
}
