//! Names that an expansion can use whatever the user has renamed or shadowed.

use proc_macro2::{Delimiter, Group, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use steadline_lints::Region;
use steadline_lints::options::{Settings, Value};

/// The path of the runtime crate.
#[derive(Clone)]
pub(crate) struct Runtime(TokenStream);

impl Runtime {
    pub(crate) fn new(path: Option<impl ToTokens>) -> Self {
        Self(path.map_or_else(|| quote!(::steadline), ToTokens::into_token_stream))
    }

    pub(crate) fn of(options: &Settings) -> Self {
        Self::new(match options.value("crate") {
            Some(Value::Expr(path)) => Some(path),
            _ => None,
        })
    }

    /// The same path, placed so that an error about what follows it is shown at `span`.
    pub(crate) fn at(&self, span: Span) -> Self {
        let relocate = |mut token: TokenTree| {
            token.set_span(token.span().located_at(span));
            token
        };
        Self(self.0.clone().into_iter().map(relocate).collect())
    }

    /// Calls a function of `expansion`, so that an error about the call underlines `region`.
    pub(crate) fn call(
        &self,
        region: Region,
        function: &str,
        arguments: TokenStream,
    ) -> TokenStream {
        let (runtime, start) = (self.at(region.start), generated_at(region.start));
        let function = Ident::new(function, start);
        let mut arguments = Group::new(Delimiter::Parenthesis, arguments);
        arguments.set_span(generated_at(region.end));
        quote_spanned!(start=> #runtime::expansion::#function #arguments)
    }

    /// An expression that stands for the type `ty`, and underlines `region` if it is unfit.
    pub(crate) fn probe(&self, region: Region, ty: &TokenStream) -> TokenStream {
        let (runtime, start) = (self.at(region.start), generated_at(region.start));
        let new = Ident::new("NEW", generated_at(region.end));
        quote_spanned!(start=> #runtime::expansion::Probe::<#ty>::#new)
    }
}

impl ToTokens for Runtime {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        self.0.to_tokens(tokens);
    }
}

/// A variable that the user's code cannot see.
pub(crate) fn local(name: &str) -> Ident {
    Ident::new(&format!("__{name}"), Span::mixed_site())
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
