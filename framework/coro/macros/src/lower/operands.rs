//! Waits inside expressions. Each is pulled out in front, after the operands that precede it.

use proc_macro2::{Ident, Span};
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::{Error, Expr, parse_quote};

use super::control::is_control;
use super::{Lowerer, moved};
use crate::emit::{checks, verdict};
use crate::function::SELF;
use crate::ir::{self, Deferred, Effect, Kind, Wait};
use crate::scan::{Meaning, scan};
use crate::syntax::{
    Role, as_name, attributes, generated, is_compound_assignment, is_literal, is_projection,
    mentions, operands, peel, root, take, waits,
};

impl Lowerer {
    /// Writes out all of `expr` up to its last wait, and returns what remains to be evaluated.
    pub(super) fn value(&mut self, mut expr: Expr) -> Expr {
        if !waits(&expr) {
            return expr;
        }
        if is_control(&expr) {
            return self.control_value(expr, None, false);
        }
        if matches!(expr, Expr::Await(_) | Expr::Macro(_)) {
            self.check_cfg(attributes(&expr));
        }
        match expr {
            Expr::Await(e) => self.wait(*e.base, true, e.await_token.span),
            Expr::Macro(e) => {
                let operand = match e.mac.tokens.is_empty() {
                    true => Ok(parse_quote!(())),
                    false => e.mac.parse_body(),
                };
                let operand = operand.unwrap_or_else(|error| {
                    let message = "`yield_!` takes one value; put several in a tuple";
                    self.names.refuse(Error::new(error.span(), message));
                    parse_quote!(())
                });
                self.wait(operand, false, e.mac.path.span())
            }
            _ => {
                self.split_operands(&mut expr, false);
                expr
            }
        }
    }

