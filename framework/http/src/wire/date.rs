//! Dates as fields carry them (RFC 9110, section 5.6.7).

use std::io::Write;
use std::time::{Duration, UNIX_EPOCH};

/// Such as `Sun, 06 Nov 1994 08:49:37 GMT`.
pub(crate) type Date = [u8; 29];

pub(crate) fn format(unix_time: Duration) -> Date {
    let (time, mut date) = (UNIX_EPOCH + unix_time, Date::default());
    write!(&mut date[..], "{}", httpdate::HttpDate::from(time)).expect("dates have one length");
    date
}
