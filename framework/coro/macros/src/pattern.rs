//! What a pattern binds, and what it leaves behind in the value that it matches.

use proc_macro2::{Ident, Span};
use quote::format_ident;
use syn::visit::{self, Visit};
use syn::{Expr, Pat, PatIdent, parse_quote};

use crate::syntax::{conjuncts, is_camel_case, same_name};

/// The pattern as `name` or `mut name`, with or without a type.
pub fn as_variable(pattern: &Pat) -> Option<&PatIdent> {
    match pattern {
        Pat::Ident(p) if p.by_ref.is_none() && p.subpat.is_none() => Some(p),
        Pat::Type(p) => as_variable(&p.pat),
        _ => None,
    }
}

/// Whether a lone name is capitalised, and so taken for a variant or a constant.
fn is_item(p: &PatIdent) -> bool {
    p.by_ref.is_none()
        && p.mutability.is_none()
        && p.subpat.is_none()
        && p.ident.to_string().starts_with(char::is_uppercase)
}

#[derive(Default)]
pub struct Names {
    /// In order of declaration.
    pub bindings: Vec<PatIdent>,
    /// The names that were taken for variants or constants.
    pub items: Vec<Ident>,
    pub macro_call: Option<Span>,
}

pub fn names(pattern: &Pat) -> Names {
    let mut names = Names::default();
    names.visit_pat(pattern);
    names
}

impl Visit<'_> for Names {
    fn visit_pat(&mut self, pattern: &Pat) {
        match pattern {
            Pat::Ident(p) if is_item(p) => self.items.push(p.ident.clone()),
            Pat::Ident(p) => {
                visit::visit_pat_ident(self, p);
                if !self.bindings.iter().any(|known| same_name(&known.ident, &p.ident)) {
                    self.bindings.push(p.clone());
                }
            }
            Pat::Macro(p) => self.macro_call = Some(p.mac.bang_token.span),
            _ => visit::visit_pat(self, pattern),
        }
    }

    fn visit_expr(&mut self, _: &Expr) {}

    fn visit_type(&mut self, _: &syn::Type) {}
}

pub fn split_guard(pattern: &mut Pat) -> (&mut Pat, Option<&mut Expr>) {
    match pattern {
        Pat::Guard(p) => (&mut p.pat, Some(&mut p.guard)),
        pattern => (pattern, None),
    }
}

/// The patterns of an arm's `if let` guard.
pub fn guard_patterns(arm: &mut Pat) -> Vec<Pat> {
    let tests = split_guard(arm).1.into_iter().flat_map(conjuncts);
    let pattern = |test: &mut Expr| match test {
        Expr::Let(test) => Some(Pat::clone(&test.pat)),
        _ => None,
    };
    tests.filter_map(pattern).collect()
}

fn parts(pattern: &mut Pat) -> Vec<&mut Pat> {
    match pattern {
        Pat::Or(p) => p.cases.iter_mut().collect(),
        Pat::Paren(p) => vec![&mut p.pat],
        Pat::Slice(p) => p.elems.iter_mut().collect(),
        Pat::Struct(p) => p.fields.iter_mut().map(|field| &mut *field.pat).collect(),
        Pat::Tuple(p) => p.elems.iter_mut().collect(),
        Pat::TupleStruct(p) => p.elems.iter_mut().collect(),
        _ => vec![],
    }
}

/// Patterns that between them bind each struct and enum that `pattern` takes
/// apart, or `None` if it leaves some part of the value behind.
pub fn nodes(pattern: &Pat) -> Option<Vec<(Pat, Ident)>> {
    match pattern {
        Pat::Type(p) => return nodes(&p.pat),
        Pat::Ident(p) if !is_item(p) => return p.by_ref.is_none().then(Vec::new),
        Pat::Lit(_) | Pat::Range(_) | Pat::Reference(_) => return Some(vec![]),
        _ => {}
    }
    let is_node = match pattern {
        Pat::Ident(p) if is_camel_case(&p.ident.clone().into()) => true,
        Pat::Path(p) if is_camel_case(&p.path) => true,
        Pat::Struct(p) if p.rest.is_none() => true,
        Pat::TupleStruct(_) => true,
        Pat::Or(_) | Pat::Paren(_) | Pat::Slice(_) | Pat::Tuple(_) => false,
        _ => return None,
    };
    let name = Ident::new("node", Span::mixed_site());
    let mut found = Vec::new();
    if is_node {
        found.push((parse_quote!(#name), name));
    }
    let mut shell = pattern.clone();
    if let Pat::Struct(p) = &mut shell {
        for field in &mut p.fields {
            field.colon_token.get_or_insert_default();
        }
    }
    let inner: Vec<Pat> = (parts(&mut shell).into_iter())
        .map(|part| std::mem::replace(part, parse_quote!(_)))
        .collect();
    for (index, part) in inner.iter().enumerate() {
        for (path, name) in nodes(part)? {
            if matches!(pattern, Pat::Or(_)) {
                found.push((path, name));
            } else {
                let mut shell = shell.clone();
                *parts(&mut shell)[index] = path;
                found.push((shell, name));
            }
        }
    }
    Some(found)
}

/// Binds each `_` of a pattern that also binds names, so that the parts it
/// leaves in a temporary can be stored. Returns the new names in dropping order.
pub fn bind_wildcards(pattern: &mut Pat, serial: usize) -> Vec<Ident> {
    fn bind(pattern: &mut Pat, serial: usize, bound: &mut Vec<Ident>) {
        let before = bound.len();
        let original = pattern.clone();
        match pattern {
            Pat::Wild(p) => {
                let span = crate::syntax::generated(p.underscore_token.span);
                let name = format_ident!("__rest{serial}_{before}", span = span);
                *pattern = parse_quote!(#name);
                bound.push(name);
            }
            Pat::Or(_) => {}
            _ => (parts(pattern).into_iter()).for_each(|part| bind(part, serial, bound)),
        }
        // Fields drop in the order of their declaration, which a pattern does not show.
        if matches!(original, Pat::Struct(_)) && bound.len() > before + 1 {
            *pattern = original;
            bound.truncate(before);
        }
    }

    let (mut rewritten, mut bound) = (pattern.clone(), Vec::new());
    bind(&mut rewritten, serial, &mut bound);
    if names(pattern).bindings.is_empty() || nodes(&rewritten).is_none() {
        return Vec::new();
    }
    *pattern = rewritten;
    bound
}

/// Whether the only value that fails to match is `None`.
pub fn fails_only_on_none(pattern: &Pat) -> bool {
    fn always_matches(pattern: &Pat) -> bool {
        match pattern {
            Pat::Ident(p) => !is_item(p) && p.subpat.is_none(),
            Pat::Tuple(p) => p.elems.iter().all(always_matches),
            _ => false,
        }
    }
    matches!(pattern, Pat::TupleStruct(p) if p.path.is_ident("Some") && p.elems.iter().all(always_matches))
}
