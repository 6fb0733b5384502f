//! Temporaries that are alive at a wait.
//!
//! A value that is used as a place, as in `&make()` or `make().len()`, lives to
//! the end of its statement. If that statement waits, the value is assigned, at
//! the point where it was made, to a variable whose scope is the statement.

use std::mem;

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, Expr, Local, Pat, parse_quote, parse_quote_spanned};

use super::Lowerer;
use crate::ir::{Stmt, VariableId};
use crate::pattern;
use crate::scan::{Known, known};
use crate::syntax::{
    Role, generated, is_camel_case, is_literal, is_projection, last_name, operands, peel, root,
    take, waits, without_brackets,
};

impl Lowerer {
    /// Lowers something at whose end temporaries are dropped.
    pub(super) fn statement(&mut self, write: impl FnOnce(&mut Self)) {
        let (temporaries, stmts) = self.collect(write);
        if temporaries.is_empty() {
            return self.out.stmts.extend(stmts);
        }
        self.scope(|this, _| {
            this.declare_temporaries(&temporaries);
            this.out.stmts.extend(stmts);
        });
    }

    /// Returns the temporaries that `write` made and the statements that it wrote.
    pub(super) fn collect(
        &mut self,
        write: impl FnOnce(&mut Self),
    ) -> (Vec<VariableId>, Vec<Stmt>) {
        let temporaries = mem::take(&mut self.temporaries);
        let stmts = mem::take(&mut self.out.stmts);
        let operands = mem::take(&mut self.pending_operands);
        write(self);
        self.pending_operands = operands;
        (mem::replace(&mut self.temporaries, temporaries), mem::replace(&mut self.out.stmts, stmts))
    }

    pub(super) fn declare_temporaries(&mut self, temporaries: &[VariableId]) {
        for &temporary in temporaries {
            self.declare_empty(temporary, None);
        }
    }

    /// Lowers what a pattern is matched against to a place. Also returns whether it is a temporary.
    pub(super) fn scrutinee(&mut self, expr: Expr) -> (Expr, bool) {
        let mut place = self.value(expr);
        let is_temporary = self.settle(&mut place) && !is_projection(peel(&mut place));
        (place, is_temporary)
    }

    /// Evaluates the value that `place` lies in, if it lies in one and not in a variable.
    pub(super) fn settle(&mut self, place: &mut Expr) -> bool {
        let is_temporary = self.makes_temporary(root(place));
        if let Some(first) = self.keep_place(place) {
            self.plain(first);
        }
        is_temporary
    }

