//! What each parameter becomes: an input of the constructor, a holder, and an argument of the call.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use steadline_lints::Region;
use steadline_lints::function::Role;
use syn::{Attribute, FnArg, Pat, Type};

use super::Input;
use super::returns::Outcome;
use crate::paths::{generated_at, local};

/// The parameters of one function, in order.
pub(super) struct Params<'a>(Vec<Param<'a>>);

struct Param<'a> {
    /// Its `#[cfg]`s, which the compiler has not yet applied.
    conditions: Vec<&'a Attribute>,
    state: Option<State>,
    /// What the annotated function is called with.
    argument: TokenStream,
    /// What the node needs of each type, which a generic constructor must ask for.
    bounds: Vec<(TokenStream, TokenStream)>,
}

/// A parameter that the constructor takes and the node keeps.
struct State {
    name: Ident,
    /// `None` for `self`.
    ty: Option<TokenStream>,
    holder: TokenStream,
    /// The holder's name during a call.
    held: Ident,
}

impl<'a> Params<'a> {
    pub(super) fn of(input: &Input<'a>, outcome: &Outcome) -> Self {
        let params = input.node.function.params().enumerate();
        let param = |(place, (written, role))| Param::new(input, outcome, place, written, role);
        Self(params.map(param).collect())
    }

