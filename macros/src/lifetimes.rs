//! Spells a function's types as its node must hold them.
//!
//! A function may take `&[&str]` or `&Cow<'a, str>`, but what a node is given outlives every call.
//! So the constructor has no lifetime parameters, and each lifetime in its types is `'static`.

use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{GenericParam, Generics, Type, WherePredicate};

use crate::paths::{is_punct, regroup};

pub(crate) struct Static<'a>(pub(crate) &'a Generics);

impl Static<'_> {
    pub(crate) fn ty(&self, ty: &Type) -> TokenStream {
        match ty {
            // `&(dyn Trait + Sync)` needs its parentheses only behind the `&`.
            Type::Paren(inner) => self.ty(&inner.elem),
            _ => self.rewrite(ty.to_token_stream(), true),
        }
    }

    /// The type and const parameters, with their bounds.
    pub(crate) fn params(&self) -> impl Iterator<Item = TokenStream> {
        (self.0.params.iter())
            .filter(|param| !matches!(param, GenericParam::Lifetime(_)))
            .map(|param| self.rewrite(param.to_token_stream(), false))
    }

    /// What the `where` clause says about types.
    pub(crate) fn predicates(&self) -> impl Iterator<Item = TokenStream> {
        (self.0.where_clause.iter().flat_map(|it| &it.predicates))
            .filter(|predicate| !matches!(predicate, WherePredicate::Lifetime(_)))
            .map(|predicate| self.rewrite(predicate.to_token_stream(), false))
    }

    /// Replaces the declared lifetimes, and those that are left out if `elided` says so.
    fn rewrite(&self, tokens: TokenStream, mut elided: bool) -> TokenStream {
        let mut rewritten = TokenStream::new();
        let mut tokens = tokens.into_iter().peekable();
        while let Some(token) = tokens.next() {
            let mut suffix = None;
            match (&token, tokens.peek_mut()) {
                (TokenTree::Group(group), _) => {
                    let inside = elided && group.delimiter() != Delimiter::Brace;
                    let stream = self.rewrite(group.stream(), inside);
                    regroup(group, stream).to_tokens(&mut rewritten);
                    continue;
                }
                (_, Some(TokenTree::Ident(name))) if is_punct(&token, '\'') => {
                    if (elided && name == "_") || self.declares(name) {
                        *name = Ident::new("static", name.span());
                    }
                }
                (_, Some(next)) if elided && is_punct(&token, '&') && !is_punct(next, '\'') => {
                    suffix = Some(quote!('static));
                }
                // What follows is a function type, which binds its own lifetimes.
                (TokenTree::Ident(name), Some(TokenTree::Group(_))) => {
                    elided &= name != "fn" && !name.to_string().contains("Fn");
                }
                // What follows is the length of an array.
                _ => elided &= !is_punct(&token, ';'),
            }
            token.to_tokens(&mut rewritten);
            rewritten.extend(suffix);
        }
        rewritten
    }

    fn declares(&self, name: &Ident) -> bool {
        self.0.lifetimes().any(|it| it.lifetime.ident == *name)
    }
}
