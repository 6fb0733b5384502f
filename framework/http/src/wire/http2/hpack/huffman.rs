//! Decodes the Huffman code of RFC 7541, appendix B.
//!
//! The code is canonical: sorted by length and then by symbol, each code is the one before
//! plus one. So the lengths say it all, and the tables are worked out at compile time.

use anser::Buffer;

/// The bits in each byte's code. The 30 ones that are left over stand for EOS.
#[rustfmt::skip]
const LENGTHS: [u8; 256] = [
    13, 23, 28, 28, 28, 28, 28, 28, 28, 24, 30, 28, 28, 30, 28, 28,
    28, 28, 28, 28, 28, 28, 30, 28, 28, 28, 28, 28, 28, 28, 28, 28,
     6, 10, 10, 12, 13,  6,  8, 11, 10, 10,  8, 11,  8,  6,  6,  6,
     5,  5,  5,  6,  6,  6,  6,  6,  6,  6,  7,  8, 15,  6, 12, 10,
    13,  6,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,
     7,  7,  7,  7,  7,  7,  7,  7,  8,  7,  8, 13, 19, 13, 14,  6,
    15,  5,  6,  5,  6,  5,  6,  6,  6,  5,  7,  7,  6,  6,  6,  5,
     6,  7,  6,  5,  5,  6,  7,  7,  7,  7,  7, 15, 11, 14, 13, 28,
    20, 22, 20, 20, 22, 22, 22, 23, 22, 23, 23, 23, 23, 23, 24, 23,
    24, 24, 22, 23, 24, 23, 23, 23, 23, 21, 22, 23, 22, 23, 23, 24,
    22, 21, 20, 22, 22, 23, 23, 21, 23, 22, 22, 24, 21, 22, 23, 23,
    21, 21, 22, 21, 23, 22, 23, 23, 20, 22, 22, 22, 23, 22, 22, 23,
    26, 26, 20, 19, 22, 23, 22, 25, 26, 26, 26, 27, 27, 26, 24, 25,
    19, 21, 26, 27, 27, 26, 27, 24, 21, 21, 26, 26, 28, 27, 27, 27,
    20, 24, 20, 21, 22, 21, 21, 23, 22, 22, 25, 25, 24, 24, 26, 23,
    26, 27, 26, 26, 27, 27, 27, 27, 27, 28, 27, 27, 27, 27, 27, 26,
];

/// How many bits one look at [`STEPS`] takes in: enough for two of the usual symbols.
const WINDOW: u32 = 12;

/// The symbols that each window starts with.
static STEPS: [Step; 1 << WINDOW] = steps();
static CODES: Codes = codes();

#[derive(Clone, Copy)]
#[repr(align(4))]
struct Step {
    symbols: [u8; 2],
    count: u8,
    /// The bits that they take. If even the first is longer than the window, more than any has.
    length: u8,
}

/// Every code in order, shifted to the top of 32 bits, and its symbol.
struct Codes {
    starts: [u32; 256],
    symbols: [u8; 256],
}

/// Appends the text that `code` stands for. `None` is EOS or bad padding.
pub(crate) fn decode(mut code: &[u8], out: &mut Buffer) -> Option<()> {
    // No code is shorter than five bits, and a step always writes two bytes.
    let start = out.len();
    out.resize(start + code.len() * 8 / 5 + 2, 0);
    let (text, mut len) = (&mut out[start..], 0);
    // The top `count` bits of `bits` are next.
    let (mut bits, mut count) = (0_u64, 0_u32);
    loop {
        if count < 32 {
            if let Some((word, rest)) = code.split_first_chunk() {
                bits |= u64::from(u32::from_be_bytes(*word)) << (32 - count);
                (count, code) = (count + 32, rest);
            } else {
                for &byte in std::mem::take(&mut code) {
                    bits |= u64::from(byte) << (56 - count);
                    count += 8;
                }
            }
        }
        let step = STEPS[(bits >> (64 - WINDOW)) as usize];
        let mut length = u32::from(step.length);
        if length <= count {
            text[len..len + 2].copy_from_slice(&step.symbols);
            len += usize::from(step.count);
        } else if count < 8 && bits.leading_ones() == count {
            out.truncate(start + len);
            return Some(());
        } else {
            let symbol = if step.count > 0 { step.symbols[0] } else { long_symbol(bits)? };
            length = Some(LENGTHS[usize::from(symbol)].into()).filter(|&length| length <= count)?;
            text[len] = symbol;
            len += 1;
        }
        (bits, count) = (bits << length, count - length);
    }
}

#[cold]
fn long_symbol(bits: u64) -> Option<u8> {
    let after = CODES.starts.partition_point(|&start| start <= (bits >> 32) as u32);
    (bits.leading_ones() < 30).then(|| CODES.symbols[after - 1])
}

const fn codes() -> Codes {
    let mut codes = Codes { starts: [0; _], symbols: [0; _] };
    let (mut rank, mut start, mut length) = (0, 0, 5);
    while rank < 256 {
        let mut symbol = 0;
        while symbol < 256 {
            if LENGTHS[symbol] == length {
                (codes.starts[rank], codes.symbols[rank]) = (start, symbol as u8);
                (rank, start) = (rank + 1, start + (1 << (32 - length)));
            }
            symbol += 1;
        }
        length += 1;
    }
    codes
}

const fn steps() -> [Step; 1 << WINDOW] {
    let mut singles = [Step { symbols: [0; 2], count: 0, length: u8::MAX }; 1 << WINDOW];
    let (codes, mut rank, mut window) = (codes(), 0, 0);
    while window < singles.len() {
        while codes.starts[rank + 1] <= (window as u32) << (32 - WINDOW) {
            rank += 1;
        }
        let symbol = codes.symbols[rank];
        if LENGTHS[symbol as usize] as u32 <= WINDOW {
            singles[window] =
                Step { symbols: [symbol, 0], count: 1, length: LENGTHS[symbol as usize] };
        }
        window += 1;
    }
    let mut steps = singles;
    while window > 0 {
        window -= 1;
        let first = singles[window];
        let second = singles[window.unbounded_shl(first.length as u32) % singles.len()];
        let length = first.length.saturating_add(second.length);
        if length as u32 <= WINDOW {
            steps[window] =
                Step { symbols: [first.symbols[0], second.symbols[0]], count: 2, length };
        }
    }
    steps
}

#[cfg(test)]
pub(crate) fn encode(text: &[u8]) -> Vec<u8> {
    let bits = text.iter().flat_map(|&byte| {
        let start = CODES.starts[CODES.symbols.iter().position(|&other| other == byte).unwrap()];
        (0..LENGTHS[usize::from(byte)]).map(move |at| (start << at >> 31) as u8)
    });
    let pack = |bits: &[u8]| (0..8).fold(0, |byte, at| byte << 1 | bits.get(at).unwrap_or(&1));
    bits.collect::<Vec<_>>().chunks(8).map(pack).collect()
}
