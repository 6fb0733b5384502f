//! Waits inside expressions. Each is pulled out in front, after the operands that precede it.

use proc_macro2::{Span, TokenTree};
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::{Error, Expr, parse_quote};

use super::control::is_control;
use super::{Lowerer, moved};
use crate::emit::verdict;
use crate::ir::{self, Effect, Kind, Wait};
use crate::scan::{Meaning, scan};
use crate::syntax::{
    Role, as_name, attributes, each_token, generated, is_compound_assignment, is_literal, operands,
    peel, root, take, waits,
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
        self.keep_temporaries(&mut operand);
        let effect = scan(&mut self.names, |scanner| scanner.value(&mut operand));
        let wait = Wait { operand: operand.into_token_stream(), is_await, span };
        self.push(Kind::Wait(wait), effect);
        let answer = ir::answer();
        moved(&self.name_value("answer", parse_quote!(#answer)), span)
    }

    pub(super) fn split_operands(&mut self, expr: &mut Expr, is_tail: bool) {
        self.check_cfg(attributes(expr));
        if let Expr::Binary(e) = expr
            && is_compound_assignment(e.op)
            && !is_inert_place(&mut e.left)
        {
            // Which side runs first depends on the types.
            self.refuse_operand(&e.left);
        }
        let method = match expr {
            Expr::MethodCall(e) => Some((e.method.clone(), e.args.len())),
            _ => None,
        };
        let mut all = operands(expr);
        let Some(last) = all.iter().rposition(|(operand, _)| waits(operand)) else {
            // The wait is in a guard, where scanning reports it.
            return;
        };
        let outer_operands = self.pending_operands;
        let mut receiver = None;
        for index in 0..=last {
            let ((operand, role), later) = all[index..=last].split_first_mut().expect("in range");
            **operand = self.value(take(operand));
            match *role {
                _ if index == last => {}
                Role::Value => self.hold_value(operand, is_tail),
                Role::Callee if matches!(operand, Expr::Path(_)) && !self.is_local(operand) => {}
                _ => {
                    let is_temporary = self.hold_place(operand, later);
                    if *role == Role::Receiver && !is_literal(operand) {
                        receiver = Some((operand.clone(), is_temporary, self.temporaries.len()));
                    }
                }
            }
        }
        // The operands in variables must not be moved out while a temporary can still follow them.
        if is_tail && self.pending_operands > 0 && self.temporaries.len() > self.pending_operands {
            for (operand, _) in all[last..].iter_mut().filter(|(_, role)| *role == Role::Value) {
                self.hold_value(operand, true);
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

    /// Evaluates an operand now, because a wait comes before its use.
    fn hold_value(&mut self, operand: &mut Expr, among_temporaries: bool) {
        if is_literal(operand) {
            return;
        }
        // Nothing can change a place while it is borrowed, so the borrow can begin after the wait.
        if let Expr::Reference(e) = peel(operand) {
            self.hold_place(&mut e.expr, &[]);
            return;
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
    }

    /// Leaves a place to be used after the wait, if nobody could tell. Returns
    /// whether it is a temporary.
    fn hold_place(&mut self, place: &mut Expr, later: &[(&mut Expr, Role)]) -> bool {
        let original = place.clone();
        let is_temporary = self.settle(place);
        let is_part = !matches!(peel(place), Expr::Path(_));
        let name = as_name(root(place)).cloned();
        let may_change = match name.as_ref().and_then(|name| self.names.meaning(name)) {
            Some(Meaning::Context) => true,
            Some(Meaning::Variable(variable)) => {
                let mut named_later = false;
                for (operand, _) in later {
                    each_token(operand.to_token_stream(), &mut |_, token| {
                        named_later |=
                            matches!(token, TokenTree::Ident(word) if Some(word) == name.as_ref());
                    });
                }
                named_later && (is_part || self.names.variables[variable].mutable)
            }
            _ => false,
        };
        if may_change || !is_literal(place) && !is_inert_place(place) {
            self.refuse_operand(&original);
        }
        is_temporary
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

/// Whether finding this place runs no code: a variable, its fields, or what it points to.
fn is_inert_place(place: &mut Expr) -> bool {
    match peel(place) {
        Expr::Path(_) => true,
        Expr::Field(e) => is_inert_place(&mut e.base),
        Expr::Unary(e) => matches!(e.op, syn::UnOp::Deref(_)) && as_name(&mut e.expr).is_some(),
        _ => false,
    }
}
