//! The `#[coro]` attribute. Use it through `anser` or `anser-coro`.
//!
//! A body passes through four stages:
//!
//! 1. `lower` splits it into a tree (`ir`) in which every wait is a statement
//!    and every value that crosses one has a name. Code without waits stays whole.
//! 2. `scan` records what each such piece does to locals and to control flow.
//! 3. `flow` finds where segments must begin and which locals are needed there.
//! 4. `emit` writes the state enum and a closure that runs from wait to wait.
//!
//! Where the macro has to guess, a wrong guess must fail to compile. So it
//! takes a local to be moved only on proof, and otherwise tries to keep it.

#![forbid(unsafe_code)]

mod emit;
mod flow;
mod function;
mod ir;
mod lower;
mod options;
mod pattern;
mod scan;
mod syntax;

use proc_macro::TokenStream;
use syn::parse_quote;

/// Compiles an `async fn` to a state machine that is a plain value, a `Frame`.
///
/// The body means what it means as a plain `async fn`, or it does not compile.
/// In it, `child.await` runs another coroutine to its end, and `yield_!(value)`
/// hands a value to the driver and evaluates to the answer. No borrow of a
/// local may cross either.
///
/// | Argument | Meaning |
/// |---|---|
/// | none | An I/O coroutine: it yields `anser::Wait` and is resumed with `anser::Event`. |
/// | `yield = Type` | What the body yields. |
/// | `resume = Type` | What a yield is answered with; `()` if only `yield` is given. |
/// | `fork` | The frame is `Clone`. |
/// | `snapshot` | The frame can be saved and restored. Needs the `serde` feature. |
/// | `crate = path` | Where `anser-coro` is, if it was renamed. |
///
/// A parameter written `#[context] name: &mut Type` is left out of the call.
/// The driver lends it at each step, and awaited coroutines receive it.
///
/// `docs/coroutines.md` has the rules in full.
#[proc_macro_attribute]
pub fn coro(arguments: TokenStream, item: TokenStream) -> TokenStream {
    function::expand(arguments.into(), item.into(), parse_quote!(::anser_coro)).into()
}

/// Compiles an `async fn` to a state machine that is a plain value.
///
/// This is [`macro@coro`] for crates that depend on `anser` alone. `anser` exports it as
/// `pub use anser_coro::coro_in_anser as coro`, beside `pub use anser_coro as coroutine`.
#[proc_macro_attribute]
pub fn coro_in_anser(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let home = parse_quote!(anser::coroutine);
    function::expand(arguments.into(), item.into(), home).into()
}
