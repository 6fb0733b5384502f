//! Just enough HTTP/2 for the floor to answer h2load, and for the generator to make one request.

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
/// An empty SETTINGS frame, and the acknowledgement of the other side's.
const SETTINGS: &[u8] = b"\0\0\0\x04\0\0\0\0\0\0\0\0\x04\x01\0\0\0\0";
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;

/// The fields that `http-server` sends for `GET /`: first in full, and then by their indexes.
const FIRST_FIELDS: &[u8] =
    b"\x88\x61\x1dThu, 01 Jan 1970 00:00:00 GMT\x5f\x19text/plain; charset=utf-8\x5c\x0213";
const LATER_FIELDS: &[u8] = b"\x88\xc0\xbf\xbe";

/// All that a client sends to open a connection and ask for `/`. As a browser does, it has
/// each field entered in the server's table.
pub fn opening(host: &str, fields: &[&str]) -> Vec<u8> {
    let string = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
    let mut block = [&b"\x82\x86\x84\x41"[..], &string(host)].concat();
    for (name, value) in fields.iter().filter_map(|field| field.split_once(": ")) {
        block.extend([vec![0x40], string(&name.to_lowercase()), string(value)].concat());
    }
    let mut bytes = [PREFACE, SETTINGS].concat();
    write_frame(&mut bytes, HEADERS, END_HEADERS | END_STREAM, &1_u32.to_be_bytes(), &block);
    bytes
}

/// Where the floor is in one connection's frames.
#[derive(Clone, Default)]
pub struct Walker {
    is_greeted: bool,
    has_answered: bool,
    /// Bytes to pass over before the next frame.
    skip: usize,
    header: [u8; 9],
    header_len: usize,
}

impl Walker {
    /// Answers each HEADERS frame without a look at its block, or at any window.
    pub fn answer(&mut self, mut input: &[u8], output: &mut Vec<u8>) {
        if !std::mem::replace(&mut self.is_greeted, true) {
            output.extend_from_slice(SETTINGS);
            self.skip = PREFACE.len();
        }
        while let Some(rest) = input.get(self.skip..).filter(|rest| !rest.is_empty()) {
            let part;
            (part, input) = rest.split_at(rest.len().min(9 - self.header_len));
            self.header[self.header_len..][..part.len()].copy_from_slice(part);
            (self.skip, self.header_len) = (0, (self.header_len + part.len()) % 9);
            if let (0, [a, b, c, kind, _, stream @ ..]) = (self.header_len, &self.header) {
                self.skip = u32::from_be_bytes([0, *a, *b, *c]) as usize;
                if *kind == HEADERS {
                    let fields = if self.has_answered { LATER_FIELDS } else { FIRST_FIELDS };
                    write_frame(output, HEADERS, END_HEADERS, stream, fields);
                    write_frame(output, DATA, END_STREAM, stream, b"Hello, World!");
                    self.has_answered = true;
                }
            }
        }
        self.skip -= input.len();
    }
}

fn write_frame(output: &mut Vec<u8>, kind: u8, flags: u8, stream: &[u8; 4], payload: &[u8]) {
    let [_, a, b, c] = (payload.len() as u32).to_be_bytes();
    output.extend_from_slice(&[a, b, c, kind, flags, stream[0], stream[1], stream[2], stream[3]]);
    output.extend_from_slice(payload);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_get_one_response_each_however_they_are_split() {
        let mut input = opening("host", &["A: b"]);
        write_frame(&mut input, HEADERS, END_HEADERS, &3_u32.to_be_bytes(), b"\x82");
        for size in 1..=input.len() {
            let (mut walker, mut output) = (Walker::default(), Vec::new());
            input.chunks(size).for_each(|read| walker.answer(read, &mut output));
            assert_eq!(memchr::memmem::find_iter(&output, "Hello").count(), 2, "{size}");
            assert!(output.ends_with(b"\x01\0\0\0\x03Hello, World!"));
        }
    }
}
