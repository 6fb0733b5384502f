//! Refusals that depend on a type or on hygiene, so that rustc has to make them.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::Expr;
use syn::spanned::Spanned;

use super::slots::hidden;
use super::verdict::require_gone;
use crate::ir::{Deferred, Variable};
use crate::syntax::generated;

/// A check that waits for the end of the body, where inference has found the type.
/// Asked any sooner, a question about the type of `text.into()` would decide it.
pub struct Check {
    /// Declares the probe, before the body.
    pub declare: TokenStream,
    /// Gives it its type, in the body.
    pub tie: TokenStream,
    pub ask: TokenStream,
}

impl Check {
    fn new(probe: &Ident, place: &TokenStream, ask: TokenStream) -> Self {
        Self {
            declare: quote!(let #probe = __coro::Probe::UNKNOWN;),
            tie: quote!(if false { __coro::never(); #probe.tie(&#place); }),
            ask,
        }
    }
}

/// How many standard pointers may be nested. Any beyond are refused.
const POINTERS_MAX: usize = 3;

/// Refuses an operand whose `Deref` would run after a wait, where Rust runs it before.
pub fn deref(point: usize, operand: &Deferred) -> Check {
    let probe = hidden("operand_type", point);
    let mut target = quote!(#probe);
    if operand.is_value {
        target = quote!((&#target).__referent());
    }
    for _ in 0..POINTERS_MAX {
        if !operand.may_be_written {
            target = quote!((&#target).__through_unique());
        }
        target = quote!((&#target).__through_inert());
    }
    let ask = require_gone(
        &quote!((&#target).__has_deref()),
        operand.span,
        "this may be dereferenced before a wait, and the result used after it",
        "bind the result of the wait with `let` first",
    );
    Check::new(&probe, &operand.place, ask)
}

/// Refuses to store a raw pointer: it may point to a local, and those move.
pub fn raw_pointer(id: usize, variable: &Variable, field: &Ident) -> Check {
    let probe = hidden("stored_type", id);
    let ask = require_gone(
        &quote!((&#probe).__is_raw()),
        variable.name.span(),
        &format!("`{}` is a raw pointer, and locals move around a wait", variable.description),
        "take the pointer where it is used; if it points to no local, wrap it in a struct",
    );
    Check::new(&probe, &quote!(#field), ask)
}

/// Refuses an `FnOnce`, which Rust moves before it evaluates the arguments.
pub fn reusable(callee: &Expr, arity: usize) -> TokenStream {
    let types: Vec<_> = (0..arity).map(|index| format_ident!("A{index}")).collect();
    quote_spanned! {generated(callee.span())=>
        if false {
            fn bind_the_result_of_the_wait_with_let_first<#(#types,)* R>(
                _: &(impl ::core::ops::FnMut(#(#types),*) -> R + ?::core::marker::Sized),
            ) {}
            __coro::never();
            bind_the_result_of_the_wait_with_let_first(&#callee);
        }
    }
}

/// Refuses two names that were taken for different locals, if rustc takes them for one.
pub fn distinct(declared: &Ident, used: &Ident) -> TokenStream {
    let verdict = quote_spanned! {Span::mixed_site()=>
        {
            #[allow(unused)]
            let #used = __coro::any::<__coro::Gone>();
            #[allow(unused)]
            let #declared = __coro::Keep;
            #used
        }
    };
    require_gone(
        &verdict,
        used.span(),
        &format!("`#[coro]` cannot tell which local this `{used}` is"),
        "have the procedural macro that wrote it reuse the span of the declaration",
    )
}
