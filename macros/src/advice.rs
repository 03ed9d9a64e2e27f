//! Moves tokens to the lines of advice in the runtime's `expansion/advice.rs`.
//!
//! A procedural macro cannot make a span in another file, so it is handed those by a `macro_rules!`.

use proc_macro2::{Delimiter, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};

use crate::paths::{Runtime, is_punct, regroup};

/// `token`, marked to be shown on the line of `advice`. It must end up inside [`with_advice`].
///
/// It needs the hygiene of the user's own code, or the compiler shows the attribute in its place.
pub(crate) fn advised(advice: &str, token: impl ToTokens) -> TokenStream {
    let marker = Ident::new(&format!("__{advice}"), Span::call_site());
    quote!(#marker #token)
}

/// A type or an item that holds marked tokens, outside any braces.
pub(crate) fn with_advice(runtime: &Runtime, tokens: &TokenStream) -> TokenStream {
    quote!(#runtime::expansion::with_advice! { #tokens })
}

/// Takes the markers in brackets, and then the tokens.
pub(crate) fn relocate(input: TokenStream) -> TokenStream {
    let mut input = input.into_iter();
    let Some(TokenTree::Group(markers)) = input.next() else {
        return TokenStream::new();
    };
    let markers = markers.stream().into_iter();
    let places: Vec<_> = markers.map(|it| (it.to_string(), it.span())).collect();
    moved(input.collect(), &places)
}

fn moved(tokens: TokenStream, places: &[(String, Span)]) -> TokenStream {
    let mut place = None;
    let relocate = |mut token: TokenTree| {
        match (&token, place) {
            (_, Some(at)) => {
                // A lifetime is two tokens.
                place = place.filter(|_| is_punct(&token, '\''));
                token.set_span(token.span().located_at(at));
            }
            (TokenTree::Ident(word), None) => {
                place = places.iter().find(|it| word == &it.0).map(|it| it.1);
                return place.is_none().then_some(token);
            }
            (TokenTree::Group(old), None) if old.delimiter() == Delimiter::Parenthesis => {
                token = regroup(old, moved(old.stream(), places)).into();
            }
            _ => {}
        }
        Some(token)
    };
    tokens.into_iter().filter_map(relocate).collect()
}
