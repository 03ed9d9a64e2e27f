//! Names that an expansion can use whatever the user has renamed or shadowed.

use proc_macro2::{Group, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use steadline_syntax::options::{Settings, Value};
use steadline_syntax::{Opt, Region};

/// The path of the runtime crate.
#[derive(Clone)]
pub(crate) struct Runtime(TokenStream);

impl Runtime {
    pub(crate) fn new(path: Option<impl ToTokens>) -> Self {
        Self(path.map_or_else(|| quote!(::steadline), ToTokens::into_token_stream))
    }

    pub(crate) fn of(options: &Settings) -> Self {
        Self::new(match options.value(Opt::Crate) {
            Some(Value::Expr(path)) => Some(path),
            _ => None,
        })
    }

    /// The same path, placed so that an error about what follows it starts at `span`.
    pub(crate) fn at(&self, span: Span) -> Self {
        // Only the leading `::` or name moves, or an editor would explain our names there too.
        let mut tokens: Vec<_> = self.0.clone().into_iter().collect();
        for token in tokens.iter_mut().take(2) {
            token.set_span(token.span().located_at(span));
        }
        Self(tokens.into_iter().collect())
    }

    /// Calls a function of `expansion`, so that an error about the call underlines `region`.
    pub(crate) fn call(
        &self,
        region: Region,
        function: &str,
        arguments: TokenStream,
    ) -> TokenStream {
        let (runtime, end) = (self.at(region.start), generated_at(region.end));
        let function = Ident::new(function, end);
        let module = quote!(#runtime::expansion);
        quote_spanned!(end=> #module::#function(#arguments))
    }
}

impl ToTokens for Runtime {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        self.0.to_tokens(tokens);
    }
}

/// A variable that the user's code cannot see.
pub(crate) fn local(name: &str) -> Ident {
    local_at(name, Span::mixed_site())
}

/// Like [`local`], for a use of the variable that an error should show at `span`.
pub(crate) fn local_at(name: &str, span: Span) -> Ident {
    Ident::new(&format!("__{name}"), Span::mixed_site().located_at(span))
}

/// `span`'s place with a macro's hygiene, so that lints still take the tokens for generated code.
pub(crate) fn generated_at(span: Span) -> Span {
    Span::call_site().located_at(span)
}

/// Whether any identifier in `tokens` passes `test`.
pub(crate) fn mentions(tokens: TokenStream, test: &impl Fn(&Ident) -> bool) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(ident) => test(&ident),
        TokenTree::Group(group) => mentions(group.stream(), test),
        TokenTree::Punct(_) | TokenTree::Literal(_) => false,
    })
}

/// `old` with other contents.
pub(crate) fn regroup(old: &Group, tokens: TokenStream) -> Group {
    let mut group = Group::new(old.delimiter(), tokens);
    group.set_span(old.span());
    group
}

pub(crate) fn is_punct(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}
