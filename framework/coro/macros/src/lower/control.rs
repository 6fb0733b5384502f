//! Blocks, branches and loops that contain a wait.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::{BinOp, Error, Expr, ExprIf, ExprMatch, Pat, Type, parse_quote, parse_quote_spanned};

use super::{Lowerer, moved};
use crate::ir::{Arm, Effect, Head, Kind, Label};
use crate::pattern;
use crate::scan::{Destination, Target, scan};
use crate::syntax::{attributes, block_expr, conjuncts, generated, peel, take, waits};

/// Whether a wait in `expr` runs only on some paths, or in a scope of its own.
pub fn is_control(expr: &Expr) -> bool {
    match expr {
        Expr::Binary(e) => matches!(e.op, BinOp::And(_) | BinOp::Or(_)),
        Expr::Match(e) => e.arms.iter().any(|arm| waits(&arm.body)),
        Expr::Block(_)
        | Expr::ForLoop(_)
        | Expr::If(_)
        | Expr::Loop(_)
        | Expr::Unsafe(_)
        | Expr::While(_) => true,
        _ => false,
    }
}

impl Lowerer {
    /// Evaluates `expr` into `destination`, then drops its temporaries.
    pub(super) fn evaluate(&mut self, mut expr: Expr, destination: &Destination) {
        self.statement(|this| {
            if waits(&expr) && is_control(peel(&mut expr)) {
                return this.control(take(peel(&mut expr)), destination, true);
            }
            let value = this.value(expr);
            this.plain(destination.store(value));
        });
    }

