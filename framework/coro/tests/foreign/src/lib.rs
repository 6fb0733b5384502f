//! A procedural macro of edition 2021, for refusals that a test file cannot cause by itself.

use proc_macro::{Group, Span, TokenStream, TokenTree};

/// Passes its input on, but each token after a `~` as if this macro had written it.
#[proc_macro]
pub fn foreign(input: TokenStream) -> TokenStream {
    let mut tokens = input.into_iter();
    let mut output = TokenStream::new();
    while let Some(token) = tokens.next() {
        output.extend([match token {
            TokenTree::Punct(mark) if mark.as_char() == '~' => {
                let mut marked = tokens.next().expect("a token follows `~`");
                marked.set_span(marked.span().resolved_at(Span::call_site()));
                marked
            }
            TokenTree::Group(group) => {
                Group::new(group.delimiter(), foreign(group.stream())).into()
            }
            token => token,
        }]);
    }
    output
}