    fn wait(&mut self, operand: Expr, is_await: bool, span: Span) -> Expr {
        let mut operand = self.value(operand);
        if is_await && self.is_own_call(peel(&mut operand)) {
            self.names.refuse(Error::new_spanned(
                &operand,
                "a frame cannot hold itself; await a `Box<dyn Coroutine<..>>`, \
                 or write the full path if this is another function",
            ));
        }
        self.keep_temporaries(&mut operand);
        let effect = scan(&mut self.names, |scanner| scanner.value(&mut operand));
        let wait = Wait { operand: operand.into_token_stream(), is_await, span };
        self.push(Kind::Wait(wait), effect);
        let answer = ir::answer();
        moved(&self.name_value("answer", parse_quote!(#answer)), span)
    }

    fn is_own_call(&self, expr: &mut Expr) -> bool {
        match expr {
            Expr::MethodCall(e) => {
                e.method == self.function
                    && as_name(&mut e.receiver).is_some_and(|name| name == SELF)
            }
            Expr::Call(e) if !self.is_local(&mut e.func.clone()) => {
                let Expr::Path(callee) = peel(&mut e.func) else { return false };
                match &callee.path.segments.iter().map(|s| &s.ident).collect::<Vec<_>>()[..] {
                    [name] => **name == self.function && !self.is_method,
                    [owner, name] => **name == self.function && *owner == "Self",
                    _ => false,
                }
            }
            _ => false,
        }
    }

    pub(super) fn split_operands(&mut self, expr: &mut Expr, is_tail: bool) {
        self.check_cfg(attributes(expr));
        if let Expr::Binary(e) = expr
            && is_compound_assignment(e.op)
        {
            // Which side runs first depends on the types.
            match is_inert_place(&mut e.left) {
                true => self.check_bases(&mut e.left),
                false => self.refuse_operand(&e.left),
            }
        }
        // Operators take their left operand as it is.
        let dereferences = !matches!(expr, Expr::Binary(_));
        let method = match expr {
            Expr::MethodCall(e) => Some((e.method.clone(), e.args.len())),
            _ => None,
        };
        let mut all = operands(expr);
        let Some(last) = all.iter().rposition(|(operand, _)| waits(operand)) else {
            // The wait is in a guard, where scanning reports it.
            return;
        };
        let arity = all.len() - 1;
        let outer_operands = self.pending_operands;
        let mut receiver = None;
        for index in 0..=last {
            let ((operand, role), later) = all[index..=last].split_first_mut().expect("in range");
            **operand = self.value(take(operand));
            match *role {
                _ if index == last => {}
                Role::Value => {
                    let span = operand.span();
                    if let Some(name) = self.hold_value(operand, later, is_tail)
                        && dereferences
                    {
                        let place = name.into_token_stream();
                        self.defer(Deferred { place, span, is_value: true, may_be_written: false });
                    }
                }
                Role::Callee if matches!(operand, Expr::Path(_)) && !self.is_local(operand) => {}
                _ => {
                    let is_temporary =
                        self.hold_place(operand, later, dereferences && *role != Role::Callee);
                    if *role == Role::Callee {
                        self.push(Kind::Plain(checks::reusable(operand, arity)), Effect::NONE);
                    }
                    if *role == Role::Receiver && !is_literal(operand) {
                        receiver = Some((operand.clone(), is_temporary, self.temporaries.len()));
                    }
                }
            }
        }
        // The operands in variables must not be moved out while a temporary can still follow them.
        if is_tail && self.pending_operands > 0 && self.temporaries.len() > self.pending_operands {
            for (operand, _) in all[last..].iter_mut().filter(|(_, role)| *role == Role::Value) {
                self.hold_value(operand, &[], true);
            }
        }
        self.pending_operands = outer_operands;
        if let Expr::Struct(e) = expr {
            // Shorthand cannot show an operand that was replaced.
            for field in e.fields.iter_mut().filter(|field| !matches!(field.expr, Expr::Path(_))) {
                field.colon_token.get_or_insert_default();
            }
        }

        // A method that takes `self` would have moved its receiver before the wait, which
        // changes the order of drops unless the receiver was the newest value anyway.
        if let (Some((name, arity)), Some((receiver, is_temporary, count))) = (method, receiver)
            && !(is_temporary
                && (is_tail || outer_operands == 0 && count == self.temporaries.len()))
        {
            let check = verdict::refuse_if_consumed(&receiver, &name, arity);
            self.push(Kind::Plain(check), Effect::NONE);
        }
    }

    /// Evaluates an operand now, because a wait comes before its use. Returns its variable.
    fn hold_value(
        &mut self,
        operand: &mut Expr,
        later: &[(&mut Expr, Role)],
        among_temporaries: bool,
    ) -> Option<Ident> {
        if is_literal(operand) {
            return None;
        }
        // Nothing can change a variable while it is borrowed, so the borrow can begin after the
        // wait. A part may lie behind a reference, which can change.
        if let Expr::Reference(e) = peel(operand) {
            let later = if is_projection(peel(&mut e.expr)) { later } else { &[] };
            self.hold_place(&mut e.expr, later, true);
            return None;
        }
        self.keep_temporaries(operand);
        let span = generated(operand.span());
        let value = take(operand);
        let name = if among_temporaries {
            let (variable, name) = self.names.hide("operand", span);
            self.temporaries.push(variable);
            self.plain(quote!(#name = #value;));
            name
        } else {
            self.name_value("operand", value)
        };
        *operand = moved(&name, span);
        self.pending_operands += 1;
        Some(name)
    }

    /// Leaves a place to be used after the wait, if nobody could tell. Returns
    /// whether it is a temporary.
    fn hold_place(
        &mut self,
        place: &mut Expr,
        later: &[(&mut Expr, Role)],
        dereferenced: bool,
    ) -> bool {
        let original = place.clone();
        let is_temporary = self.settle(place);
        let is_part = !matches!(peel(place), Expr::Path(_));
        let name = as_name(root(place)).cloned();
        let named_later = name.as_ref().is_some_and(|name| {
            later.iter().any(|(operand, _)| mentions(&**operand, &name.to_string()))
        });
        let may_change = match name.as_ref().and_then(|name| self.names.meaning(name)) {
            Some(Meaning::Context) => true,
            Some(Meaning::Variable(variable)) => {
                named_later && (is_part || self.names.variables[variable].mutable)
            }
            _ => false,
        };
        if may_change || !is_literal(place) && !is_inert_place(place) {
            self.refuse_operand(&original);
        } else if !is_literal(place) {
            self.check_bases(place);
            if dereferenced {
                self.check_deref(place, named_later);
            }
        }
        is_temporary
    }

    /// Checks each place that `place` is reached through.
    fn check_bases(&mut self, place: &mut Expr) {
        let place = peel(place);
        if is_projection(place) {
            let base = operands(place).swap_remove(0).0;
            self.check_bases(base);
            self.check_deref(base, false);
        }
    }

    fn check_deref(&mut self, place: &Expr, may_be_written: bool) {
        let (span, place) = (place.span(), quote!((#place)));
        self.defer(Deferred { place, span, is_value: false, may_be_written });
    }

    fn defer(&mut self, operand: Deferred) {
        self.push(Kind::Deferred(operand), Effect::NONE);
    }

    pub(super) fn is_local(&self, expr: &mut Expr) -> bool {
        as_name(expr).is_some_and(|name| self.names.meaning(name).is_some())
    }

    fn refuse_operand(&mut self, operand: &Expr) {
        self.names.refuse(Error::new_spanned(
            quote!(#operand),
            "this is evaluated before a wait and used after it; \
             bind the result of the wait with `let` first",
        ));
    }
}

/// Whether finding this place runs no code but `Deref`: a variable, its fields, or what it points to.
fn is_inert_place(place: &mut Expr) -> bool {
    match peel(place) {
        Expr::Path(_) => true,
        Expr::Field(e) => is_inert_place(&mut e.base),
        Expr::Unary(e) => matches!(e.op, syn::UnOp::Deref(_)) && as_name(&mut e.expr).is_some(),
        _ => false,
    }
}
