//! The attribute's arguments.

use proc_macro2::TokenStream;
use syn::parse::Parser;
use syn::{Error, Path, Result, Type, parse_quote};

pub struct Options {
    /// The path of `anser-coro` in the user's crate.
    pub home: Path,
    pub yields: Type,
    pub resume: Type,
    pub fork: bool,
    pub snapshot: bool,
}

impl Options {
    pub fn parse(arguments: TokenStream, default_home: Path) -> Result<Self> {
        let (mut home, mut yields, mut resume) = (None, None, None);
        let (mut fork, mut snapshot) = (false, false);
        let parser = syn::meta::parser(|meta| {
            let name = meta.path.get_ident().map(ToString::to_string);
            match name.as_deref() {
                Some("yield") if yields.is_none() => yields = Some(meta.value()?.parse()?),
                Some("resume") if resume.is_none() => resume = Some(meta.value()?.parse()?),
                Some("crate") if home.is_none() => home = Some(meta.value()?.parse()?),
                Some("fork") => fork = true,
                Some("snapshot") => snapshot = true,
                _ => {
                    return Err(meta.error(
                        "expected `yield = Type`, `resume = Type`, `fork`, `snapshot` \
                         or `crate = path`, each at most once",
                    ));
                }
            }
            Ok(())
        });
        parser.parse2(arguments)?;

        let (default_home, yields, resume) = match (yields, resume) {
            (Some(yields), resume) => (default_home, yields, resume.unwrap_or(parse_quote!(()))),
            (None, None) => (
                parse_quote!(anser::coroutine),
                parse_quote!(anser::Wait),
                parse_quote!(anser::Event),
            ),
            (None, Some(resume)) => {
                return Err(Error::new_spanned(
                    resume,
                    "`resume` needs a yield type; add `yield = ()`",
                ));
            }
        };
        Ok(Self { home: home.unwrap_or(default_home), yields, resume, fork, snapshot })
    }
}