    /// Rewrites an expression without waits so that its temporaries outlast a wait after it.
    pub(super) fn keep_temporaries(&mut self, expr: &mut Expr) {
        if let Expr::Macro(e) = expr {
            return self.keep_in_macro(&mut e.mac);
        }
        let mut first = None;
        for (index, (operand, role)) in operands(expr).into_iter().enumerate() {
            match role {
                Role::Value => self.keep_temporaries(operand),
                Role::Callee if matches!(operand, Expr::Path(_)) => {}
                Role::Target if !is_projection(peel(operand)) => {}
                _ if index == 0 => first = self.keep_place(operand),
                // This runs after other operands, so it cannot move to the front.
                _ => {
                    let is_temporary = self.makes_temporary(root(operand));
                    if let Some(before) = self.keep_place(operand) {
                        let mutability = is_temporary.then(|| quote!(mut));
                        *operand = parse_quote!((*{ #before &#mutability #operand }));
                    }
                }
            }
        }
        if let Some(first) = first {
            *expr = parse_quote!(({ #first #expr }));
        }
    }

    /// Returns a statement that must run just before `place` is evaluated.
    fn keep_place(&mut self, place: &mut Expr) -> Option<TokenStream> {
        let place = peel(place);
        if is_projection(place) {
            let mut parts = operands(place).into_iter();
            let first = self.keep_place(parts.next()?.0);
            parts.for_each(|(index, _)| self.keep_temporaries(index));
            return first;
        }
        if !self.makes_temporary(place) {
            return self.check_constant(place);
        }
        self.keep_temporaries(place);
        let (variable, name) = self.names.hide("temporary", place.span());
        self.temporaries.push(variable);
        let value = mem::replace(place, parse_quote!(#name));
        Some(quote!(#name = #value;))
    }

    fn makes_temporary(&self, root: &mut Expr) -> bool {
        !self.is_local(root)
            && match root {
                Expr::Path(e) => is_camel_case(&e.path),
                _ => !is_literal(root),
            }
    }

    /// A static and a constant look alike, but a constant with a destructor is a temporary.
    fn check_constant(&self, root: &mut Expr) -> Option<TokenStream> {
        let span = generated(root.span());
        (matches!(root, Expr::Path(_)) && !self.is_local(root))
            .then(|| quote_spanned!(span=> __coro::bind_this_constant_with_let(&#root);))
    }

    fn keep_in_macro(&mut self, call: &mut syn::Macro) {
        let tokens = &call.tokens;
        match (known(call), syn::parse2::<Expr>(quote!([#tokens]))) {
            (Some(Known::Vec), Ok(mut array)) => {
                self.keep_temporaries(&mut array);
                call.tokens = without_brackets(&array);
            }
            (Some(Known::Vec | Known::Write) | None, _) => self.names.refuse(Error::new_spanned(
                &call.path,
                "this macro may make temporaries that live across a wait; \
                 bind its result with `let` first",
            )),
            (Some(_), _) => {}
        }
    }

    /// Names the temporaries that a `let` extends to the end of the block, as in `let a = &make();`.
    ///
    /// Returns whether a macro might have extended one more.
    pub(super) fn extend_temporaries(&mut self, local: &mut Local) -> bool {
        let Some(init) = &mut local.init else {
            return false;
        };
        let mut suspect = false;
        let bindings = pattern::names(&local.pat).bindings;
        if bindings.iter().any(|binding| binding.by_ref.is_some()) {
            if let Some(first) = self.extend_place(&mut init.expr, &mut suspect) {
                self.plain(quote!(#first;));
            }
        } else {
            self.extend(&mut init.expr, &mut suspect);
        }
        suspect
    }

    /// An operand that precedes a wait is lowered with temporaries that end with the statement.
    pub(super) fn refuse_extension_before_wait(&mut self, value: &mut Expr) {
        let mut parts = match root(value) {
            borrow @ (Expr::Reference(_) | Expr::RawAddr(_)) => {
                vec![operands(borrow).swap_remove(0).0]
            }
            value => extending_operands(value),
        };
        let Some(last) = parts.iter().rposition(|part| waits(part)) else { return };
        for part in &parts[..last] {
            let trial = self.block(|this| this.extend(&mut Expr::clone(part), &mut false));
            if !trial.stmts.is_empty() {
                let message = "`let` keeps this temporary to the end of the block, \
                               and a wait follows it; bind the result of the wait with `let` first";
                self.names.refuse(Error::new_spanned(part, message));
            }
        }
        self.refuse_extension_before_wait(parts.swap_remove(last));
    }

    /// Follows the language's rules for which expressions are extending.
    fn extend(&mut self, expr: &mut Expr, suspect: &mut bool) {
        let parts: Vec<&mut Expr> = match expr {
            Expr::Reference(_) | Expr::RawAddr(_) => {
                let place = operands(expr).swap_remove(0).0;
                if let Some(first) = self.extend_place(place, suspect) {
                    // A block would end the value's own temporaries too soon.
                    *expr = parse_quote!((#first, #expr).1);
                }
                return;
            }
            Expr::Macro(e) if known(&e.mac).is_none() => {
                *suspect = true;
                let span = generated(e.span());
                *expr = parse_quote_spanned!(span=> __coro::value(#e));
                return;
            }
            Expr::Block(e) => tail(&mut e.block).into_iter().collect(),
            Expr::Unsafe(e) => tail(&mut e.block).into_iter().collect(),
            Expr::If(e) => (tail(&mut e.then_branch).into_iter())
                .chain(e.else_branch.iter_mut().map(|(_, otherwise)| &mut **otherwise))
                .collect(),
            Expr::Match(e) => e.arms.iter_mut().map(|arm| &mut *arm.body).collect(),
            _ => extending_operands(expr),
        };
        for part in parts {
            self.extend(part, suspect);
        }
    }

    /// Returns an expression that must run just before `place` is evaluated.
    fn extend_place(&mut self, place: &mut Expr, suspect: &mut bool) -> Option<TokenStream> {
        let root = root(place);
        if !self.makes_temporary(root) {
            // A name here may also be a local of a block around it, which is not in scope yet.
            let check = self.check_constant(root).filter(|_| is_capitalised(root))?;
            return Some(quote!({ #check }));
        }
        self.extend(root, suspect);
        let name = self.reserve("temporary", root.span(), None);
        let value = take(root);
        *root = parse_quote!(#name);
        Some(quote!(#name = #value))
    }

    /// A macro was kept from extending its temporaries. If it needed to, this use fails to compile.
    pub(super) fn check_extension(&mut self, suspect: bool, pattern: &Pat) {
        if suspect {
            for binding in pattern::names(pattern).bindings {
                let name = binding.ident;
                self.plain(quote!(let _ = &#name;));
            }
        }
    }
}

/// The operands that are extending if `expr` is.
fn extending_operands(expr: &mut Expr) -> Vec<&mut Expr> {
    match expr {
        Expr::Call(e) if !is_capitalised(&e.func) => Vec::new(),
        Expr::Array(_)
        | Expr::Call(_)
        | Expr::Cast(_)
        | Expr::Group(_)
        | Expr::Paren(_)
        | Expr::Struct(_)
        | Expr::Tuple(_) => (operands(expr).into_iter())
            .filter_map(|(part, role)| (role == Role::Value).then_some(part))
            .collect(),
        _ => Vec::new(),
    }
}

fn is_capitalised(expr: &Expr) -> bool {
    matches!(expr, Expr::Path(e) if last_name(&e.path).starts_with(char::is_uppercase))
}

fn tail(block: &mut syn::Block) -> Option<&mut Expr> {
    let last = block.stmts.last_mut()?;
    if let syn::Stmt::Macro(call) = last
        && call.semi_token.is_none()
    {
        *last = syn::Stmt::Expr(parse_quote!(#call), None);
    }
    match last {
        syn::Stmt::Expr(tail, None) => Some(tail),
        _ => None,
    }
}
