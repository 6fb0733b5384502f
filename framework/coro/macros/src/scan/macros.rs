//! Macro calls in a body. The standard ones are understood; of any other, the worst is assumed.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr, Lit, Macro, Stmt, StmtMacro, Token, parse_quote_spanned};

use super::{Meaning, Scanner};
use crate::ir::{Effect, Use};
use crate::syntax::{
    as_name, each_token, generated, is_punct, is_yield, last_name, mentions, without_brackets,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Known {
    /// Borrows its arguments, and drops its temporaries itself.
    Format,
    /// As `Format`, after a destination.
    Write,
    /// As `Format`, and never returns.
    Panic,
    /// Evaluates so many of its arguments for certain.
    Assert(usize),
    Vec,
    /// Evaluates nothing.
    Constant,
}

pub fn known(call: &Macro) -> Option<Known> {
    let first = &call.path.segments.first()?.ident;
    if call.path.segments.len() > 1 && !(first == "std" || first == "core" || first == "alloc") {
        return None;
    }
    Some(match &*last_name(&call.path) {
        "format" | "print" | "println" | "eprint" | "eprintln" => Known::Format,
        "write" | "writeln" => Known::Write,
        "panic" | "todo" | "unimplemented" | "unreachable" => Known::Panic,
        "assert" => Known::Assert(1),
        "assert_eq" | "assert_ne" => Known::Assert(2),
        "debug_assert" | "debug_assert_eq" | "debug_assert_ne" => Known::Assert(0),
        "vec" => Known::Vec,
        "cfg" | "column" | "concat" | "env" | "file" | "include_bytes" | "include_str" | "line"
        | "module_path" | "option_env" | "stringify" => Known::Constant,
        _ => return None,
    })
}

/// The call in parentheses, where it cannot declare a local.
pub fn as_expression(call: &StmtMacro) -> Stmt {
    let (attributes, call) = (&call.attrs, &call.mac);
    parse_quote_spanned!(generated(call.span())=> #(#attributes)* (#call);)
}

impl Scanner<'_> {
    pub(super) fn call(&mut self, call: &mut Macro) {
        if is_yield(call) {
            if let Ok(mut operand) = call.parse_body() {
                self.value(&mut operand);
            }
            return self.misplaced_wait(call.path.segments[0].ident.span());
        }
        match known(call) {
            Some(Known::Constant) => {}
            Some(Known::Vec) => {
                let tokens = &call.tokens;
                let Ok(mut array) = syn::parse2::<Expr>(quote!([#tokens])) else {
                    return self.unknown(call.tokens.clone());
                };
                self.value(&mut array);
                call.tokens = without_brackets(&array);
            }
            Some(kind) => self.formatting(kind, call),
            None => self.unknown(call.tokens.clone()),
        }
    }

    /// Makes an expression of a statement macro that could shadow a variable for `later` statements.
    pub(super) fn confine(&self, stmt: &mut Stmt, later: &[Stmt]) {
        let Stmt::Macro(call) = stmt else { return };
        if self.returning || known(&call.mac).is_some() {
            return;
        }
        let mut could_shadow = false;
        each_token(call.mac.tokens.clone(), &mut |_, token| {
            could_shadow |= matches!(token, TokenTree::Ident(word)
                if self.names.variable(word).is_some()
                    && later.iter().any(|stmt| mentions(stmt, &word.to_string())));
        });
        if could_shadow {
            *stmt = as_expression(call);
        }
    }

    fn formatting(&mut self, kind: Known, call: &mut Macro) {
        let parser = Punctuated::<Expr, Token![,]>::parse_terminated;
        let Ok(mut arguments) = parser.parse2(call.tokens.clone()) else {
            return self.unknown(call.tokens.clone());
        };
        let depth = self.names.scope.len();
        let (mut strings, mut named) = (Vec::new(), Vec::new());
        for (index, argument) in arguments.iter_mut().enumerate() {
            let argument = match argument {
                Expr::Assign(e) => {
                    named.extend(as_name(&mut e.left).cloned());
                    &mut *e.right
                }
                argument => argument,
            };
            match (kind, argument) {
                (_, Expr::Lit(e)) => strings.push(e.lit.clone()),
                (Known::Assert(certain), argument) if index >= certain => {
                    self.maybe(|this| this.place(argument));
                }
                (_, argument) => self.borrowed(argument),
            }
        }
        (named.iter()).for_each(|name| self.names.introduce(name, Meaning::Inner));
        // Only the first string is certain to be the format.
        let is_format = matches!(kind, Known::Format | Known::Panic)
            && matches!(arguments.first(), Some(Expr::Lit(_)));
        for (index, string) in strings.iter().enumerate() {
            self.interpolated(string, is_format && index == 0);
        }
        self.names.scope.truncate(depth);
        if kind == Known::Panic {
            self.effects.push(Effect::Stop);
        }
        // An assertion prints its own source, which printing it again could respace.
        let rewritten = arguments.into_token_stream();
        if mentions(&rewritten, "return") || mentions(&rewritten, "break") {
            call.tokens = rewritten;
        }
    }

    /// Any variable that is named may be used, and any loop that has no waits may be left.
    ///
    /// A hidden `return`, or a hidden `break` of a split loop, fails to compile.
    pub(super) fn unknown(&mut self, tokens: TokenStream) {
        let mut in_async = self.capture.is_some_and(|capture| capture.is_async);
        let mut in_range = false;
        each_token(tokens, &mut |previous, token| {
            let is_member = is_punct(previous, '.') && !in_range;
            in_range = is_punct(previous, '.') && is_punct(Some(token), '.');
            match token {
                TokenTree::Ident(word) if word == "async" => in_async = true,
                TokenTree::Ident(word) if word == "yield_" || word == "await" && !in_async => {
                    self.misplaced_wait(word.span());
                }
                TokenTree::Ident(word) if !is_member => {
                    if let Some(variable) = self.names.variable(word) {
                        self.effects.push(Effect::Use(variable, Use::Borrowed));
                    }
                }
                TokenTree::Literal(literal) => self.interpolated(&Lit::new(literal.clone()), false),
                _ => {}
            }
        });
        let whole = (self.names.targets.iter()).filter(|target| target.destination.is_none());
        let labels =
            whole.flat_map(|target| [Some(target.exit), target.next].into_iter().flatten());
        (self.effects).extend(labels.map(|label| Effect::Break(label).optional()));
    }

    /// Records the variables that a format string names, as in `{name:width$}`.
    fn interpolated(&mut self, literal: &Lit, certain: bool) {
        let Lit::Str(string) = literal else { return };
        let string = string.value().replace("{{", "");
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        for hole in string.split('{').skip(1) {
            let hole = hole.split('}').next().unwrap_or_default();
            let (name, format) = hole.split_once(':').unwrap_or((hole, ""));
            let counts = format.rsplit('$').skip(1).filter_map(|before| {
                let count = before.rsplit(|c| !is_word(c)).next()?;
                Some(count.trim_start_matches('0'))
            });
            for name in counts.chain([name.trim()]).filter(|name| name.chars().all(is_word)) {
                let Ok(mut name) = Ident::parse_any.parse_str(name) else { continue };
                name.set_span(literal.span());
                match self.names.meaning(&name) {
                    Some(Meaning::Variable(variable)) if certain => {
                        self.used_variable(variable, Use::Borrowed);
                    }
                    Some(Meaning::Variable(variable)) => {
                        self.effects.push(Effect::Use(variable, Use::Borrowed));
                    }
                    _ => {}
                }
            }
        }
    }
}
