//! Walks code that has no waits, and records its [`Effect`].
//!
//! The code is left as it is, except where it leaves: `return`, `?`, and a
//! `break` or `continue` of something that was split.

mod macros;
mod names;

use std::mem;

use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{
    BinOp, Block, Error, Expr, Item, Lifetime, Local, Pat, Stmt, parse_quote, parse_quote_spanned,
};

pub use macros::{Known, as_expression, known};
pub use names::{Destination, Meaning, Names, Target};

use crate::ir::{Argument, Effect, Label, Probe, Use, VariableId};
use crate::pattern;
use crate::syntax::{self, Role, as_name, generated, peel};

pub struct Scanner<'a> {
    names: &'a mut Names,
    effects: Vec<Effect>,
    /// Inside a closure or an `async` block.
    capture: Option<Capture>,
    /// Inside code that `#[cfg]` may remove, where no move is certain.
    conditional: bool,
    /// Inside the value of a `return`, which no wait follows.
    returning: bool,
}

#[derive(Clone, Copy)]
struct Capture {
    by_move: bool,
    is_async: bool,
}

/// Runs `walk` and returns the effect of what it scanned.
pub fn scan(names: &mut Names, walk: impl FnOnce(&mut Scanner<'_>)) -> Effect {
    let mut scanner =
        Scanner { names, effects: Vec::new(), capture: None, conditional: false, returning: false };
    walk(&mut scanner);
    Effect::Sequence(scanner.effects)
}

impl Scanner<'_> {
    pub fn stmt(&mut self, stmt: &mut Stmt) {
        match stmt {
            Stmt::Local(local) => self.configured(has_cfg(&local.attrs), |this| {
                this.local(local);
                this.bind(&local.pat);
            }),
            Stmt::Expr(expr, _) => self.value(expr),
            Stmt::Macro(e) => self.configured(has_cfg(&e.attrs), |this| this.call(&mut e.mac)),
            Stmt::Item(Item::Macro(definition)) => self.unknown(definition.mac.tokens.clone()),
            Stmt::Item(_) => {}
        }
    }

    /// Scans a `let` up to the point where its names come into scope.
    pub fn local(&mut self, local: &mut Local) {
        let Some(init) = &mut local.init else { return };
        self.place(&mut init.expr);
        let mut outcomes = vec![self.nested(|this| this.matched(&mut init.expr, &local.pat))];
        if let Some((_, otherwise)) = &mut init.diverge {
            outcomes.push(self.nested(|this| {
                this.unmatched(&mut init.expr, &local.pat);
                this.value(otherwise);
                this.effects.push(Effect::Stop);
            }));
        }
        self.effects.push(Effect::OneOf(outcomes));
    }

    /// Scans an expression whose value is moved or copied.
    pub fn value(&mut self, expr: &mut Expr) {
        let conditional = has_cfg(syntax::attributes(expr));
        self.configured(conditional, |this| this.expression(expr));
    }

    fn expression(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Path(_) => self.used(expr, Use::Moved),
            Expr::Block(e) => match &e.label {
                Some(label) => {
                    let name = Some(label.name.clone());
                    self.breakable(name, None, |this, _| this.block(&mut e.block));
                }
                None => self.block(&mut e.block),
            },
            Expr::Unsafe(e) => self.block(&mut e.block),
            Expr::If(e) => self.branch(&mut e.cond, &mut e.then_branch, |this| {
                if let Some((_, otherwise)) = &mut e.else_branch {
                    this.value(otherwise);
                }
            }),
            Expr::Match(e) => self.arms(e),
            Expr::Loop(e) => self.repeat(&e.label, |this, _| this.block(&mut e.body)),
            Expr::While(e) => self.repeat(&e.label, |this, exit| {
                let leave = |this: &mut Self| this.effects.push(Effect::Break(exit));
                this.branch(&mut e.cond, &mut e.body, leave);
            }),
            Expr::ForLoop(e) => {
                self.value(&mut e.expr);
                self.repeat(&e.label, |this, exit| {
                    this.effects.push(Effect::Break(exit).optional());
                    this.bind(&e.pat);
                    this.block(&mut e.body);
                });
            }
            Expr::Binary(e) if matches!(e.op, BinOp::And(_) | BinOp::Or(_)) => {
                self.value(&mut e.left);
                self.maybe(|this| this.value(&mut e.right));
            }
            Expr::Closure(e) => self.captured(e.capture.is_some(), e.asyncness.is_some(), |this| {
                e.inputs.iter().for_each(|input| this.bind(input));
                this.value(&mut e.body);
            }),
            Expr::Async(e) => {
                self.captured(e.capture.is_some(), true, |this| this.block(&mut e.block));
            }
            Expr::Macro(e) => self.call(&mut e.mac),
            Expr::Await(e) if !self.capture.is_some_and(|capture| capture.is_async) => {
                self.misplaced_wait(e.await_token.span);
            }
            Expr::Break(_) | Expr::Continue(_) => self.jump(expr),
            Expr::Assign(e) => {
                let target = self.variable(&mut e.left);
                self.effects.extend(target.map(Effect::Mention));
                // `(a, _) = pair` is a pattern, which may leave parts behind.
                match peel(&mut e.left) {
                    Expr::Path(_) => self.value(&mut e.right),
                    left if syntax::is_projection(left) => self.value(&mut e.right),
                    _ => self.place(&mut e.right),
                }
                self.assigned(&mut e.left);
            }
            // Only a guard's comes here. If it moves a variable, keeping that fails to compile.
            Expr::Let(e) => {
                self.place(&mut e.expr);
                self.bind(&e.pat);
            }
            Expr::Field(e) => {
                self.used_in_part(&mut e.base);
                self.place(&mut e.base);
            }
            Expr::Reference(e) => self.borrowed(&mut e.expr),
            Expr::MethodCall(e) => self.method_call(e),
            _ => {
                let conditional = matches!(expr, Expr::Struct(e)
                    if e.fields.iter().any(|field| has_cfg(&field.attrs)));
                let returns = matches!(expr, Expr::Return(_)) && self.capture.is_none();
                let outer = self.returning;
                self.returning |= returns;
                self.configured(conditional, |this| {
                    for (operand, role) in syntax::operands(expr) {
                        match role {
                            Role::Value => this.value(operand),
                            _ => this.place(operand),
                        }
                    }
                });
                self.returning = outer;
                if self.capture.is_none() {
                    self.leave(expr);
                }
            }
        }
    }

    /// Scans an expression that is used where it lies, perhaps only in part.
    pub fn place(&mut self, expr: &mut Expr) {
        match peel(expr) {
            expr @ Expr::Path(_) => {
                if let Some(variable) = self.variable(expr) {
                    self.effects.push(Effect::Use(variable, Use::Borrowed));
                }
            }
            expr => self.value(expr),
        }
    }

    /// Scans an expression that is borrowed whole, so that a `move` closure takes it.
    fn borrowed(&mut self, expr: &mut Expr) {
        match peel(expr) {
            expr @ Expr::Path(_) => self.used(expr, Use::Borrowed),
            expr => self.value(expr),
        }
    }

    fn variable(&self, expr: &mut Expr) -> Option<VariableId> {
        self.names.variable(as_name(expr)?)
    }

    /// Records a use of the whole of `expr`, if that is a variable.
    fn used(&mut self, expr: &mut Expr, how: Use) {
        if let Some(variable) = self.variable(expr) {
            self.used_variable(variable, how);
        }
    }

    fn used_in_part(&mut self, expr: &mut Expr) {
        if let Some(variable) = self.variable(expr) {
            self.names.variables[variable].used_in_part = true;
        }
    }

    fn used_variable(&mut self, variable: VariableId, how: Use) {
        let how = match self.capture {
            _ if self.conditional => Use::Borrowed,
            Some(capture) if capture.by_move => Use::Moved,
            _ => how,
        };
        self.effects.push(Effect::Use(variable, how));
    }

    fn method_call(&mut self, call: &mut syn::ExprMethodCall) {
        self.place(&mut call.receiver);
        call.args.iter_mut().for_each(|arg| self.value(arg));
        if let Some(variable) = self.variable(&mut call.receiver) {
            // Every type has these two, and they take `self`.
            let how = if call.method == "into" || call.method == "try_into" {
                Use::Moved
            } else {
                let arguments = call.args.iter_mut().map(|arg| self.argument(arg)).collect();
                let name = call.method.clone();
                self.names.probe(Probe::Method { name, arguments })
            };
            self.used_variable(variable, how);
        }
    }

    fn argument(&self, expr: &mut Expr) -> Argument {
        if matches!(expr, Expr::Lit(_)) {
            return Argument::Literal(expr.to_token_stream());
        }
        let (prefix, expr) = match expr {
            Expr::Reference(syn::ExprReference { mutability, expr, .. }) => {
                (quote!(&#mutability), &mut **expr)
            }
            expr => (quote!(), expr),
        };
        (self.variable(expr))
            .map_or(Argument::Other, |variable| Argument::Variable(prefix, variable))
    }

    fn assigned(&mut self, target: &mut Expr) {
        let target = peel(target);
        match self.variable(target) {
            Some(variable) if self.capture.is_none() && !self.conditional => {
                self.effects.push(Effect::Assign(variable));
            }
            None if !syntax::is_projection(target) => {
                for (part, _) in syntax::operands(target) {
                    self.assigned(part);
                }
            }
            _ => self.place(target),
        }
    }

    /// Records what a match of `pattern` leaves of `scrutinee`.
    pub fn matched(&mut self, scrutinee: &mut Expr, pattern: &Pat) {
        let Some(variable) = self.variable(scrutinee) else {
            return;
        };
        let how = match pattern::nodes(pattern) {
            // A closure captures only the parts that a pattern binds.
            _ if self.capture.is_some() || self.conditional => Use::Borrowed,
            Some(nodes) if nodes.is_empty() => Use::Moved,
            Some(nodes) => self.names.probe(Probe::Pattern(nodes)),
            None => {
                self.used_in_part(scrutinee);
                Use::Borrowed
            }
        };
        self.effects.push(Effect::Use(variable, how));
    }

    /// Records what is left of `scrutinee` when `pattern` does not match.
    pub fn unmatched(&mut self, scrutinee: &mut Expr, pattern: &Pat) {
        if pattern::fails_only_on_none(pattern) && pattern::nodes(pattern).is_some() {
            self.matched(scrutinee, &parse_quote!(None));
        }
    }

    /// Scans an arm's guard, if it has one.
    pub fn guard(&mut self, arm: &mut Pat) -> Effect {
        self.nested(|this| {
            if let (pattern, Some(guard)) = pattern::split_guard(arm) {
                this.bind(pattern);
                syntax::conjuncts(guard).into_iter().for_each(|test| this.value(test));
            }
        })
    }

    fn arms(&mut self, e: &mut syn::ExprMatch) {
        self.place(&mut e.expr);
        let mut outcomes = Vec::new();
        for arm in &mut e.arms {
            let guard = self.guard(&mut arm.pat);
            self.effects.push(guard.optional());
            let in_guard = pattern::guard_patterns(&mut arm.pat);
            let (pattern, _) = pattern::split_guard(&mut arm.pat);
            outcomes.push(self.nested(|this| {
                this.matched(&mut e.expr, pattern);
                this.bind(pattern);
                in_guard.iter().for_each(|pattern| this.bind(pattern));
                this.value(&mut arm.body);
            }));
        }
        self.effects.push(Effect::OneOf(outcomes));
    }

    fn branch(&mut self, cond: &mut Expr, then: &mut Block, otherwise: impl FnOnce(&mut Self)) {
        let (done, failed) = (self.names.label(), self.names.label());
        let taken = self.nested(|this| {
            for conjunct in syntax::conjuncts(cond) {
                let Expr::Let(test) = conjunct else {
                    this.value(conjunct);
                    this.effects.push(Effect::Break(failed).optional());
                    continue;
                };
                this.place(&mut test.expr);
                this.maybe(|this| {
                    this.unmatched(&mut test.expr, &test.pat);
                    this.effects.push(Effect::Break(failed));
                });
                this.matched(&mut test.expr, &test.pat);
                this.bind(&test.pat);
            }
            this.block(then);
            this.effects.push(Effect::Break(done));
        });
        let both = vec![Effect::Scope(failed, taken.into()), self.nested(otherwise)];
        (self.effects).push(Effect::Scope(done, Effect::Sequence(both).into()));
    }

    fn repeat(&mut self, label: &Option<syn::Label>, body: impl FnOnce(&mut Self, Label)) {
        let next = self.names.label();
        let name = label.as_ref().map(|label| label.name.clone());
        self.breakable(name, Some(next), body);
    }

    fn breakable(
        &mut self,
        name: Option<Lifetime>,
        next: Option<Label>,
        body: impl FnOnce(&mut Self, Label),
    ) {
        let exit = self.names.label();
        self.names.targets.push(Target { name, exit, next, destination: None });
        let body = self.nested(|this| body(this, exit));
        self.names.targets.pop();
        self.effects.push(match next {
            Some(next) => body.looped(exit, next),
            None => Effect::Scope(exit, body.into()),
        });
    }

    fn jump(&mut self, expr: &mut Expr) {
        let span = generated(expr.span());
        let (name, mut value, continues) = match expr {
            Expr::Break(e) => (&e.label, e.expr.as_deref_mut(), false),
            Expr::Continue(e) => (&e.label, None, true),
            _ => return,
        };
        let target = self.names.targets.iter().rev().find(|target| match name {
            Some(name) => (target.name.as_ref())
                .is_some_and(|known| syntax::same_name(&known.ident, &name.ident)),
            None => target.next.is_some(),
        });
        let label = target.and_then(|to| if continues { to.next } else { Some(to.exit) });
        let (Some(target), Some(label)) = (target.cloned(), label) else {
            let message = "this is not inside a loop or a block that it can leave";
            return self.names.refuse(Error::new(span, message));
        };
        match target.destination {
            None => value.into_iter().for_each(|value| self.value(value)),
            Some(destination) => {
                let store = match (value.take(), destination) {
                    (Some(value), destination) => destination.store(value),
                    (None, Destination::Unit) => quote_spanned!(span=>),
                    (None, _) if continues => quote_spanned!(span=>),
                    (None, destination) => destination.store(quote_spanned!(span=> ())),
                };
                let mut store: Block = parse_quote!({ #store });
                self.block(&mut store);
                let (stmts, label) = (store.stmts, label.lifetime());
                *expr = Expr::Verbatim(quote_spanned!(span=> ({ #(#stmts)* break #label })));
            }
        }
        self.effects.push(Effect::Break(label));
    }

    /// Makes `return` and `?` end the coroutine, and not just the step.
    fn leave(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Return(e) => {
                let span = generated(e.return_token.span);
                let value = e.expr.take().map(ToTokens::into_token_stream);
                let value = value.unwrap_or_else(|| quote_spanned!(span=> ()));
                let done = quote_spanned!(span=> __Return(__coro::Step::Done(#value)));
                e.expr = Some(Box::new(Expr::Verbatim(done)));
                self.effects.push(Effect::Stop);
            }
            Expr::Try(e) => {
                let (span, operand) = (generated(e.question_token.span), &e.expr);
                *expr = parse_quote_spanned! {span=>
                    (match __coro::Try::branch(#operand) {
                        ::core::result::Result::Ok(output) => output,
                        ::core::result::Result::Err(residual) => {
                            let output = __coro::FromResidual::from_residual(residual);
                            return __Return(__coro::Step::Done(output));
                        }
                    })
                };
            }
            _ => {}
        }
    }

    /// A closure takes what it captures when it is made, whichever way its body goes.
    fn captured(&mut self, by_move: bool, is_async: bool, body: impl FnOnce(&mut Self)) {
        fn collect(effect: Effect, uses: &mut Vec<(VariableId, Use)>) {
            match effect {
                Effect::Use(variable, how) => uses.push((variable, how)),
                Effect::Sequence(all) | Effect::OneOf(all) => {
                    all.into_iter().for_each(|effect| collect(effect, uses));
                }
                Effect::Scope(_, inner) | Effect::Repeat(inner) => collect(*inner, uses),
                _ => {}
            }
        }

        let by_move = by_move || self.capture.is_some_and(|outer| outer.by_move);
        let outer = self.capture.replace(Capture { by_move, is_async });
        let targets = mem::take(&mut self.names.targets);
        let mut uses = Vec::new();
        collect(self.nested(body), &mut uses);
        (self.capture, self.names.targets) = (outer, targets);
        // The last use decides, so put the strongest there.
        uses.sort_by_key(|&(_, how)| (how == Use::Moved, how != Use::Borrowed));
        let uses = uses.into_iter();
        (self.effects).extend(uses.map(|(variable, how)| Effect::Use(variable, how)));
    }

    fn block(&mut self, block: &mut Block) {
        let effect = self.nested(|this| {
            for stmt in &block.stmts {
                if let Stmt::Item(Item::Fn(function)) = stmt {
                    this.names.introduce(&function.sig.ident, Meaning::Inner);
                }
            }
            let mut stmts = &mut block.stmts[..];
            while let Some((stmt, later)) = stmts.split_first_mut() {
                this.confine(stmt, later);
                this.stmt(stmt);
                stmts = later;
            }
        });
        self.effects.push(effect);
    }

    pub fn bind(&mut self, pattern: &Pat) {
        for binding in pattern::names(pattern).bindings {
            self.names.introduce(&binding.ident, Meaning::Inner);
        }
    }

    fn configured(&mut self, conditional: bool, walk: impl FnOnce(&mut Self)) {
        if !conditional {
            return walk(self);
        }
        let outer = mem::replace(&mut self.conditional, true);
        self.maybe(walk);
        self.conditional = outer;
    }

    fn maybe(&mut self, walk: impl FnOnce(&mut Self)) {
        let effect = self.nested(walk);
        self.effects.push(effect.optional());
    }

    /// Runs `walk` in a scope of its own, and returns its effect instead of recording it.
    fn nested(&mut self, walk: impl FnOnce(&mut Self)) -> Effect {
        let (outer, depth) = (mem::take(&mut self.effects), self.names.scope.len());
        walk(self);
        self.names.scope.truncate(depth);
        Effect::Sequence(mem::replace(&mut self.effects, outer))
    }

    fn misplaced_wait(&mut self, span: proc_macro2::Span) {
        let message = if self.capture.is_some() {
            "a closure or an `async` block cannot suspend the coroutine around it; \
             write a loop, or move this into a `#[coro]` function and await that"
        } else {
            "`#[coro]` cannot wait inside a macro call or a match guard; \
             bind the result with `let` first"
        };
        self.names.refuse(Error::new(span, message));
    }
}

pub fn has_cfg(attributes: &[syn::Attribute]) -> bool {
    let is_cfg = |path: &syn::Path| path.is_ident("cfg") || path.is_ident("cfg_attr");
    attributes.iter().any(|attribute| is_cfg(attribute.path()))
}
