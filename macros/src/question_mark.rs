//! Has the compiler say what to write when `?` cannot convert the error of an awaited call.
//!
//! Its own advice is to implement `From`, and the obvious way to do that loses an edge's verdict.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use steadline_syntax::function::{Function, Returns};
use syn::Type;

use crate::paths::{Runtime, is_punct, mentions, regroup};

/// The function's body, with the same meaning.
pub(crate) fn checked_conversions(function: &Function, runtime: &Runtime) -> Group {
    let body = function.body.stream();
    // In an `async` block or closure, `?` converts to another error than the function's.
    let is_flat = !mentions(body.clone(), &|word| word == "async");
    let Some(error) = declared_error(function).filter(|_| is_flat) else {
        return function.body.clone();
    };
    // Inner attributes must stay at the start.
    let mut rest: Vec<_> = body.into_iter().collect();
    let is_inner = |it: &&[TokenTree]| is_punct(&it[0], '#') && is_punct(&it[1], '!');
    let count = rest.chunks_exact(3).take_while(is_inner).count();
    let attributes: TokenStream = rest.drain(..3 * count).collect();
    let checked = check(rest.into_iter().collect(), error);
    let statements = quote! {
        #![allow(clippy::needless_question_mark)]
        #attributes
        #[allow(unused_imports)]
        use #runtime::expansion::Awaited as _;
        #checked
    };
    regroup(&function.body, statements)
}

/// The function's error, unless that is one which takes any other, or cannot be named again.
fn declared_error(function: &Function) -> Option<&Type> {
    let Returns::Result {
        error: Some(error), ..
    } = &function.returns
    else {
        return None;
    };
    let is_other = |word: &_| {
        ["anyhow", "eyre", "dyn", "impl"]
            .iter()
            .any(|it| word == it)
    };
    (!mentions(error.to_token_stream(), &is_other)).then_some(error)
}

/// Puts a conversion to `error` before the `?` of each `(…).await?`.
fn check(tokens: TokenStream, error: &Type) -> TokenStream {
    let tokens: Vec<_> = tokens.into_iter().collect();
    let checked = |(at, token): (usize, &TokenTree)| match (&tokens[..at], token) {
        // A macro may expect any tokens, or print them.
        ([.., bang] | [.., bang, TokenTree::Ident(_)], TokenTree::Group(_))
            if is_punct(bang, '!') =>
        {
            quote!(#token)
        }
        (_, TokenTree::Group(group)) => {
            regroup(group, check(group.stream(), error)).into_token_stream()
        }
        // Clippy would no longer see that the count of bytes is dropped.
        ([.., TokenTree::Ident(name), _, _, _], _) if name == "read" || name == "write" => {
            quote!(#token)
        }
        ([.., TokenTree::Group(call), _, TokenTree::Ident(word)], _)
            if call.delimiter() == Delimiter::Parenthesis
                && word == "await"
                && is_punct(token, '?') =>
        {
            // With our own hygiene, a `From` that notes its caller would be given the attribute.
            let at = token.span();
            let error = error.to_token_stream().into_iter().map(|mut token| {
                token.set_span(token.span().located_at(at));
                token
            });
            quote_spanned!(at=> .with_error::<#(#error)*>() #token)
        }
        _ => quote!(#token),
    };
    tokens.iter().enumerate().map(checked).collect()
}
