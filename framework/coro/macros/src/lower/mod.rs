//! Splits a body at its waits: blocks and `let` here, the rest in the submodules.
//!
//! Every scope of the source stays a scope, and every value that is alive at a
//! wait gets a variable in the right one. So rustc still does all the dropping.

mod control;
mod operands;
mod spares;
mod temporaries;

use std::mem;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Attribute, Error, Expr, Item, Local, Pat, Result, parse_quote, parse_quote_spanned};

use crate::function::Interface;
use crate::ir::{Arm, Block, Body, Effect, Head, Kind, Label, Stmt, VariableId};
use crate::pattern;
use crate::scan::{Destination, Meaning, Names, as_expression, has_cfg, known, scan};
use crate::syntax::{generated, is_yield, stmt_waits, take, waits};

pub fn body(interface: &Interface, stmts: Vec<syn::Stmt>) -> Result<Body> {
    let is_method = interface.parameters.first().is_some_and(|first| first.argument == "self");
    let mut lowerer =
        Lowerer { function: interface.name.to_string(), is_method, ..Lowerer::default() };
    if let Some(context) = &interface.context {
        lowerer.names.introduce(context, Meaning::Context);
    }
    for parameter in &interface.parameters {
        lowerer.parameter(&parameter.argument, parameter.pattern.clone());
    }
    lowerer.stmts(stmts, &Destination::Return);
    let Lowerer { names, out, .. } = lowerer;
    match names.error {
        Some(error) => Err(error),
        None => Ok(Body {
            root: out,
            variables: names.variables,
            probes: names.probes,
            lookalikes: names.lookalikes.into_inner(),
        }),
    }
}

pub fn refuse_cfg(attributes: &[Attribute]) -> Result<()> {
    if !has_cfg(attributes) {
        return Ok(());
    }
    Err(Error::new_spanned(
        &attributes[0],
        "`#[cfg]` cannot remove a wait, or a local that is in scope at one; use `if cfg!(..)`",
    ))
}

#[derive(Default)]
struct Lowerer {
    /// The name of the function.
    function: String,
    is_method: bool,
    names: Names,
    /// The block being written.
    out: Block,
    /// The temporaries of the statement being lowered, in order of creation.
    temporaries: Vec<VariableId>,
    /// How many of its operands have been evaluated and await their use.
    pending_operands: usize,
}

