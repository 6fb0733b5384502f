//! How variables travel from one segment to the next.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};

use super::verdict;
use crate::flow::{Holding, Needs};
use crate::ir::{Argument, Body, PointId, Use, Variable, VariableId};
use crate::syntax::generated;

/// How a variable enters a segment.
pub enum Slot {
    /// It has no value, and is not named again.
    Absent,
    /// It has no value, and may be assigned one.
    Vacant,
    Value,
    /// It is not named again, and is kept only if it has something to drop.
    Parked {
        /// The entry at which it took its present type.
        origin: PointId,
        /// The ways it arrives. Each has a field, and all but one are `None`.
        arrivals: Vec<Holding>,
    },
}

impl Slot {
    /// Chooses a slot from what each incoming path holds and what the code after `point` needs.
    pub fn choose(variable: VariableId, point: PointId, needs: &Needs, paths: &[&Holding]) -> Self {
        let is_moved = |holding: &&Holding| matches!(holding, Holding::Value(uses) if uses.contains(&Use::Moved));
        if needs.read.contains(&variable) {
            return Self::Value;
        }
        if needs.named.contains(&variable) {
            // Assigning drops the old value, so that has to be in the variable itself.
            return match paths.iter().any(is_moved) {
                true => Self::Vacant,
                false => Self::Value,
            };
        }
        let mut arrivals = Vec::new();
        for &holding in paths {
            if !holding.is_empty() && !arrivals.contains(holding) {
                arrivals.push(holding.clone());
            }
        }
        let origin = match arrivals[..] {
            [] => return Self::Absent,
            [Holding::Parked(origin)] => origin,
            _ => point,
        };
        Self::Parked { origin, arrivals }
    }

    pub fn is_stored(&self) -> bool {
        matches!(self, Self::Value | Self::Parked { .. })
    }

    pub fn holding(&self) -> Holding {
        match self {
            Self::Absent | Self::Vacant => Holding::after(Use::Moved),
            Self::Value => Holding::after(Use::Borrowed),
            Self::Parked { origin, .. } => Holding::Parked(*origin),
        }
    }
}

/// The name of a variable's value between two segments.
pub fn field(variable: VariableId) -> Ident {
    hidden("field", variable)
}

/// The name of the probe that gives every declaration of a variable the same type.
pub fn type_of(variable: VariableId) -> Ident {
    hidden("type", variable)
}

pub fn hidden(what: &str, number: usize) -> Ident {
    format_ident!("__{what}{number}", span = Span::mixed_site())
}

