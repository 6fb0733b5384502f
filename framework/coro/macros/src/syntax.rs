//! Questions about expressions that their syntax alone answers.

use std::mem;

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use syn::ext::IdentExt;
use syn::visit::{self, Visit};
use syn::{BinOp, Expr, Macro, Path, Stmt, UnOp};

/// How an expression uses one of its operands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Moves or copies it.
    Value,
    /// Uses it where it lies, so a value becomes a temporary.
    Place,
    /// Calls a method on it, which may borrow or consume it.
    Receiver,
    /// Calls it.
    Callee,
    /// Assigns to it.
    Target,
}

/// An expression's operands, in the order of their evaluation.
///
/// Empty for blocks, loops and other expressions that scope their own temporaries.
pub fn operands(expr: &mut Expr) -> Vec<(&mut Expr, Role)> {
    use Role::{Callee, Place, Receiver, Target, Value};
    fn values<'a>(all: impl IntoIterator<Item = &'a mut Expr>) -> Vec<(&'a mut Expr, Role)> {
        all.into_iter().map(|expr| (expr, Value)).collect()
    }
    match expr {
        Expr::Array(e) => values(&mut e.elems),
        Expr::Assign(e) => vec![(&mut e.right, Value), (&mut e.left, Target)],
        Expr::Await(e) => vec![(&mut e.base, Value)],
        Expr::Binary(e) => match e.op {
            BinOp::And(_) | BinOp::Or(_) => vec![],
            BinOp::Eq(_)
            | BinOp::Ne(_)
            | BinOp::Lt(_)
            | BinOp::Le(_)
            | BinOp::Gt(_)
            | BinOp::Ge(_) => vec![(&mut e.left, Place), (&mut e.right, Place)],
            op if is_compound_assignment(op) => vec![(&mut e.right, Value), (&mut e.left, Place)],
            _ => vec![(&mut e.left, Value), (&mut e.right, Value)],
        },
        Expr::Break(e) => values(e.expr.as_deref_mut()),
        Expr::Call(e) => [(&mut *e.func, Callee)].into_iter().chain(values(&mut e.args)).collect(),
        Expr::Cast(e) => vec![(&mut e.expr, Value)],
        Expr::Field(e) => vec![(&mut e.base, Place)],
        Expr::Group(e) => vec![(&mut e.expr, Value)],
        Expr::Index(e) => vec![(&mut e.expr, Place), (&mut e.index, Value)],
        Expr::Match(e) => vec![(&mut e.expr, Place)],
        Expr::MethodCall(e) => {
            [(&mut *e.receiver, Receiver)].into_iter().chain(values(&mut e.args)).collect()
        }
        Expr::Paren(e) => vec![(&mut e.expr, Value)],
        Expr::Range(e) => values(e.start.iter_mut().chain(&mut e.end).map(|end| &mut **end)),
        Expr::RawAddr(e) => vec![(&mut e.expr, Place)],
        Expr::Reference(e) => vec![(&mut e.expr, Place)],
        Expr::Repeat(e) => vec![(&mut e.expr, Value)],
        Expr::Return(e) => values(e.expr.as_deref_mut()),
        Expr::Struct(e) => {
            let mut all = values(e.fields.iter_mut().map(|field| &mut field.expr));
            all.extend(e.rest.as_deref_mut().map(|rest| (rest, Place)));
            all
        }
        Expr::Try(e) => vec![(&mut e.expr, Value)],
        Expr::Tuple(e) => values(&mut e.elems),
        Expr::Unary(e) => match e.op {
            UnOp::Deref(_) => vec![(&mut e.expr, Place)],
            _ => vec![(&mut e.expr, Value)],
        },
        _ => vec![],
    }
}

pub fn is_compound_assignment(op: BinOp) -> bool {
    matches!(
        op,
        BinOp::AddAssign(_)
            | BinOp::SubAssign(_)
            | BinOp::MulAssign(_)
            | BinOp::DivAssign(_)
            | BinOp::RemAssign(_)
            | BinOp::BitXorAssign(_)
            | BinOp::BitAndAssign(_)
            | BinOp::BitOrAssign(_)
            | BinOp::ShlAssign(_)
            | BinOp::ShrAssign(_)
    )
}

/// The expression inside any parentheses.
pub fn peel(expr: &mut Expr) -> &mut Expr {
    match expr {
        Expr::Paren(e) => peel(&mut e.expr),
        Expr::Group(e) => peel(&mut e.expr),
        expr => expr,
    }
}

/// Whether this is a field, an element or the target of another place.
pub fn is_projection(expr: &Expr) -> bool {
    match expr {
        Expr::Field(_) | Expr::Index(_) => true,
        Expr::Unary(e) => matches!(e.op, UnOp::Deref(_)),
        _ => false,
    }
}

/// What a place is a part of: a path, or a value that becomes a temporary.
pub fn root(place: &mut Expr) -> &mut Expr {
    let place = peel(place);
    if is_projection(place) { root(operands(place).swap_remove(0).0) } else { place }
}

pub fn as_name(expr: &mut Expr) -> Option<&Ident> {
    match peel(expr) {
        Expr::Path(e) if e.qself.is_none() => e.path.get_ident(),
        _ => None,
    }
}

