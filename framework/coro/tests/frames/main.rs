//! What users can do with frames. The strict lints check the generated code.

#![forbid(unsafe_code)]
#![warn(clippy::pedantic, clippy::nursery)]
#![warn(unused_qualifications, unreachable_pub, let_underscore_drop)]

mod context;
mod io;
mod refusals;
#[cfg(feature = "serde")]
mod snapshot;
mod values;