impl Body {
    /// Statements that move the variables into their fields.
    pub(super) fn pack(
        &self,
        slots: &[(VariableId, Slot)],
        holdings: &BTreeMap<VariableId, Holding>,
    ) -> TokenStream {
        let scope: Vec<_> = slots.iter().map(|(variable, _)| *variable).collect();
        let pack = |(variable, slot): &(VariableId, Slot)| {
            let (field, holding) = (field(*variable), &holdings[variable]);
            let value = match slot {
                Slot::Absent => return TokenStream::new(),
                Slot::Vacant => return self.vacate(*variable, holding, &scope),
                Slot::Value => self.place(*variable),
                // It is in its field already.
                Slot::Parked { origin, .. } if *holding == Holding::Parked(*origin) => {
                    return TokenStream::new();
                }
                Slot::Parked { arrivals, .. } => (arrivals.iter())
                    .map(|arrival| match arrival == holding {
                        true => self.park(*variable, holding, &scope),
                        false => quote!(::core::default::Default::default()),
                    })
                    .reduce(|a, b| quote!((#a, #b)))
                    .expect("a parked variable arrives somehow"),
            };
            quote!(let #field = #value;)
        };
        slots.iter().map(pack).collect()
    }

    /// Statements that declare a variable again, at the start of a segment.
    pub(super) fn unpack(&self, variable: VariableId, slot: &Slot) -> TokenStream {
        let name = &self.variables[variable].name;
        let mutability = self.variables[variable].mutable.then(|| quote!(mut));
        let (field, alias) = (field(variable), self.alias(variable));
        match slot {
            Slot::Absent => TokenStream::new(),
            Slot::Vacant => {
                let tie = self.tie(variable);
                quote!(#[allow(unused)] let #mutability #name; #alias #tie)
            }
            Slot::Value => quote!(#[allow(unused)] let #mutability #name = #field; #alias),
            Slot::Parked { .. } => quote!(let #field = #field;),
        }
    }

    /// A macro's body sees the variables of the place where it is defined,
    /// so one defined here still reaches the variable once it is shadowed.
    pub(super) fn alias(&self, variable: VariableId) -> Option<TokenStream> {
        let (name, alias) = (&self.variables[variable].name, self.alias_name(variable)?);
        Some(quote!(#[allow(unused)] macro_rules! #alias { () => { #name } }))
    }

    /// The name may be advice, because rustc quotes it when a partly moved variable is stored.
    fn alias_name(&self, variable: VariableId) -> Option<Ident> {
        let Variable { shadowed, used_in_part, .. } = self.variables[variable];
        match used_in_part {
            true => {
                Some(hidden("before_a_wait_end_its_borrows_and_move_all_of_it_or_none_", variable))
            }
            false => shadowed.then(|| hidden("local", variable)),
        }
    }

    fn place(&self, variable: VariableId) -> TokenStream {
        let name = &self.variables[variable].name;
        match self.alias_name(variable) {
            Some(mut alias) => {
                alias.set_span(generated(name.span()));
                quote_spanned!(alias.span()=> #alias!())
            }
            None => quote!(#name),
        }
    }

    fn park(&self, variable: VariableId, holding: &Holding, scope: &[VariableId]) -> TokenStream {
        let Holding::Value(uses) = holding else {
            return field(variable).into_token_stream();
        };
        if uses.contains(&Use::Moved) {
            let check = self.require_empty(variable, holding, scope);
            return quote!({ #check ::core::option::Option::None::<__coro::Gone> });
        }
        let place = self.place(variable);
        let verdict = self.verdict(variable, uses, scope);
        verdict::keep(&place, &verdict, self.variables[variable].name.span())
    }

    fn verdict(
        &self,
        variable: VariableId,
        uses: &BTreeSet<Use>,
        scope: &[VariableId],
    ) -> TokenStream {
        let repeat = |argument: &Argument| match argument {
            Argument::Literal(literal) => Some(literal.clone()),
            Argument::Variable(prefix, variable) if scope.contains(variable) => {
                let place = self.place(*variable);
                Some(quote!(#prefix #place))
            }
            _ => None,
        };
        verdict::after_uses(&self.place(variable), uses, &self.probes, repeat)
    }

    fn vacate(&self, variable: VariableId, holding: &Holding, scope: &[VariableId]) -> TokenStream {
        let (tie, check) = (self.tie(variable), self.require_empty(variable, holding, scope));
        quote!(#tie #check)
    }

    /// Only rustc's drop flags know whether a value is there, and they cannot be stored.
    fn require_empty(
        &self,
        variable: VariableId,
        holding: &Holding,
        scope: &[VariableId],
    ) -> Option<TokenStream> {
        let (Holding::Value(uses), false) = (holding, holding.is_empty()) else {
            return None;
        };
        let verdict = self.verdict(variable, uses, scope);
        let variable = &self.variables[variable];
        Some(verdict::require_gone(
            &verdict,
            variable.name.span(),
            &format!(
                "`{}` holds a value on only some paths through code that waits",
                variable.description
            ),
            match variable.description == "(temporary)" {
                true => "let the branches give values, and borrow after them",
                false => {
                    "`drop` it on the other paths too, or keep it in an `Option` and `take` it"
                }
            },
        ))
    }

    fn tie(&self, variable: VariableId) -> TokenStream {
        let (place, probe) = (self.place(variable), type_of(variable));
        quote!(if false { __coro::never(); #probe.tie(&#place); })
    }
}