/// Whether this is built of literals alone, so that it has no effect and no destructor.
pub fn is_literal(expr: &Expr) -> bool {
    match expr {
        Expr::Lit(_) => true,
        Expr::Array(e) => e.elems.iter().all(is_literal),
        Expr::Tuple(e) => e.elems.iter().all(is_literal),
        Expr::Group(e) => is_literal(&e.expr),
        Expr::Paren(e) => is_literal(&e.expr),
        Expr::Reference(e) => is_literal(&e.expr),
        Expr::Repeat(e) => is_literal(&e.expr),
        Expr::Unary(e) => is_literal(&e.expr),
        _ => false,
    }
}

/// Whether a path is spelled as a struct or a variant is, and not as a constant or a function.
pub fn is_camel_case(path: &Path) -> bool {
    let name = last_name(path);
    name.starts_with(char::is_uppercase) && name.contains(char::is_lowercase)
}

pub fn last_name(path: &Path) -> String {
    let last = path.segments.last();
    last.map(|last| last.ident.to_string()).unwrap_or_default()
}

/// The operands of `a && let b = c && d`.
pub fn conjuncts(condition: &mut Expr) -> Vec<&mut Expr> {
    if !matches!(condition, Expr::Binary(e) if matches!(e.op, BinOp::And(_))) {
        return vec![condition];
    }
    let Expr::Binary(e) = condition else { unreachable!("matched above") };
    let mut all = conjuncts(&mut e.left);
    all.push(&mut e.right);
    all
}

pub fn block_expr(block: syn::Block) -> Expr {
    Expr::Block(syn::ExprBlock { attrs: Vec::new(), label: None, block })
}

pub fn take(expr: &mut Expr) -> Expr {
    mem::replace(expr, Expr::PLACEHOLDER)
}

/// A span for generated code: errors point at `user`'s place, and lints pass over it.
pub fn generated(user: Span) -> Span {
    Span::mixed_site().located_at(user)
}

/// Whether two names come from one macro expansion, or both from none.
///
/// Stable Rust cannot compare spans, but their `Debug` output shows the expansion.
pub fn same_hygiene(a: &Ident, b: &Ident) -> bool {
    format!("{:?}", a.span()) == format!("{:?}", a.span().resolved_at(b.span()))
}

pub fn same_name(a: &Ident, b: &Ident) -> bool {
    a.unraw() == b.unraw() && same_hygiene(a, b)
}

/// Whether `word` is among the tokens, at any depth.
pub fn mentions(tokens: impl quote::ToTokens, word: &str) -> bool {
    let mut found = false;
    each_token(tokens.into_token_stream(), &mut |_, token| {
        found |= matches!(token, TokenTree::Ident(ident) if ident == word);
    });
    found
}

pub fn is_punct(token: Option<&TokenTree>, wanted: char) -> bool {
    matches!(token, Some(TokenTree::Punct(punct)) if punct.as_char() == wanted)
}

/// Calls `visit` with each token at any depth, and the token before it.
pub fn each_token(tokens: TokenStream, visit: &mut impl FnMut(Option<&TokenTree>, &TokenTree)) {
    let mut previous = None;
    for token in tokens {
        visit(previous.as_ref(), &token);
        if let TokenTree::Group(group) = &token {
            each_token(group.stream(), visit);
        }
        previous = Some(token);
    }
}

pub fn is_yield(call: &Macro) -> bool {
    call.path.is_ident("yield_")
}

pub fn waits(expr: &Expr) -> bool {
    let mut finder = FindWait(false);
    finder.visit_expr(expr);
    finder.0
}

pub fn stmt_waits(stmt: &Stmt) -> bool {
    let mut finder = FindWait(false);
    finder.visit_stmt(stmt);
    finder.0
}

struct FindWait(bool);

impl Visit<'_> for FindWait {
    fn visit_expr(&mut self, expr: &Expr) {
        match expr {
            _ if self.0 => {}
            Expr::Await(_) => self.0 = true,
            Expr::Async(_) | Expr::Closure(_) | Expr::Const(_) => {}
            _ => visit::visit_expr(self, expr),
        }
    }

    fn visit_macro(&mut self, call: &Macro) {
        self.0 |= is_yield(call);
    }

    fn visit_item(&mut self, _: &syn::Item) {}
}

pub fn attributes(expr: &Expr) -> &[syn::Attribute] {
    macro_rules! attributes_of {
        ($($kind:ident)*) => {
            match expr {
                $(Expr::$kind(e) => &e.attrs,)*
                _ => &[],
            }
        };
    }
    attributes_of! {
        Array Assign Async Await Binary Block Break Call Cast Closure Const Continue Field
        ForLoop Group If Index Let Lit Loop Macro Match MethodCall Paren Path Range RawAddr
        Reference Repeat Return Struct Try Tuple Unary Unsafe While
    }
}

/// The tokens between an array's brackets.
pub fn without_brackets(array: &Expr) -> TokenStream {
    match quote::ToTokens::to_token_stream(array).into_iter().next() {
        Some(TokenTree::Group(group)) => group.stream(),
        _ => unreachable!("an array is one group"),
    }
}