    /// As [`Self::evaluate`], for the last expression of a block. There, and only there, rustc
    /// drops the outermost operands among the temporaries, and not before them.
    pub(super) fn tail(&mut self, mut expr: Expr, destination: &Destination) {
        let mut expr = take(peel(&mut expr));
        if is_control(&expr) || matches!(expr, Expr::Await(_) | Expr::Macro(_)) {
            return self.evaluate(expr, destination);
        }
        self.statement(|this| {
            this.split_operands(&mut expr, true);
            this.plain(destination.store(quote!({ #expr })));
        });
    }

    /// Evaluates `expr` into a new variable. A known type lets the arms of a branch coerce to it.
    pub(super) fn control_value(
        &mut self,
        expr: Expr,
        ty: Option<&Type>,
        ends_statement: bool,
    ) -> Expr {
        let span = expr.span();
        let result = self.reserve("value", span, ty);
        self.control(expr, &Destination::Variable(result.clone()), ends_statement);
        moved(&result, generated(span))
    }

    /// `ends_statement` says that nothing runs between the end of `expr` and the drop of its temporaries.
    fn control(&mut self, expr: Expr, destination: &Destination, ends_statement: bool) {
        self.check_cfg(attributes(&expr));
        let span = generated(expr.span());
        match expr {
            Expr::Block(e) => self.scope(|this, exit| {
                let depth = this.names.targets.len();
                if e.label.is_some() {
                    this.enter(e.label, exit, None, destination);
                }
                this.stmts(e.block.stmts, destination);
                this.names.targets.truncate(depth);
            }),
            Expr::If(e) => self.branch(e, destination),
            Expr::Match(e) => self.arms(e, destination, ends_statement),
            Expr::Loop(e) => {
                let (exit, next) = (self.names.label(), self.names.label());
                self.enter(e.label, exit, Some(next), destination);
                let body = self.block(|this| this.stmts(e.body.stmts, &Destination::Unit));
                self.names.targets.pop();
                self.push(Kind::Loop { exit, next, body }, Effect::NONE);
            }
            Expr::While(e) => {
                let (label, cond, body) = (e.label, e.cond, e.body);
                let expr = parse_quote_spanned! {span=>
                    #label loop { if #cond #body else { break } }
                };
                self.control(expr, destination, ends_statement);
            }
            Expr::ForLoop(e) => {
                let (label, pattern, source, body) = (e.label, e.pat, e.expr, e.body);
                let span = generated(source.span());
                let iterator = Ident::new("__iterator", span);
                let expr = parse_quote_spanned! {span=>
                    match ::core::iter::IntoIterator::into_iter(#source) {
                        mut #iterator => #label loop {
                            match ::core::iter::Iterator::next(&mut #iterator) {
                                ::core::option::Option::None => break,
                                ::core::option::Option::Some(#pattern) => #body,
                            }
                        },
                    }
                };
                self.evaluate(expr, destination);
            }
            Expr::Binary(e) => {
                let is_or = matches!(e.op, BinOp::Or(_));
                let right = |this: &mut Self| this.evaluate(*e.right, destination);
                let decided = |this: &mut Self| this.plain(destination.store(is_or));
                match is_or {
                    true => self.test(*e.left, decided, right),
                    false => self.test(*e.left, right, decided),
                }
            }
            Expr::Unsafe(e) => {
                let message = "an `unsafe` block cannot hold a wait; end it before the wait";
                (self.names).refuse(Error::new_spanned(e.unsafe_token, message));
            }
            _ => unreachable!("`is_control` lists the same expressions"),
        }
    }

    fn enter(
        &mut self,
        name: Option<syn::Label>,
        exit: Label,
        next: Option<Label>,
        to: &Destination,
    ) {
        self.names.targets.push(Target {
            name: name.map(|label| label.name),
            exit,
            next,
            destination: Some(to.clone()),
        });
    }

    fn branch(&mut self, mut e: ExprIf, destination: &Destination) {
        let block = e.then_branch;
        let then = |this: &mut Self| this.evaluate(block_expr(block), destination);
        let otherwise = |this: &mut Self| match e.else_branch {
            Some((_, otherwise)) => this.evaluate(*otherwise, destination),
            None => this.finish(destination),
        };
        if !(conjuncts(&mut e.cond).iter()).any(|conjunct| matches!(conjunct, Expr::Let(_))) {
            return self.test(*e.cond, then, otherwise);
        }
        // The scrutinees' temporaries are dropped before the `else` runs.
        let mut chain: Vec<_> = conjuncts(&mut e.cond).into_iter().map(take).collect();
        chain.reverse();
        self.scope(|this, done| {
            this.chain(chain, |this| {
                then(this);
                this.leave(done);
            });
            otherwise(this);
        });
    }

    /// Runs `then` if all of `conjuncts` hold, of which the last is tried first.
    fn chain(&mut self, mut conjuncts: Vec<Expr>, then: impl FnOnce(&mut Self)) {
        match conjuncts.pop() {
            None => then(self),
            Some(Expr::Let(test)) => self.statement(|this| {
                let (mut place, is_temporary) = this.scrutinee(*test.expr);
                let head = scan(&mut this.names, |scanner| scanner.place(&mut place));
                let unmatched = scan(&mut this.names, |s| s.unmatched(&mut place, &test.pat));
                let success = this.pattern_arm(&mut place, is_temporary, *test.pat, |this| {
                    this.chain(conjuncts, then);
                });
                let failure = this.arm(TokenStream::new(), unmatched, |_| {});
                let pattern = &success.pattern;
                let condition = Head::If(quote!(let #pattern = #place));
                this.push(Kind::Branch(condition, vec![success, failure]), head);
            }),
            Some(condition) => self.test(condition, |this| this.chain(conjuncts, then), |_| {}),
        }
    }

    fn test(
        &mut self,
        mut condition: Expr,
        then: impl FnOnce(&mut Self),
        otherwise: impl FnOnce(&mut Self),
    ) {
        if waits(&condition) {
            let result = self.reserve("condition", condition.span(), None);
            self.evaluate(condition, &Destination::Variable(result.clone()));
            condition = parse_quote!(#result);
        }
        let head = scan(&mut self.names, |scanner| scanner.value(&mut condition));
        let arms = vec![
            self.arm(TokenStream::new(), Effect::NONE, then),
            self.arm(TokenStream::new(), Effect::NONE, otherwise),
        ];
        self.push(Kind::Branch(Head::If(condition.into_token_stream()), arms), head);
    }

    fn arms(&mut self, e: ExprMatch, destination: &Destination, ends_statement: bool) {
        let (mut place, is_temporary) = self.scrutinee(*e.expr);
        let mut head = vec![scan(&mut self.names, |scanner| scanner.place(&mut place))];
        let mut arms = Vec::new();
        for mut arm in e.arms {
            self.check_cfg(&arm.attrs);
            if let (Some(test), true) =
                (pattern::guard_patterns(&mut arm.pat).first(), waits(&arm.body))
            {
                let message =
                    "an arm with an `if let` guard cannot wait; move the `if let` into the arm";
                self.names.refuse(Error::new_spanned(test, message));
            }
            let mut guard = Effect::NONE;
            scan(&mut self.names, |s| guard = s.guard(&mut arm.pat));
            head.push(guard.optional());
            // The parts that `_` leaves are dropped with the arm, so nothing may follow it.
            let keep_rest = ends_statement && is_temporary && waits(&arm.body);
            arms.push(self.pattern_arm(&mut place, keep_rest, arm.pat, |this| {
                this.evaluate(*arm.body, destination);
            }));
        }
        let kind = Kind::Branch(Head::Match(place.into_token_stream()), arms);
        self.push(kind, Effect::Sequence(head));
    }

    fn pattern_arm(
        &mut self,
        scrutinee: &mut Expr,
        keep_rest: bool,
        mut guarded: Pat,
        body: impl FnOnce(&mut Self),
    ) -> Arm {
        let in_guard = pattern::guard_patterns(&mut guarded);
        let (pattern, _) = pattern::split_guard(&mut guarded);
        let rest = match keep_rest {
            true => pattern::bind_wildcards(pattern, self.names.serial()),
            false => Vec::new(),
        };
        let effect = scan(&mut self.names, |s| s.matched(scrutinee, pattern));
        let body = self.block(|this| {
            this.out.bound = this.declare(pattern);
            this.reorder(pattern, &rest);
            scan(&mut this.names, |s| in_guard.iter().for_each(|pattern| s.bind(pattern)));
            body(this);
        });
        Arm { pattern: guarded.into_token_stream(), effect, body }
    }
}
