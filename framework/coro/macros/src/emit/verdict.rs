//! Code that asks rustc whether a variable has anything left to drop.
//!
//! `anser_coro::support` explains how the questions are answered.

use std::collections::BTreeSet;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;

use crate::ir::{Argument, Probe, Use};
use crate::syntax::generated;

/// Standard methods that take `self` and that a probe cannot call, because they
/// belong to a trait or are generic. Each list follows the question that detects its type.
const CONSUMERS: [(&str, &str); 4] = [
    ("__unless_iterable", "into_iter"),
    (
        "__unless_iterator",
        "chain cloned cmp collect copied count cycle enumerate eq filter filter_map flat_map \
         flatten fold for_each fuse ge gt inspect is_sorted is_sorted_by is_sorted_by_key last \
         le lt map map_while max max_by max_by_key min min_by min_by_key ne partial_cmp partition \
         peekable product reduce rev scan skip skip_while step_by sum take take_while unzip zip",
    ),
    (
        "__unless_option",
        "and and_then filter inspect is_none_or is_some_and map map_or map_or_else ok_or \
         ok_or_else or_else unwrap_or_else zip",
    ),
    (
        "__unless_result",
        "and and_then inspect inspect_err is_err_and is_ok_and map map_err map_or map_or_else \
         or or_else unwrap_or_else",
    ),
];

/// An expression of type `Keep` or `Gone`, for dead code only. It is `Gone` if each of `uses` is.
pub fn after_uses(
    place: &TokenStream,
    uses: &BTreeSet<Use>,
    probes: &[Probe],
    repeat: impl Fn(&Argument) -> Option<TokenStream>,
) -> TokenStream {
    any_of(uses.iter().filter_map(|last| match *last {
        Use::Moved => None,
        Use::Borrowed => Some(owns(place)),
        Use::Probed(probe) => Some(match &probes[probe] {
            Probe::Method { name, arguments } => {
                survives(place, name, arguments.iter().map(&repeat).collect())
            }
            Probe::Pattern(nodes) => {
                let destructors = any_of(nodes.iter().map(|(pattern, node)| {
                    quote! {
                        match #place {
                            #pattern => (&__coro::Probe::of(&#node)).__has_destructor(),
                            _ => __coro::never(),
                        }
                    }
                }));
                let owns = owns(place);
                quote!(__coro::Verdict::both(#owns, #destructors))
            }
        }),
    }))
}

/// `Some(place)` if the verdict is `Keep`. If not, a `None` of size zero, and no use of `place`.
pub fn keep(place: &TokenStream, verdict: &TokenStream, span: Span) -> TokenStream {
    quote_spanned! {generated(span)=>
        match if false {
            __coro::never();
            ::core::option::Option::Some(#verdict)
        } else {
            __coro::witness()
        } {
            ::core::option::Option::Some(verdict) => {
                ::core::option::Option::Some(__coro::Verdict::keep(__coro::value(verdict), #place))
            }
            ::core::option::Option::None => ::core::option::Option::None,
        }
    }
}

/// A statement that fails to compile, with `message`, unless the verdict is `Gone`.
pub fn require_gone(verdict: &TokenStream, span: Span, message: &str, fix: &str) -> TokenStream {
    quote_spanned! {generated(span)=>
        if false {
            #[diagnostic::on_unimplemented(message = #message, label = #fix)]
            trait Accepted {}
            #[diagnostic::do_not_recommend]
            impl Accepted for __coro::Gone {}
            fn __check(_: impl Accepted) {}
            __coro::never();
            let verdict = #verdict;
            __check(verdict);
        }
    }
}

pub fn refuse_if_consumed(receiver: &syn::Expr, method: &Ident, arity: usize) -> TokenStream {
    let place = receiver.to_token_stream();
    let (owns, survives) = (owns(&place), survives(&place, method, vec![None; arity]));
    require_gone(
        &quote!(__coro::Verdict::both(#owns, __coro::Verdict::opposite(#survives))),
        receiver.span(),
        &format!("`{method}` consumes its receiver, and waits for an argument"),
        "bind the result of the wait with `let` first",
    )
}

fn any_of(verdicts: impl Iterator<Item = TokenStream>) -> TokenStream {
    verdicts
        .reduce(|a, b| quote!(__coro::Verdict::either(#a, #b)))
        .unwrap_or_else(|| quote!(__coro::any::<__coro::Gone>()))
}

fn owns(place: &TokenStream) -> TokenStream {
    quote!((&__coro::Probe::of(&#place)).__owns())
}

/// Offers a rival method that takes `self`. It outranks any method that borrows,
/// and loses to an inherent one that takes `self`.
fn survives(
    place: &TokenStream,
    method: &Ident,
    arguments: Vec<Option<TokenStream>>,
) -> TokenStream {
    let (name, span) = (method.to_string(), generated(method.span()));
    let mut method = method.clone();
    method.set_span(span);
    let mut probe = quote!(__coro::Probe::of(&#place));
    for (question, methods) in CONSUMERS {
        if methods.split(' ').any(|consumer| consumer == name) {
            let question = Ident::new(question, span);
            probe = quote!((&#probe).#question());
        }
    }
    let (parameters, arguments): (Vec<_>, Vec<_>) = (arguments.into_iter())
        .map(|argument| match argument {
            Some(argument) => (quote!(_: impl ::core::marker::Sized), argument),
            None => (quote!(_: ()), quote_spanned!(span=> __coro::any())),
        })
        .unzip();
    quote_spanned! {span=>
        {
            #[allow(clippy::iter_not_returning_iterator)]
            trait CallItThroughItsTraitBeforeAWait: ::core::marker::Sized {
                fn #method(self, #(#parameters),*) -> __coro::PutTheReceiverInBracesBeforeAWait {
                    __coro::PutTheReceiverInBracesBeforeAWait
                }
            }
            impl<T> CallItThroughItsTraitBeforeAWait for T {}
            struct __Substitute;
            #[allow(clippy::iter_not_returning_iterator)]
            impl __Substitute {
                fn #method(self, #(#parameters),*) {}
            }
            let receiver = (&#probe).__receiver(__Substitute);
            (&__coro::Probe::of(&receiver.#method(#(#arguments),*))).__survives()
        }
    }
}
