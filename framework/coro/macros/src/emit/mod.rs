//! Writes the expression that builds a frame.
//!
//! The step closure is a nest of labelled blocks with the dispatch innermost and
//! a segment after each, so that a jump forwards is a `break`:
//!
//! ```text
//! let (b,) = 'second: {
//!     let (a,) = 'first: { match frame { Fresh(a) => break 'first (a,), .. } };
//!     .. break 'second (b,)
//! };
//! .. return Step::Done(..)
//! ```
//!
//! Only a loop's back edge goes round through the dispatch.

pub mod checks;
mod segments;
mod slots;
mod state;
pub mod verdict;

use std::collections::BTreeSet;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::Lifetime;

use self::segments::Segment;
use self::slots::{Slot, hidden};
use crate::flow::Entry;
use crate::function::Interface;
use crate::ir::{self, Body};
use crate::syntax::generated;

/// The step closure's own names. Two of them reach users in rustc's borrow errors.
struct Locals {
    frame: Ident,
    context: Ident,
    with: Ident,
    jump: Ident,
    again: Lifetime,
}

impl Locals {
    fn new() -> Self {
        let name = |name| Ident::new(name, Span::mixed_site());
        Self {
            frame: name("__frame_so_end_this_borrow_before_the_wait"),
            context: name("__context_so_borrow_it_again_after_the_wait"),
            with: name("__with"),
            jump: name("__jump"),
            again: Lifetime::new("'__again", Span::mixed_site()),
        }
    }
}

pub fn frame(interface: &Interface, body: &Body) -> TokenStream {
    let segments = segments::segments(interface, body);
    let states: Vec<_> = (segments.iter())
        .filter(|segment| matches!(segment.entry, Entry::Start | Entry::AfterWait))
        .collect();
    let state = state::declare(interface, body, &states);
    let mut step = step(interface, &segments, &states);
    let checks = || segments.iter().flat_map(|segment| &segment.checks);
    if checks().next().is_some() {
        let (declare, ask) = (checks().map(|c| &c.declare), checks().map(|c| &c.ask));
        step = quote!(#(#declare)* { #step }; #(#ask)* __coro::never());
    }
    let distinct = body.lookalikes.iter().map(|(declared, used)| checks::distinct(declared, used));

    let vacant: BTreeSet<_> = (segments.iter().flat_map(|segment| &segment.slots))
        .filter_map(|(variable, slot)| matches!(slot, Slot::Vacant).then_some(*variable))
        .collect();
    let types = vacant.into_iter().map(slots::type_of);
    let arguments = interface.parameters.iter().map(|p| &p.argument);
    let Locals { frame, context, with, .. } = Locals::new();
    let (options, lent, output) = (&interface.options, &interface.context_type, &interface.output);
    let (home, yields, resume) = (&options.home, &options.yields, &options.resume);
    quote! {
        use #home::support as __coro;
        #[allow(unused)]
        use __coro::{WriteOutWhatThisMacroHides as __Return, methods::*};

        #state

        // Splitting a body misleads these lints.
        #[allow(unreachable_code, unused_assignments, unused_mut, unused_parens)]
        #[allow(clippy::diverging_sub_expression)]
        #[deny(
            semicolon_in_expressions_from_macros,
            reason = "`#[coro]` cannot see what a macro declares: \
                      write its `let` out, or if it has none, put the call in braces"
        )]
        __coro::frame::<#lent, #yields, #resume, #output, _, _>(
            EndBorrowsBeforeAWait::Fresh(#(#arguments),*),
            #[inline(always)]
            |#frame, #context, #with| {
                #(let #types = __coro::Probe::UNKNOWN;)*
                #(#distinct)*
                #step
            },
        )
    }
}

fn step(interface: &Interface, segments: &[Segment<'_>], states: &[&Segment<'_>]) -> TokenStream {
    let Locals { frame, with, jump, again, .. } = Locals::new();
    let (name, arms) = (interface.name.to_string(), states.iter());
    let arms = arms.map(|state| resume(interface, state));
    let mut code = quote! {
        match #frame {
            #(#arms)*
            EndBorrowsBeforeAWait::Finished => __coro::misuse(#name, "resumed after it finished"),
        }
    };

    let heads = || segments.iter().filter(|s| s.entry == Entry::LoopHead);
    let variants: Vec<_> = heads().map(|head| hidden("Head", head.point)).collect();
    if !variants.is_empty() {
        let labels = heads().map(Segment::label);
        code = quote! {
            match #jump {
                __Jump::Enter(#with) => #code,
                #(__Jump::#variants(#jump) => break #labels #jump,)*
            }
        };
    }
    for segment in segments {
        let (arguments, label, body) = (segment.arguments(), segment.label(), &segment.code);
        code = quote! {
            let #arguments = #label: { #code };
            // A `break` hidden in a macro cannot pass a labelled block.
            '__segment: { #body }
            __coro::never()
        };
    }
    if variants.is_empty() {
        return code;
    }
    quote! {
        enum __Jump<With, #(#variants),*> {
            Enter(With),
            #(#variants(#variants),)*
        }
        let mut #jump = __Jump::Enter(#with);
        #again: loop { #code }
    }
}

/// The dispatch's arm for one state. A pending child is resumed where it lies.
fn resume(interface: &Interface, state: &Segment<'_>) -> TokenStream {
    let Locals { frame, context, with, .. } = Locals::new();
    let (variant, fields, answer) = (state::variant(state), state.fields(), ir::answer());
    let (label, arguments) = (state.label(), state.arguments());
    let (yields, resume) = (&interface.options.yields, &interface.options.resume);
    let take = quote!(__coro::take(#frame) else { __coro::never() });
    let answered =
        quote!(let ::core::option::Option::Some(#answer) = #with else { __coro::never() };);
    match state.wait {
        Some(wait) if wait.is_await => quote_spanned! {generated(wait.span)=>
            EndBorrowsBeforeAWait::#variant(child, ..) => {
                #answered
                let #answer = match __coro::resume::<_, #yields, #resume, _>(child, #context, #answer) {
                    __coro::Step::Yield(yielded) => return __Return(__coro::Step::Yield(yielded)),
                    __coro::Step::Done(output) => output,
                };
                let EndBorrowsBeforeAWait::#variant(child, #fields) = #take;
                __coro::discard(child);
                break #label #arguments;
            }
        },
        wait => {
            let answered = wait.map(|_| answered);
            quote! {
                EndBorrowsBeforeAWait::#variant(..) => {
                    #answered
                    let EndBorrowsBeforeAWait::#variant(#fields) = #take;
                    break #label #arguments;
                }
            }
        }
    }
}
