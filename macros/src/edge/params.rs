//! How each attempt gets its arguments.

use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned};
use steadline_syntax::Region;
use steadline_syntax::function::{Function, Role};
use syn::punctuated::Punctuated;
use syn::{FnArg, Pat, Token, parse_quote};

use crate::paths::{Runtime, generated_at, local};

#[derive(Default)]
pub(super) struct Params {
    /// The same parameters, each with a plain name.
    pub(super) inputs: Punctuated<FnArg, Token![,]>,
    /// Statements that borrow or clone each of them for one attempt, before the nested function
    /// can hide a parameter of its own name.
    pub(super) bindings: TokenStream,
    /// The variables that those define.
    pub(super) arguments: Vec<TokenStream>,
}

impl Params {
    pub(super) fn of(function: &Function, runtime: &Runtime) -> Self {
        let mut params = Self::default();
        for (place, (input, role)) in function.params().enumerate() {
            let (name, mut input) = (name(input, place), input.clone());
            let attrs = match &mut input {
                FnArg::Receiver(receiver) => &mut receiver.attrs,
                FnArg::Typed(param) => {
                    param.pat = parse_quote!(#name);
                    &mut param.attrs
                }
            };
            attrs.retain(|attr| attr.path().is_ident("cfg"));
            let value = match role {
                Role::Exclusive(_) | Role::ExclusiveSelf => quote!(&mut *#name),
                Role::Cloned(ty) => {
                    let region = Region::of(ty);
                    let mut name = name;
                    name.set_span(name.span().located_at(region.end));
                    let borrowed = quote_spanned!(generated_at(region.start)=> &#name);
                    runtime.call(region, "clone_for_attempt", borrowed)
                }
                _ => quote!(#name),
            };
            let argument = local(&format!("argument{place}"));
            params
                .bindings
                .extend(quote!(#(#attrs)* let #argument = #value;));
            params.arguments.push(quote!(#(#attrs)* #argument));
            params.inputs.push(input);
        }
        params
    }
}

/// The user's own name where there is one, for the docs and for `using`.
pub(super) fn name(input: &FnArg, place: usize) -> Ident {
    match input {
        FnArg::Receiver(receiver) => receiver.self_token.into(),
        FnArg::Typed(param) => match &*param.pat {
            Pat::Ident(named) => named.ident.clone(),
            _ => local(&format!("input{place}")),
        },
    }
}
