//! What each command means, as steps that each concern at most one key.

use std::time::Duration;

use anser::{Bytes, time};

use crate::reply::Reply;
use crate::request::{Request, integer};
use crate::shard::Action;

pub(crate) const NOT_AN_INTEGER: &str = "value is not an integer or out of range";

/// Each step gives one reply.
pub(crate) enum Step<'a> {
    Reply(Reply),
    Apply(&'a [u8], Action),
}

pub(crate) fn interpret<'a>(request: &Request<'a>, mut take: impl FnMut(Step<'a>)) {
    let mut words = request.words();
    let Some(name) = words.next() else { return };
    let mut lower = [0; 5];
    lower.iter_mut().zip(name).for_each(|(lower, byte)| *lower = byte.to_ascii_lowercase());
    let lower = &lower[..name.len().min(5)];
    let count = words.len();
    let mut word = || words.next().unwrap_or_default();
    let error = |text: String| Step::Reply(Reply::Error(text.into()));
    match (lower, count) {
        (b"get", 1) => take(Step::Apply(word(), Action::Get)),
        (b"set", 2..) => {
            let (key, value) = (word(), word());
            take(match expiry(count - 2, word(), word()) {
                Ok(expiry) => Step::Apply(key, Action::Set(Bytes::copy_from_slice(value), expiry)),
                Err(problem) => error(problem.into()),
            });
        }
        (b"incr", 1) => take(Step::Apply(word(), Action::Increment)),
        (b"mget", 1..) => {
            take(Step::Reply(Reply::Array(count)));
            words.for_each(|key| take(Step::Apply(key, Action::Get)));
        }
        (b"del", 1..) => {
            take(Step::Reply(Reply::Sum(count)));
            words.for_each(|key| take(Step::Apply(key, Action::Delete)));
        }
        (b"ping", 0) => take(Step::Reply(Reply::Status("+PONG\r\n"))),
        (b"ping", 1) => take(Step::Reply(Reply::Value(Some(Bytes::copy_from_slice(word()))))),
        (b"get" | b"set" | b"incr" | b"mget" | b"del" | b"ping", _) => {
            take(error(format!(
                "wrong number of arguments for '{}' command",
                lower.escape_ascii()
            )));
        }
        // Escaped, since a line break in it would start another reply.
        _ => {
            take(error(format!("unknown command '{}'", name[..name.len().min(64)].escape_ascii())))
        }
    }
}

/// Reads the `count` words that follow a SET's value.
fn expiry(count: usize, unit: &[u8], amount: &[u8]) -> Result<Option<time::Instant>, &'static str> {
    let millis = match (count, unit) {
        (0, _) => return Ok(None),
        (2, [b'e' | b'E', b'x' | b'X']) => 1000,
        (2, [b'p' | b'P', b'x' | b'X']) => 1,
        _ => return Err("syntax error"),
    };
    let millis = integer(amount).ok_or(NOT_AN_INTEGER)?.checked_mul(millis).filter(|&ms| ms > 0);
    let millis = millis.ok_or("invalid expire time in 'set' command")?;
    Ok(Some(time::now() + Duration::from_millis(millis as u64)))
}
