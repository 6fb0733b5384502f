//! The state enum. It is generic over every field, so that no local needs a type annotation.
//!
//! Its name is advice, because rustc quotes it when a borrow crosses a wait.

use std::collections::BTreeSet;

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote, quote_spanned};

use super::segments::Segment;
use super::slots::{Slot, hidden};
use crate::function::Interface;
use crate::ir::Body;

pub fn variant(segment: &Segment<'_>) -> Ident {
    match segment.wait {
        Some(_) => hidden("Wait", segment.point),
        None => format_ident!("Fresh"),
    }
}

struct Variant {
    name: Ident,
    descriptions: Vec<String>,
    types: Vec<Ident>,
}

/// Declares the enum, given the segments that a step can begin with. The first is the start.
pub fn declare(interface: &Interface, body: &Body, states: &[&Segment<'_>]) -> TokenStream {
    let variants: Vec<_> = states.iter().map(|state| fields(body, state)).collect();
    let generics: BTreeSet<_> = variants.iter().flat_map(|v| &v.types).collect();
    let generics: Vec<_> = generics.into_iter().collect();

    let declarations =
        (variants.iter()).map(|Variant { name, types, .. }| quote!(#name(#(#types),*)));
    let mut stored = variants.iter().map(|variant| {
        let (names, types) = (variant.descriptions.iter().rev(), variant.types.iter().rev());
        quote!(&[#(__coro::Stored { name: #names, size: ::core::mem::size_of::<#types>() }),*])
    });
    let parameters = stored.next();
    let lines = (states.iter().filter_map(|state| state.wait))
        .map(|wait| quote_spanned!(wait.span=> ::core::line!()));
    let (waits, indexes) = (variants[1..].iter().map(|v| &v.name), 0..variants.len() - 1);
    let name = interface.name.to_string();
    let fork = (interface.options.fork).then(|| quote!(#[derive(::core::clone::Clone)]));
    let save = (interface.options.snapshot).then(|| save(interface, &variants, &generics));
    quote! {
        #fork
        enum EndBorrowsBeforeAWait<#(#generics),*> {
            #(#declarations,)*
            Finished,
        }

        impl<#(#generics),*> __coro::State for EndBorrowsBeforeAWait<#(#generics),*> {
            const NAME: &'static ::core::primitive::str = #name;
            const PARAMETERS: &'static [__coro::Stored] = #parameters;
            const WAITS: &'static [__coro::Suspension] =
                &[#(__coro::Suspension { line: #lines, stored: #stored }),*];

            // A constant would be copied whole, where this writes only the tag.
            #[inline]
            fn finished() -> Self {
                Self::Finished
            }

            #[inline]
            fn progress(&self) -> __coro::Progress {
                match self {
                    Self::Fresh(..) => __coro::Progress::Fresh,
                    #(Self::#waits(..) => __coro::Progress::Waiting(#indexes),)*
                    Self::Finished => __coro::Progress::Finished,
                }
            }
        }

        #save
    }
}

/// A state's fields in dropping order: the awaited child, then the locals from the newest.
fn fields(body: &Body, state: &Segment<'_>) -> Variant {
    let child = (state.wait.filter(|wait| wait.is_await))
        .map(|_| ("(awaited)".to_owned(), hidden("Child", state.point)));
    let locals = state.stored().map(|(variable, slot)| {
        let ty = match slot {
            Slot::Parked { origin, .. } => hidden(&format!("Parked{variable}At"), *origin),
            _ => hidden("Local", variable),
        };
        (body.variables[variable].description.clone(), ty)
    });
    let (descriptions, types) = child.into_iter().chain(locals).unzip();
    Variant { name: variant(state), descriptions, types }
}

fn save(interface: &Interface, variants: &[Variant], generics: &[&Ident]) -> TokenStream {
    let (mut saves, mut loads) = (Vec::new(), Vec::new());
    for (index, Variant { name, types, .. }) in variants.iter().enumerate() {
        let fields: Vec<_> = (0..types.len()).map(|at| hidden("field", at)).collect();
        saves.push(quote! {
            Self::#name(#(#fields),*) => {
                writer.write(&#index)?;
                #(writer.write(#fields)?;)*
            }
        });
        loads.push(quote!(#index => Self::#name(#(reader.read::<#types>()?),*),));
    }
    let (hash, finished, home) = (interface.source_hash, variants.len(), &interface.options.home);
    let result = quote!(::core::result::Result);
    quote! {
        impl<#(#generics: __coro::Field),*> __coro::Save for EndBorrowsBeforeAWait<#(#generics),*> {
            const SOURCE_HASH: ::core::primitive::u64 = #hash;

            fn save(&self, writer: &mut __coro::Writer) -> #result<(), #home::SnapshotError> {
                match self {
                    #(#saves)*
                    Self::Finished => writer.write(&#finished)?,
                }
                #result::Ok(())
            }

            fn load(reader: &mut __coro::Reader<'_>) -> #result<Self, #home::SnapshotError> {
                #result::Ok(match reader.read()? {
                    #(#loads)*
                    #finished => Self::Finished,
                    _ => return #result::Err(#home::SnapshotError::OtherVersion),
                })
            }
        }
    }
}
