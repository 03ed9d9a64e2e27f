//! Has the compiler say what to write when a body ends in an awaited call of the wrong type.
//!
//! That is how an edge is first used, and the compiler's own help leaves out `.await`.

use proc_macro2::{Group, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use steadline_syntax::Region;
use steadline_syntax::function::{Function, Returns};
use syn::parse::Parser;
use syn::{Block, Expr, ExprAwait, Stmt};

use crate::paths::{Runtime, is_punct, local, local_at, regroup};
use crate::question_mark::checked_conversions;

/// The function's body, with the same meaning.
pub(crate) fn checked_body(function: &Function, runtime: &Runtime) -> Group {
    let can_fail = matches!(function.returns, Returns::Result { .. });
    let body = checked_conversions(function, runtime);
    let Some((before, tail)) = can_fail.then(|| split(&body)).flatten() else {
        return body;
    };
    let (region, declared, pair) = (Region::of(&tail), local("declared"), local("pair"));
    let checked = runtime.call(
        region,
        "returned",
        local_at("pair", region.end).into_token_stream(),
    );
    // Both types must be known before the bound is, or the compiler would infer one from the other.
    // `identity` lets a call that never returns take any type.
    let statements = quote! {
        #before
        #[allow(unreachable_code)]
        {
            let #declared = ::core::marker::PhantomData;
            if false {
                return #runtime::expansion::declared(#declared);
            }
            match (::core::convert::identity(#tail), #declared) {
                #pair => #checked
            }
        }
    };
    regroup(&function.body, statements)
}

/// A body that ends in `….await`, as what comes before that expression and the expression.
fn split(body: &Group) -> Option<(TokenStream, ExprAwait)> {
    let tokens: Vec<_> = body.stream().into_iter().collect();
    if !matches!(tokens.last()?, TokenTree::Ident(word) if word == "await") {
        return None;
    }
    let semicolon = tokens.iter().rposition(|token| is_punct(token, ';'));
    let (before, last) = tokens.split_at(semicolon.map_or(0, |at| at + 1));
    let mut last = Block::parse_within.parse2(quote!(#(#last)*)).ok()?;
    match last.pop()? {
        Stmt::Expr(Expr::Await(tail), None) => Some((quote!(#(#before)* #(#last)*), tail)),
        _ => None,
    }
}
