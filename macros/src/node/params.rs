//! What each parameter becomes: an input of the constructor, a holder, and an argument of the call.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use steadline_lints::Region;
use steadline_lints::function::Role;
use syn::{FnArg, Pat, Type};

use crate::paths::{Runtime, generated_at, local};

#[derive(Default)]
pub(super) struct Params {
    /// The constructor's parameters.
    pub(super) inputs: Vec<TokenStream>,
    /// The same, for a constructor that only stands in for a function with errors.
    pub(super) loose_inputs: Vec<TokenStream>,
    holders: Vec<(Ident, TokenStream)>,
    /// What the annotated function is called with.
    pub(super) arguments: Vec<TokenStream>,
    /// What a generic constructor must require of the types.
    pub(super) bounds: Vec<TokenStream>,
}

/// What a `#[setup]` parameter needs from the rest of the function.
pub(super) struct Errors {
    pub(super) ty: TokenStream,
    pub(super) judge: TokenStream,
}

impl Params {
    pub(super) fn add(&mut self, input: &FnArg, role: &Role, errors: &Errors, runtime: &Runtime) {
        let (name, span) = self.name_of(input);
        let (at, runtime) = (generated_at(span), runtime.at(span));
        let support = quote_spanned!(at=> #runtime::expansion);
        let held = local(&format!("held{}", self.holders.len()));
        let (item, cx) = (local("item"), local("cx"));
        let sync = quote!(::core::marker::Send + ::core::marker::Sync + 'static);
        let send = quote!(::core::marker::Send + 'static);

        let (input, holder, argument) = match role {
            Role::BorrowedItem(ty) => {
                self.bounds
                    .push(quote!(#ty: ::core::marker::Sync + 'static));
                return self.arguments.push(quote!(#item));
            }
            Role::OwnedItem(ty) => {
                self.bounds.push(quote!(#ty: #send));
                let keeper = keeper(ty, &runtime);
                return self.arguments.push(quote!(#keeper.pass(#item, #cx)));
            }
            Role::Output { item: ty, raw } => {
                let types = [ty].into_iter().chain(raw);
                self.bounds.extend(types.map(|ty| quote!(#ty: #send)));
                return self.arguments.push(quote!(#support::outlet(#item)));
            }
            Role::Context => return self.arguments.push(quote_spanned!(at=> #cx)),
            Role::SharedSelf => {
                self.bounds.push(quote!(Self: #sync));
                (
                    quote!(#name),
                    quote!(Shared::new(#name)),
                    quote!(#held.get::<Self>()),
                )
            }
            Role::ExclusiveSelf => {
                self.bounds.push(quote!(Self: #send));
                (
                    quote!(#name),
                    quote!(Exclusive::new(#name)),
                    quote!(#held.get()),
                )
            }
            Role::Shared(ty) => {
                self.bounds
                    .push(quote!(#ty: ::core::marker::Sync + 'static));
                let input = quote!(#name: impl ::core::borrow::Borrow<#ty> + #sync);
                (
                    input,
                    quote!(Shared::new(#name)),
                    quote!(#held.get::<#ty>()),
                )
            }
            Role::Exclusive(ty) => {
                self.bounds.push(quote!(#ty: #send));
                (
                    quote!(#name: #ty),
                    quote!(Exclusive::new(#name)),
                    quote!(#held.get()),
                )
            }
            Role::Cloned(ty) => {
                self.bounds.push(quote!(#ty: #send));
                let holder = quote_spanned!(at=> Cloned::<#ty>::new(#name));
                (quote!(#name: #ty), holder, quote!(#held.get()))
            }
            Role::Setup {
                resource,
                exclusive,
                close,
            } => {
                let Errors {
                    ty: error_type,
                    judge,
                } = errors;
                let error = local("error");
                let judge = quote!(|#error: #error_type| #judge);
                let (holder, bound, get) = match exclusive {
                    true => (quote!(Exclusive), &send, quote!(get)),
                    false => (quote!(Shared), &sync, quote!(get::<#resource>)),
                };
                self.bounds.push(quote!(#resource: #bound));
                let close = close
                    .as_ref()
                    .map(|close| quote!(.closed_by(#close, #judge)));
                (
                    quote!(#name: impl #support::Open<#resource, #error_type>),
                    quote!(Resource::<#support::#holder<#resource>>::new(#name, #judge) #close),
                    quote!(#held.opened().#get()),
                )
            }
        };
        let is_self = matches!(role, Role::SharedSelf | Role::ExclusiveSelf);
        let loose = if is_self {
            input.clone()
        } else {
            quote!(_: impl ::core::marker::Sized)
        };
        self.loose_inputs.push(loose);
        self.inputs.push(input);
        self.holders.push((held, quote!(#support::#holder)));
        self.arguments.push(argument);
    }

    /// The parameter's name, or one made for a pattern, and where errors about its type belong.
    fn name_of(&self, input: &FnArg) -> (Ident, Span) {
        match input {
            FnArg::Receiver(receiver) => (receiver.self_token.into(), receiver.self_token.span),
            FnArg::Typed(typed) => {
                let mut name = match &*typed.pat {
                    Pat::Ident(pat) => pat.ident.clone(),
                    _ => format_ident!("argument{}", self.inputs.len(), span = Span::mixed_site()),
                };
                name.set_span(Span::mixed_site().located_at(name.span()));
                (name, Region::of(&typed.ty).start)
            }
        }
    }

    /// The holders as a nested pair, and the pattern that takes it apart.
    pub(super) fn state(&self) -> (TokenStream, TokenStream) {
        let pair = |(value, pattern), (name, holder): &(Ident, TokenStream)| {
            (quote!((#holder, #value)), quote!((#name, #pattern)))
        };
        self.holders.iter().rfold((quote!(()), quote!(_)), pair)
    }
}

/// Whichever clones the item if `ty` is `Clone`, and moves it otherwise.
pub(super) fn keeper(ty: &Type, runtime: &Runtime) -> TokenStream {
    quote!({
        use #runtime::expansion::probes::*;
        (&#runtime::expansion::Probe::<#ty>::NEW).keeper()
    })
}
