//! The grammar of fields, which every version of HTTP shares (RFC 9110, section 5).

/// A set of bytes: the ASCII letters and digits, and some punctuation.
pub(crate) struct ByteSet([bool; 256]);

/// The bytes of a method, a field name or any other token.
pub(crate) static TOKEN: ByteSet = ByteSet::alphanumeric_and(b"!#$%&'*+-.^_`|~");
/// The bytes of a host and its port (RFC 3986, section 3.2.2).
pub(crate) static HOST: ByteSet = ByteSet::alphanumeric_and(b"-._~!$&'()*+,;=%:[]");

impl ByteSet {
    const fn alphanumeric_and(mut punctuation: &[u8]) -> Self {
        let mut set = [false; 256];
        let mut byte = 0;
        while byte < set.len() {
            set[byte] = (byte as u8).is_ascii_alphanumeric();
            byte += 1;
        }
        while let [first, rest @ ..] = punctuation {
            set[*first as usize] = true;
            punctuation = rest;
        }
        Self(set)
    }

    #[inline]
    pub(crate) fn contains(&self, byte: u8) -> bool {
        self.0[usize::from(byte)]
    }

    #[inline]
    pub(crate) fn contains_all(&self, bytes: &[u8]) -> bool {
        // Without an early exit there is no branch for each byte.
        let bytes = bytes.iter();
        bytes.fold(true, |all, &byte| all & self.contains(byte))
    }
}

#[inline]
pub(crate) fn is_token(bytes: &[u8]) -> bool {
    !bytes.is_empty() && TOKEN.contains_all(bytes)
}

/// Whether a field's value may hold `byte`.
#[inline]
pub(crate) fn is_value_byte(byte: u8) -> bool {
    byte == b'\t' || !byte.is_ascii_control()
}

/// The members of a comma-separated list, without the empty ones.
pub(crate) fn list(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    let members = value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
    members.filter(|member| !member.is_empty())
}

/// A number of decimal digits and nothing else: no sign, no space.
pub(crate) fn decimal(digits: &[u8]) -> Option<u64> {
    digits.first()?;
    digits.iter().try_fold(0_u64, |number, &digit| {
        let digit = char::from(digit).to_digit(10)?;
        number.checked_mul(10)?.checked_add(digit.into())
    })
}
