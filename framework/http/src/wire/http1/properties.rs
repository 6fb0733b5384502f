//! What must hold of the parsers for any input. Seeded tests and the fuzz targets share it.

use anser::Lease;

use super::{BodyDecoder, HeadParser, scan};
use crate::request::Head;
use crate::{Error, Limits};

/// Panics unless a stream of requests reads the same whole and in pieces of `sizes`, repeated.
pub fn requests_read_the_same_however_cut(bytes: &[u8], sizes: &[u8]) {
    let sizes = sizes.iter().map(|&size| usize::from(size).max(1)).cycle();
    let shown = bytes.escape_ascii();
    assert_eq!(read(bytes, [].into_iter()), read(bytes, sizes), "{shown}");
}

/// Panics if the scan for usual heads takes `bytes`, and httparse reads them otherwise.
pub fn quick_scan_agrees_with_httparse(bytes: &[u8]) {
    let (mut quick, mut judged) = (Head::default(), Head::default());
    if let Some(size) = scan::usual(bytes, 4, &mut quick) {
        let judged_size = scan::any(bytes, 4, &mut judged).ok().flatten();
        assert_eq!((Some(size), quick), (judged_size, judged), "{}", bytes.escape_ascii());
    }
}

/// Each request's head, body and trailers, and then the status that ended the stream, if any.
fn read(mut bytes: &[u8], mut sizes: impl Iterator<Item = usize>) -> Transcript {
    let mut reader = Reader::default();
    (reader.limits.head_max, reader.limits.fields_max) = (300, 8);
    while !bytes.is_empty() && reader.transcript.refusal.is_none() {
        let piece;
        (piece, bytes) = bytes.split_at(sizes.next().unwrap_or(usize::MAX).min(bytes.len()));
        reader.input.extend_from_slice(piece);
        reader.transcript.refusal = reader.advance().err().map(|error| error.status().as_u16());
    }
    if reader.transcript.refusal.is_none() && reader.body.is_none() {
        let fault = HeadParser::fault(reader.input, &reader.limits);
        reader.transcript.refusal = fault.map(|error| error.status().as_u16());
    }
    reader.transcript
}

#[derive(Debug, Default, PartialEq)]
struct Transcript {
    heads: Vec<String>,
    bodies: Vec<Vec<u8>>,
    trailers: Vec<String>,
    refusal: Option<u16>,
}

#[derive(Default)]
struct Reader {
    limits: Limits,
    input: Lease,
    parser: HeadParser,
    body: Option<BodyDecoder>,
    transcript: Transcript,
}

impl Reader {
    fn advance(&mut self) -> Result<(), Error> {
        let (input, seen) = (&mut self.input, &mut self.transcript);
        loop {
            if let (Some(decoder), Some(body)) = (&mut self.body, seen.bodies.last_mut()) {
                while let Some(data) = decoder.decode(input)? {
                    body.extend_from_slice(&data);
                }
                if !decoder.is_done() {
                    return Ok(());
                }
                seen.trailers.push(format!("{:?}", decoder.take_trailers()));
                self.body = None;
            }
            let mut head = Head::default();
            let Some(terms) = self.parser.parse(input, &self.limits, &mut head)? else {
                return Ok(());
            };
            let (method, path, host) = (&head.method, head.path(), head.text(head.authority));
            let fields = head.fields.iter();
            let fields: Vec<_> = fields.map(|f| (head.text(f.name), head.get(f.value))).collect();
            seen.heads.push(format!("{method} {host} {path} {fields:?} {terms:?}"));
            seen.bodies.push(Vec::new());
            self.body = Some(BodyDecoder::new(terms.framing, &self.limits));
        }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// A valid request with a random body, framed one way or the other.
    fn request(rng: &mut Rng) -> (Vec<u8>, Vec<u8>) {
        let body: Vec<u8> = (0..rng.usize(..40)).map(|_| rng.u8(..)).collect();
        let mut pick = |options: &[&'static str]| options[rng.usize(..options.len())];
        let lead = pick(&["", "", "\r\n", "\n"]);
        let line = pick(&["POST /a?b", "HEAD /", "PUT http://h:1", "OPTIONS *", "X /é#f"]);
        let field = pick(&["", "A:\r\n", "a: \tb \n", "Connection: a, Close\r\n"]);
        let extension = pick(&["", ";a", " ; a = b;c=\"\\\";\""]);
        let trailer = pick(&["", "Sum: 1\r\n", "a:\r\nb: c\r\n"]);
        let mut bytes = format!("{lead}{line} HTTP/1.1\r\nHost: h\r\n{field}").into_bytes();
        if rng.bool() {
            bytes.extend(format!("Content-Length: {}\r\n\r\n", body.len()).bytes());
            bytes.extend(&body);
            return (bytes, body);
        }
        bytes.extend(b"Transfer-Encoding: chunked\r\n\r\n");
        for chunk in body.chunks(rng.usize(5..30)) {
            bytes.extend(format!("{:02X}{extension}\r\n", chunk.len()).bytes());
            bytes.extend(chunk.iter().chain(b"\r\n"));
        }
        bytes.extend(format!("0\r\n{trailer}\r\n").bytes());
        (bytes, body)
    }

    #[test]
    fn valid_requests_give_back_their_bodies_in_any_pieces() {
        for seed in 0..2000 {
            let mut rng = Rng::with_seed(seed);
            let (requests, bodies): (Vec<_>, Vec<_>) = (0..3).map(|_| request(&mut rng)).unzip();
            let sizes = std::iter::repeat_with(|| rng.usize(1..20));
            let seen = read(&requests.concat(), sizes);
            assert_eq!((seen.bodies, seen.refusal), (bodies, None), "seed {seed}");
            assert_eq!(seen.trailers.len(), 3, "seed {seed}");
        }
    }

    #[test]
    fn quick_scan_agrees_whichever_byte_is_changed_added_or_last() {
        let heads = [
            "GET / HTTP/1.1\r\nA: b\r\n\r\n",
            "PUT /0123456789 HTTP/1.1\r\nAb: c d\r\nE: 012345678\r\n\r\n",
        ];
        for head in heads.map(str::as_bytes) {
            assert_eq!(scan::usual(head, 4, &mut Head::default()), Some(head.len()));
            for (before, after) in (0..head.len()).map(|at| head.split_at(at)) {
                for byte in 0..=255 {
                    for rest in [after, &after[1..], &[]] {
                        quick_scan_agrees_with_httparse(&[before, &[byte], rest].concat());
                    }
                }
            }
        }
    }

    #[test]
    fn damaged_requests_read_the_same_however_cut() {
        const DAMAGE: &[u8] = b"\r\n\r\n\t :;,=\"\\0f-+\0\x7f\xff";
        for seed in 0..10_000 {
            let mut rng = Rng::with_seed(seed);
            let mut bytes = [request(&mut rng).0, request(&mut rng).0].concat();
            for _ in 0..rng.usize(1..4) {
                let at = rng.usize(..bytes.len());
                let byte = DAMAGE[rng.usize(..DAMAGE.len())];
                let count = [0, 1, 1, 1, 2, 300][rng.usize(..6)];
                bytes.splice(at..at + rng.usize(..2), std::iter::repeat_n(byte, count));
            }
            quick_scan_agrees_with_httparse(&bytes);
            requests_read_the_same_however_cut(&bytes, &[rng.u8(..4), rng.u8(..3), rng.u8(..60)]);
        }
    }
}