    /// The constructor's parameters.
    pub(super) fn inputs(&self) -> TokenStream {
        self.declare(|name, ty| quote!(#name: #ty))
    }

    /// As many parameters as [`inputs`](Self::inputs), which accept anything.
    pub(super) fn any_inputs(&self) -> TokenStream {
        self.declare(|_, _| quote!(_: impl ::core::marker::Sized))
    }

    /// Statements that nest the holders in pairs, in the variable `__state`.
    pub(super) fn pack(&self) -> TokenStream {
        let state = local("state");
        let pairs = self.states().rev().map(|(conditions, State { holder, .. })| {
            quote!(#(#conditions)* let #state = (#holder, #state);)
        });
        quote!(let #state = (); #(#pairs)*)
    }

    /// Statements that take `__state` apart again, for the [`arguments`](Self::arguments).
    pub(super) fn unpack(&self) -> TokenStream {
        let state = local("state");
        let pairs = self.states().map(|(conditions, State { held, .. })| {
            quote!(#(#conditions)* let (#held, #state) = #state;)
        });
        pairs.collect()
    }

    /// What the annotated function is called with, given `__item` and `__cx`.
    pub(super) fn arguments(&self) -> impl Iterator<Item = TokenStream> {
        self.0.iter().map(|param| {
            let (conditions, argument) = (&param.conditions, &param.argument);
            quote!(#(#conditions)* #argument)
        })
    }

    /// Each type, and what the node needs of it.
    pub(super) fn bounds(&self) -> impl Iterator<Item = (TokenStream, TokenStream)> {
        // A `where` clause cannot hold a `#[cfg]`.
        let certain = self.0.iter().filter(|param| param.conditions.is_empty());
        certain.flat_map(|param| param.bounds.clone())
    }

    fn declare(&self, typed: fn(&Ident, &TokenStream) -> TokenStream) -> TokenStream {
        let inputs = self.states().map(|(conditions, State { name, ty, .. })| {
            let input = (ty.as_ref()).map_or(name.to_token_stream(), |ty| typed(name, ty));
            quote!(#(#conditions)* #input,)
        });
        inputs.collect()
    }

    fn states(&self) -> impl DoubleEndedIterator<Item = (&[&Attribute], &State)> {
        (self.0.iter()).filter_map(|it| Some((it.conditions.as_slice(), it.state.as_ref()?)))
    }
}

impl<'a> Param<'a> {
    fn new(
        input: &Input<'_>,
        outcome: &Outcome,
        place: usize,
        written: &'a FnArg,
        role: &Role,
    ) -> Self {
        let (attrs, name, region) = parts(written, place);
        let at = generated_at(region.start);
        let runtime = input.runtime.at(region.start);
        let support = quote_spanned!(at=> #runtime::expansion);
        let [item, cx, held] = ["item", "cx", &format!("held{place}")].map(local);

        let mut bounds = Vec::new();
        let mut require = |ty: &Type, bound: TokenStream| {
            let ty = input.types.ty(ty);
            bounds.push((ty.clone(), bound));
            ty
        };
        let mut state = None;
        let mut keep = |ty, holder: TokenStream| {
            let (name, held) = (name.clone(), held.clone());
            let holder = quote_spanned!(at=> #support::#holder);
            state = Some(State {
                name,
                ty,
                holder,
                held,
            });
        };
        let element = input.node.function.batch_element();
        let this = Type::Verbatim(quote!(Self));

        let argument = match role {
            Role::BorrowedItem(ty) => {
                element.map(|element| require(element, sync()));
                require(ty, sync());
                quote!(#item)
            }
            Role::OwnedItem(ty) => {
                element.map(|element| require(element, send()));
                let probe = runtime.probe(region, &require(ty, send()));
                quote!(#probe.keeper().pass(#item, #cx))
            }
            Role::Output { item: ty, raw } => {
                require(ty, send());
                raw.as_ref().map(|raw| require(raw, send()));
                quote!(#support::outlet(#item))
            }
            Role::Context => {
                let cx = Ident::new(&cx.to_string(), cx.span().located_at(region.start));
                quote!(#cx)
            }
            Role::SharedSelf => {
                require(&this, shared());
                keep(None, quote!(Shared::new(#name)));
                quote!(#held.get::<Self>())
            }
            Role::ExclusiveSelf => {
                require(&this, send());
                keep(None, quote!(Exclusive::new(#name)));
                quote!(#held.get())
            }
            Role::Shared(ty) => {
                let (ty, shared) = (require(ty, sync()), shared());
                let lender = quote!(impl ::core::borrow::Borrow<#ty> + #shared);
                keep(Some(lender), quote!(Shared::new(#name)));
                quote!(#held.get::<#ty>())
            }
            Role::Exclusive(ty) => {
                keep(Some(require(ty, send())), quote!(Exclusive::new(#name)));
                quote!(#held.get())
            }
            Role::Cloned(ty) => {
                let ty = require(ty, send());
                keep(Some(ty.clone()), quote!(cloned::<#ty>(#name)));
                quote!(#held.get())
            }
            Role::Setup {
                resource,
                exclusive,
                close,
            } => {
                let Outcome { error, judge, .. } = outcome;
                let ty = require(resource, if *exclusive { send() } else { shared() });
                let (holder, get) = match exclusive {
                    true => (quote!(Exclusive), quote!(get)),
                    false => (quote!(Shared), quote!(get::<#ty>)),
                };
                let close = close.as_ref().map(|close| {
                    quote_spanned!(generated_at(Region::of(close).start)=> .closed_by(#close, #judge))
                });
                keep(
                    Some(quote!(impl #support::Open<#ty, #error>)),
                    quote!(Resource::<#support::#holder<#ty>>::new(#name, #judge) #close),
                );
                quote!(#held.opened().#get())
            }
        };
        let conditions = attrs.iter().filter(|attr| attr.path().is_ident("cfg"));
        Self {
            conditions: conditions.collect(),
            state,
            argument,
            bounds,
        }
    }
}

/// A parameter's attributes, its name or one made for a pattern, and where its type is written.
fn parts(written: &FnArg, place: usize) -> (&[Attribute], Ident, Region) {
    match written {
        FnArg::Receiver(receiver) => (
            &receiver.attrs,
            receiver.self_token.into(),
            Region::of(receiver),
        ),
        FnArg::Typed(typed) => {
            let mut name = match &*typed.pat {
                Pat::Ident(pat) => pat.ident.clone(),
                _ => format_ident!("argument{place}"),
            };
            name.set_span(Span::mixed_site().located_at(name.span()));
            (&typed.attrs, name, Region::of(&typed.ty))
        }
    }
}

pub(super) fn send() -> TokenStream {
    quote!(::core::marker::Send + 'static)
}

fn sync() -> TokenStream {
    quote!(::core::marker::Sync + 'static)
}

pub(super) fn shared() -> TokenStream {
    quote!(::core::marker::Send + ::core::marker::Sync + 'static)
}
