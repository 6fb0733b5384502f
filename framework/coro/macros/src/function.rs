//! The function around a body: its parameters, its return type and its items.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem;

use proc_macro2::{Group, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::visit_mut::{self, VisitMut};
use syn::{
    Error, FnArg, ItemFn, Pat, PatType, Path, Result, ReturnType, Stmt, Type, parse_quote,
    parse_quote_spanned,
};

use crate::options::Options;
use crate::syntax::{generated, is_punct, mentions};
use crate::{emit, lower, pattern};

/// What `self` is called inside the step closure, where it is an ordinary local.
pub const SELF: &str = "__self";

/// What the later stages need to know of the signature.
pub struct Interface {
    pub name: Ident,
    pub options: Options,
    pub parameters: Vec<Parameter>,
    pub context: Option<Ident>,
    pub context_type: Type,
    /// The return type as a closure may write it, with `_` for `impl Trait`.
    pub output: Type,
    pub source_hash: u64,
    pub has_unsafe: bool,
}

pub struct Parameter {
    /// Its name in the rewritten signature.
    pub argument: Ident,
    pub pattern: Pat,
}

pub fn expand(arguments: TokenStream, item: TokenStream, home: Path) -> TokenStream {
    let parsed = Options::parse(arguments, home).and_then(|options| {
        let function = syn::parse2(item.clone()).map_err(|error| {
            Error::new(error.span(), "`#[coro]` goes on an `async fn` with a body")
        })?;
        Ok((options, function))
    });
    parsed.and_then(|(options, function)| rewrite(options, function)).unwrap_or_else(|error| {
        let mut tokens = error.into_compile_error();
        tokens.extend(placeholder(item));
        tokens
    })
}

fn rewrite(options: Options, mut function: ItemFn) -> Result<TokenStream> {
    let mut hasher = DefaultHasher::new();
    let (signature, block) = (&function.sig, &function.block);
    if options.snapshot {
        hash_tokens(quote!(#signature #block), &mut hasher);
    }
    if function.sig.asyncness.take().is_none() {
        return Err(Error::new_spanned(
            function.sig.fn_token,
            "`#[coro]` goes on an `async fn`; add `async`",
        ));
    }

    let (context, context_type) = match take_context(&mut function)? {
        Some((name, ty)) => (Some(name), ty),
        None => (None, parse_quote!(())),
    };
    let declared_output = match &function.sig.output {
        ReturnType::Default => parse_quote!(()),
        ReturnType::Type(_, ty) => Type::clone(ty),
    };
    let mut output = declared_output.clone();
    InferImplTrait.visit_type_mut(&mut output);

    let Options { home, yields, resume, .. } = &options;
    let fork = options.fork.then(|| quote!(+ ::core::clone::Clone));
    let snapshot = options.snapshot.then(|| quote!(+ #home::Snapshot));
    function.sig.output = parse_quote_spanned! {generated(function.sig.ident.span())=>
        -> #home::Frame<
            impl #home::Body<
                #context_type, Yield = #yields, Resume = #resume, Output = #declared_output
            > #fork #snapshot
        >
    };

    let interface = Interface {
        has_unsafe: mentions(&function, "unsafe"),
        name: function.sig.ident.clone(),
        parameters: (function.sig.inputs.iter_mut().enumerate())
            .map(|(index, input)| parameter(index, input))
            .collect::<Result<_>>()?,
        options,
        context,
        context_type,
        output,
        source_hash: hasher.finish(),
    };

    if function.sig.receiver().is_some() {
        RenameSelf.visit_block_mut(&mut function.block);
    }
    let (items, stmts): (Vec<_>, _) = mem::take(&mut function.block.stmts)
        .into_iter()
        .partition(|stmt| matches!(stmt, Stmt::Item(_)));
    // The items move above the locals, which changes what a macro's names mean.
    if let Some(definition) =
        items.iter().find(|item| matches!(item, Stmt::Item(syn::Item::Macro(_))))
    {
        let message =
            "`#[coro]` cannot follow a macro that the body defines; move it out of the function";
        return Err(Error::new_spanned(definition, message));
    }
    let frame = emit::frame(&interface, &lower::body(&interface, stmts)?);
    // Earlier editions drop some temporaries at other times. Parsing this refuses them.
    let edition = quote_spanned!(interface.name.span()=> #[cfg(false)] if true && let () = () {});
    let code = syn::Expr::Verbatim(quote!(#edition #(#items)* #frame));
    function.block.stmts.push(Stmt::Expr(code, None));
    Ok(function.into_token_stream())
}

/// Keeps a refused function in existence, so that its callers raise no further errors.
fn placeholder(item: TokenStream) -> TokenStream {
    let Ok(mut function) = syn::parse2::<ItemFn>(item.clone()) else {
        return item;
    };
    while !matches!(take_context(&mut function), Ok(None)) {}
    function.attrs.push(parse_quote!(#[allow(unused)]));
    function.block = parse_quote!({ ::core::unreachable!() });
    function.into_token_stream()
}

/// Removes the parameter marked `#[context]`, and returns its name and what it points to.
fn take_context(function: &mut ItemFn) -> Result<Option<(Ident, Type)>> {
    let mut contexts = Vec::new();
    for input in mem::take(&mut function.sig.inputs) {
        match input {
            FnArg::Typed(typed) if typed.attrs.iter().any(|a| a.path().is_ident("context")) => {
                contexts.push(typed);
            }
            input => function.sig.inputs.push(input),
        }
    }
    match &contexts[..] {
        [] => Ok(None),
        [PatType { pat, ty, .. }] => match (pattern::as_variable(pat), &**ty) {
            (Some(variable), Type::Reference(lent))
                if lent.mutability.is_some() && variable.mutability.is_none() =>
            {
                Ok(Some((variable.ident.clone(), Type::clone(&lent.elem))))
            }
            _ => Err(Error::new_spanned(
                quote!(#pat #ty),
                "write a context as `#[context] name: &mut Type`",
            )),
        },
        [_, second, ..] => Err(Error::new_spanned(
            &second.pat,
            "a coroutine has one context; put both values in a struct",
        )),
    }
}

/// Moves a parameter's pattern into the body, and leaves a plain name in the signature.
fn parameter(index: usize, input: &mut FnArg) -> Result<Parameter> {
    match input {
        FnArg::Receiver(receiver) => {
            let (span, mutability) = (receiver.self_token.span, receiver.mutability.take());
            let name = Ident::new(SELF, span);
            Ok(Parameter {
                argument: Ident::new("self", span),
                pattern: parse_quote!(#mutability #name),
            })
        }
        FnArg::Typed(typed) => {
            lower::refuse_cfg(&typed.attrs)?;
            let argument = match pattern::as_variable(&typed.pat) {
                Some(variable) => variable.ident.clone(),
                None => format_ident!("argument{index}", span = Span::mixed_site()),
            };
            let pattern = mem::replace(&mut *typed.pat, parse_quote!(#argument));
            Ok(Parameter { argument, pattern })
        }
    }
}

/// Hashes tokens and not text, so that comments and layout change nothing.
fn hash_tokens(tokens: TokenStream, hasher: &mut DefaultHasher) {
    for token in tokens {
        match token {
            TokenTree::Group(group) => {
                mem::discriminant(&group.delimiter()).hash(hasher);
                hash_tokens(group.stream(), hasher);
                hasher.write_u8(0);
            }
            token => token.to_string().hash(hasher),
        }
    }
}

struct InferImplTrait;

impl VisitMut for InferImplTrait {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        match ty {
            Type::ImplTrait(_) => *ty = parse_quote!(_),
            _ => visit_mut::visit_type_mut(self, ty),
        }
    }
}

struct RenameSelf;

impl VisitMut for RenameSelf {
    fn visit_expr_path_mut(&mut self, expr: &mut syn::ExprPath) {
        if expr.path.is_ident("self") {
            let ident = &mut expr.path.segments[0].ident;
            *ident = Ident::new(SELF, ident.span());
        }
    }

    fn visit_macro_mut(&mut self, call: &mut syn::Macro) {
        call.tokens = rename_self(mem::take(&mut call.tokens));
    }

    fn visit_item_mut(&mut self, _: &mut syn::Item) {}
}

fn rename_self(tokens: TokenStream) -> TokenStream {
    let mut tokens = tokens.into_iter().peekable();
    let mut renamed = TokenStream::new();
    while let Some(token) = tokens.next() {
        renamed.extend([match token {
            TokenTree::Ident(ident) if ident == "self" && !is_punct(tokens.peek(), ':') => {
                Ident::new(SELF, ident.span()).into()
            }
            TokenTree::Group(group) => {
                let mut inner = Group::new(group.delimiter(), rename_self(group.stream()));
                inner.set_span(group.span());
                inner.into()
            }
            token => token,
        }]);
    }
    renamed
}