impl Lowerer {
    /// As in an `async fn`, what a pattern leaves of an argument is dropped after its bindings.
    fn parameter(&mut self, argument: &Ident, mut pattern: Pat) {
        let (variable, mut source) = self.names.hide("argument", argument.span());
        self.names.variables[variable].description = argument.to_string();
        // Fields are dropped in reverse, and a call that never ran drops its arguments in order.
        self.out.bound.insert(0, variable);
        if pattern::as_variable(&pattern).is_none() {
            source = self.name_value("parameter", parse_quote!(#source));
        }
        let rest = pattern::bind_wildcards(&mut pattern, self.names.serial());
        self.local(parse_local(quote!(let #pattern = #source;)), false);
        self.reorder(&pattern, &rest);
    }

    fn stmts(&mut self, stmts: Vec<syn::Stmt>, destination: &Destination) {
        let mut stmts: Vec<_> =
            (stmts.into_iter()).filter_map(|stmt| self.unless_item(stmt)).collect();
        let count = stmts.iter().rposition(stmt_waits).map_or(0, |at| at + 1);
        let rest = stmts.split_off(count);
        let mut stmts = stmts.into_iter();
        while let Some(mut stmt) = stmts.next() {
            let wait_follows = stmts.len() > 0;
            if let syn::Stmt::Expr(branch @ (Expr::If(_) | Expr::Match(_)), None) = &mut stmt
                && !waits(branch)
            {
                let later: Vec<_> = stmts.as_slice().iter().chain(&rest).collect();
                self.spare_locals(branch, &later);
            }
            match stmt {
                syn::Stmt::Expr(tail, None) if !wait_follows && rest.is_empty() => {
                    return self.tail(tail, destination);
                }
                syn::Stmt::Expr(expr, None) => self.evaluate(expr, &Destination::Unit),
                syn::Stmt::Expr(expr, Some(semi)) => self.statement(|this| {
                    let expr = this.value(expr);
                    this.plain(quote!(#expr #semi));
                }),
                syn::Stmt::Local(local) => self.local(local, wait_follows),
                // As an expression it cannot declare a guard that the frame would not know of.
                syn::Stmt::Macro(call) if known(&call.mac).is_none() => {
                    self.plain(as_expression(&call).into_token_stream());
                }
                stmt => self.plain(stmt.into_token_stream()),
            }
        }
        // What follows the last wait stays one block, whatever is in it.
        match &rest[..] {
            [] => self.finish(destination),
            rest => self.plain(destination.store(quote!({ #(#rest)* }))),
        }
    }

    /// Sets items aside, and turns a `yield_!` statement into an expression.
    fn unless_item(&mut self, stmt: syn::Stmt) -> Option<syn::Stmt> {
        match stmt {
            syn::Stmt::Item(item @ (Item::Const(_) | Item::Type(_) | Item::Use(_))) => {
                self.out.items.extend(quote!(#[allow(unused)] #item));
                None
            }
            syn::Stmt::Item(item) => {
                let message = "move this item out of the block that waits, \
                               to the top level of the function or the module";
                self.names.refuse(Error::new_spanned(item, message));
                None
            }
            syn::Stmt::Macro(call) if is_yield(&call.mac) => {
                let (attrs, mac) = (call.attrs, call.mac);
                let expr = Expr::Macro(syn::ExprMacro { attrs, mac });
                Some(syn::Stmt::Expr(expr, call.semi_token))
            }
            stmt => Some(stmt),
        }
    }

    fn local(&mut self, mut local: Local, wait_follows: bool) {
        self.check_cfg(&local.attrs);
        let ty = match &local.pat {
            Pat::Type(typed) => Some(syn::Type::clone(&typed.ty)),
            _ => None,
        };
        let (temporaries, prelude) = self.collect(|this| {
            if let Some(init) = &mut local.init {
                this.refuse_extension_before_wait(&mut init.expr);
                let value = take(&mut init.expr);
                *init.expr = match waits(&value) && control::is_control(&value) {
                    true => this.control_value(
                        value,
                        ty.as_ref(),
                        pattern::as_variable(&local.pat).is_some(),
                    ),
                    false => this.value(value),
                };
            }
        });
        if temporaries.is_empty() {
            self.out.stmts.extend(prelude);
            let suspect = wait_follows && self.extend_temporaries(&mut local);
            let pattern = local.pat.clone();
            self.bind_local(local);
            self.check_extension(suspect, &pattern);
        } else {
            self.local_past_temporaries(local, &temporaries, prelude);
        }
    }

    /// The temporaries end with the statement and the bindings outlive it, so
    /// the bindings are carried out of the temporaries' scope.
    fn local_past_temporaries(
        &mut self,
        mut local: Local,
        temporaries: &[VariableId],
        prelude: Vec<Stmt>,
    ) {
        let suspect = self.extend_temporaries(&mut local);
        let pattern = local.pat.clone();
        let bindings = pattern::names(&pattern).bindings;
        let carriers: Vec<_> = (bindings.iter())
            .map(|binding| self.reserve("value", binding.ident.span(), None))
            .collect();
        let otherwise = local.init.as_mut().and_then(|init| init.diverge.take());
        self.scope(|this, bound| {
            this.scope(|this, failed| {
                this.declare_temporaries(temporaries);
                this.out.stmts.extend(prelude);
                match otherwise {
                    Some(_) => this.let_else(local, |this| this.leave(failed)),
                    None => this.bind_local(local),
                }
                for (carrier, binding) in carriers.iter().zip(&bindings) {
                    let name = &binding.ident;
                    this.plain(quote!(#carrier = #name;));
                }
                this.leave(bound);
            });
            if let Some((_, otherwise)) = otherwise {
                this.diverge(*otherwise);
            }
        });
        for (carrier, binding) in carriers.iter().zip(&bindings) {
            self.rebind(binding, carrier);
        }
        self.check_extension(suspect, &pattern);
    }

    /// Writes a `let` whose value has no waits left.
    fn bind_local(&mut self, mut local: Local) {
        let otherwise = (local.init.as_mut())
            .and_then(|init| init.diverge.take_if(|(_, otherwise)| waits(otherwise)));
        if let Some((_, otherwise)) = otherwise {
            return self.let_else(local, |this| this.diverge(*otherwise));
        }
        if local.init.is_none() {
            // Its uses may all be in later segments.
            local.attrs.push(parse_quote!(#[allow(unused_variables)]));
        }
        let effect = scan(&mut self.names, |scanner| scanner.local(&mut local));
        let declares = self.declare(&local.pat);
        let binding = match local.init {
            Some(_) => Effect::bind(&declares),
            None => Effect::Sequence(declares.iter().copied().map(Effect::Declare).collect()),
        };
        let effect = Effect::Sequence(vec![effect, binding]);
        self.push(Kind::Plain(local.into_token_stream()), effect).declares = declares;
    }

    fn let_else(&mut self, local: Local, otherwise: impl FnOnce(&mut Self)) {
        let Local { attrs, pat, .. } = local;
        let mut value = *local.init.expect("`let else` has a value").expr;
        let head = scan(&mut self.names, |scanner| scanner.place(&mut value));
        let matched = scan(&mut self.names, |s| s.matched(&mut value, &pat));
        let unmatched = scan(&mut self.names, |s| s.unmatched(&mut value, &pat));
        let failure = self.arm(TokenStream::new(), unmatched, otherwise);
        let declares = self.declare(&pat);
        let matched = Effect::Sequence(vec![matched, Effect::bind(&declares)]);
        let success = self.arm(TokenStream::new(), matched, |_| {});
        let code = quote!(#(#attrs)* let #pat = (#value));
        let branch = Kind::Branch(Head::LetElse(code), vec![success, failure]);
        self.push(branch, head).declares = declares;
    }

    /// Lowers the `else` of a `let`, which has no value to give.
    fn diverge(&mut self, otherwise: Expr) {
        let never = parse_quote!(__coro::ElseMustDiverge);
        let end = self.reserve("end_of_else", otherwise.span(), Some(&never));
        self.evaluate(otherwise, &Destination::Variable(end));
        self.push_repeatable(quote!(__coro::never();), Effect::Stop);
    }

    /// Brings a pattern's names into scope.
    fn declare(&mut self, pattern: &Pat) -> Vec<VariableId> {
        let names = pattern::names(pattern);
        if let Some(span) = names.macro_call {
            let message = "`#[coro]` cannot see what this macro binds; write the pattern out";
            self.names.refuse(Error::new(span, message));
        }
        // If one of these were a binding after all, the frame would not keep it.
        for item in &names.items {
            let span = generated(item.span());
            let check = quote_spanned!(span=> const _: () = { use #item as _; };);
            self.out.items.extend(quote!(#[allow(unused)] #check));
        }
        let declare = |binding: &syn::PatIdent| {
            let mutable = binding.mutability.is_some() && binding.by_ref.is_none();
            self.names.declare(&binding.ident, mutable)
        };
        names.bindings.iter().map(declare).collect()
    }

    /// Binds a pattern's names again, so that the parts in `rest` are dropped after them.
    fn reorder(&mut self, pattern: &Pat, rest: &[Ident]) {
        if rest.is_empty() {
            return;
        }
        let (parts, named): (Vec<_>, Vec<_>) = (pattern::names(pattern).bindings.into_iter())
            .partition(|binding| rest.contains(&binding.ident));
        for binding in parts.iter().rev().chain(&named) {
            self.rebind(binding, &binding.ident);
        }
    }

    fn rebind(&mut self, binding: &syn::PatIdent, source: &Ident) {
        let name = &binding.ident;
        let mutability = binding.mutability.filter(|_| binding.by_ref.is_none());
        self.bind_local(parse_local(quote!(let #mutability #name = #source;)));
    }

    /// Evaluates an expression that has no waits into a new variable.
    fn name_value(&mut self, what: &str, mut value: Expr) -> Ident {
        let (variable, name) = self.names.hide(what, value.span());
        let effect = scan(&mut self.names, |scanner| scanner.value(&mut value));
        let effect = Effect::Sequence(vec![effect, Effect::bind(&[variable])]);
        self.push(Kind::Plain(quote!(let mut #name = #value;)), effect).declares = vec![variable];
        name
    }

    /// Declares a variable that is given its value later.
    fn reserve(&mut self, what: &str, span: Span, ty: Option<&syn::Type>) -> Ident {
        let (variable, name) = self.names.hide(what, span);
        self.declare_empty(variable, ty);
        name
    }

    fn declare_empty(&mut self, variable: VariableId, ty: Option<&syn::Type>) {
        let (name, ty) = (&self.names.variables[variable].name, ty.into_iter());
        let code = quote!(let mut #name #(: #ty)*;);
        self.push(Kind::Plain(code), Effect::Declare(variable)).declares = vec![variable];
    }

    /// Writes a statement that has no waits and declares nothing.
    fn plain(&mut self, code: TokenStream) {
        let mut stmt = parse_quote!(#code);
        let effect = scan(&mut self.names, |scanner| scanner.stmt(&mut stmt));
        self.push(Kind::Plain(stmt.into_token_stream()), effect);
    }

    /// Gives `()` to the destination.
    fn finish(&mut self, destination: &Destination) {
        if !matches!(destination, Destination::Unit) {
            let span = match destination {
                Destination::Variable(name) => name.span(),
                _ => Span::mixed_site(),
            };
            self.plain(destination.store(quote_spanned!(span=> ())));
            self.make_repeatable();
        }
    }

    fn leave(&mut self, label: Label) {
        let lifetime = label.lifetime();
        self.push_repeatable(quote!(break #lifetime;), Effect::Break(label));
    }

    fn push_repeatable(&mut self, code: TokenStream, effect: Effect) {
        self.push(Kind::Plain(code), effect);
        self.make_repeatable();
    }

    /// A block's first statement may have to begin a segment, so it stays as it is.
    fn make_repeatable(&mut self) {
        if let [_, .., last] = &mut self.out.stmts[..] {
            last.repeatable = true;
        }
    }

    fn push(&mut self, kind: Kind, effect: Effect) -> &mut Stmt {
        self.out.stmts.push_mut(Stmt {
            point: self.names.serial(),
            kind,
            effect,
            declares: Vec::new(),
            repeatable: false,
        })
    }

    fn block(&mut self, write: impl FnOnce(&mut Self)) -> Block {
        let (outer, depth) = (mem::take(&mut self.out), self.names.scope.len());
        write(self);
        self.names.scope.truncate(depth);
        mem::replace(&mut self.out, outer)
    }

    fn scope(&mut self, write: impl FnOnce(&mut Self, Label)) {
        let label = self.names.label();
        let body = self.block(|this| write(this, label));
        self.push(Kind::Scope(label, body), Effect::NONE);
    }

    fn arm(&mut self, pattern: TokenStream, effect: Effect, write: impl FnOnce(&mut Self)) -> Arm {
        Arm { pattern, effect, body: self.block(write) }
    }

    fn check_cfg(&mut self, attributes: &[Attribute]) {
        if let Err(error) = refuse_cfg(attributes) {
            self.names.refuse(error);
        }
    }
}

fn parse_local(code: TokenStream) -> Local {
    match parse_quote!(#code) {
        syn::Stmt::Local(local) => local,
        _ => unreachable!("the caller wrote a `let`"),
    }
}

/// A variable as a value: it is moved, even where a place would be borrowed.
fn moved(name: &Ident, span: Span) -> Expr {
    parse_quote_spanned!(span=> __coro::value(#name))
}
