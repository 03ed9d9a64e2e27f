//! A parameter that the constructor takes and the node keeps.
//!
//! The compiler repeats an unmet bound on an argument wherever the node's `impl Trait` type turns
//! up. So such a bound names a type parameter, its *proof*, which is inferred only if the bound
//! holds. The constructor's return type depends on the proof, and after a mistake stays unknown.

use std::hash::{DefaultHasher, Hash, Hasher};

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{format_ident, quote, quote_spanned};
use steadline_syntax::function::Role;
use steadline_syntax::{Kind, Opt, Region};

use super::Input;
use super::needs::{Need, Usage};
use super::params::keeper;
use super::returns::Outcome;
use crate::advice::{advised, with_advice};
use crate::paths::{generated_at, local};

/// A parameter as it is written.
pub(super) struct Slot<'a> {
    pub(super) name: Ident,
    pub(super) place: usize,
    /// Its type, behind any `&`.
    pub(super) ty: &'a TokenStream,
    pub(super) is_conditional: bool,
    /// The proof of the nearest parameter before it that has one.
    pub(super) after: Option<&'a Ident>,
}

pub(super) struct State {
    pub(super) name: Ident,
    /// What the constructor takes. `None` for a plain `self`.
    pub(super) ty: Option<TokenStream>,
    pub(super) proof: Option<Ident>,
    /// Whether `ty` reports a type that cannot be shared between threads.
    pub(super) asserts_need: bool,
    pub(super) holder: TokenStream,
    /// The holder's name during a call.
    pub(super) held: Ident,
    /// What the annotated function is called with.
    pub(super) argument: TokenStream,
}

impl State {
    pub(super) fn new(
        input: &Input<'_>,
        outcome: &Outcome,
        role: &Role,
        slot: &Slot<'_>,
    ) -> Option<Self> {
        let (runtime, Slot { name, ty, .. }) = (&input.runtime, slot);
        let (support, held) = (quote!(#runtime::expansion), slot.held());
        let get = quote!(#held.get());
        let (taken, holder, argument) = match role {
            Role::SharedSelf => (None, quote!(Shared::new(#name)), get),
            Role::ExclusiveSelf => (None, quote!(Exclusive::new(#name)), get),
            Role::Shared(_) if name == "self" => {
                let holder = quote!(Shared::new(<#ty as ::core::clone::Clone>::clone(#name)));
                (Some(quote!(&#ty)), holder, get)
            }
            Role::Shared(_) => return Some(Self::shared(input, slot)),
            Role::Exclusive(_) => (Some(quote!(#ty)), quote!(Exclusive::new(#name)), get),
            Role::Cloned(_) if runs_once(input) => {
                let holder = quote!(Exclusive::new(::core::option::Option::Some(#name)));
                let keeper = keeper(ty, runtime);
                (Some(quote!(#ty)), holder, quote!(#keeper.hand_over(#get)?))
            }
            Role::Cloned(_) => (Some(quote!(#ty)), quote!(cloned::<#ty>(#name)), get),
            Role::Setup {
                exclusive, close, ..
            } => {
                let (error, judge) = (&outcome.error, outcome.judge());
                let holder = match exclusive {
                    true => quote!(Exclusive),
                    false => quote!(Shared),
                };
                let close = close.as_ref().map(
                    |close| quote_spanned!(Region::of(close).start=> .closed_by(#close, #judge)),
                );
                let (proof, how) = slot.proof(input);
                let taken = Some(quote!(impl #support::Open<#ty, #error, #how>));
                let holder =
                    quote!(#support::Resource::<#support::#holder<#ty>>::new(#name, #judge) #close);
                let state = slot.state(taken, holder, quote!(#held.opened().get()));
                return Some(Self { proof, ..state });
            }
            _ => return None,
        };
        Some(slot.state(taken, quote!(#support::#holder), argument))
    }

    /// `&S`, for which the constructor takes whatever holds an `S`.
    fn shared(input: &Input<'_>, slot: &Slot<'_>) -> Self {
        let (runtime, Slot { name, ty, .. }) = (&input.runtime, slot);
        let (proof, how) = slot.proof(input);
        let coercions = proof.as_ref().and_then(|_| coercions(input, slot));
        let key = coercions.as_ref().map_or(0, |(key, _)| *key);
        let coercions = coercions.map(|(_, impls)| impls);
        // A bound that holds an error is not reported, so the constructor's callers stay quiet.
        let asserts_need = input.is_concrete();
        let assertion = asserts_need.then(|| Need::new(ty, Usage::Borrowed).assertion(runtime));

        // Two arguments that have changed places are one mistake.
        let (wanted, unwrap) = match slot.after {
            Some(after) => (quote!(#after::Next<#ty>), quote!(#after::next::<#ty>)),
            None => (quote!(#ty), quote!()),
        };
        let bound =
            quote_spanned!(generated_at(name.span())=> Holds<#wanted, #how, { #assertion #key }>);
        let runtime = runtime.at(name.span());
        let holder = quote!({ #coercions #runtime::expansion::Shared::new(#name) });
        let held = slot.held();
        let owned = advised(
            "state",
            quote_spanned!(input.node.function.sig.ident.span()=> 'static),
        );
        let taken = quote!(impl #runtime::expansion::#bound + #owned);
        let taken = Some(with_advice(&input.runtime, &taken));
        let lend = quote!(#runtime::expansion::Holds::<#wanted, #how, #key>::lend);
        let argument = quote!(#unwrap(#lend(#held.get())));
        Self {
            proof,
            asserts_need,
            ..slot.state(taken, holder, argument)
        }
    }
}

impl Slot<'_> {
    fn state(&self, ty: Option<TokenStream>, holder: TokenStream, argument: TokenStream) -> State {
        State {
            name: self.name.clone(),
            ty,
            proof: None,
            asserts_need: false,
            holder,
            held: self.held(),
            argument,
        }
    }

    fn held(&self) -> Ident {
        local(&format!("held{}", self.place))
    }

    /// The proof, if there can be one, and what the bound names in its place.
    fn proof(&self, input: &Input<'_>) -> (Option<Ident>, TokenStream) {
        // A generic function's callers may list its type parameters, so none can be added.
        if self.is_conditional || input.original.generics().next().is_some() {
            let runtime = &input.runtime;
            return (None, quote!(#runtime::expansion::Fitting));
        }
        let proof = format_ident!("__Fit{}", self.place, span = Span::call_site());
        (Some(proof.clone()), quote!(#proof))
    }
}

/// Whether the function is a source that will not be called again, unless its caller says so.
fn runs_once(input: &Input<'_>) -> bool {
    input.node.kind == Kind::Source && !input.node.options.is_on(Opt::NodeRetry)
}

/// For `&dyn Trait`, an implementation that accepts an `Arc` of any type with the trait, and the
/// key that tells it from those of other parameters. No bound can ask for such a coercion.
fn coercions(input: &Input<'_>, slot: &Slot<'_>) -> Option<(u32, TokenStream)> {
    let (runtime, ty) = (&input.runtime, slot.ty);
    let mut tokens = ty.clone().into_iter();
    let is_dyn = matches!(tokens.next()?, TokenTree::Ident(word) if word == "dyn");
    if !is_dyn || input.original.is_generic(ty) {
        return None;
    }
    let bounds: TokenStream = tokens.collect();
    let (name, mut hasher) = (&input.node.function.sig.ident, DefaultHasher::new());
    let at = name.span().unwrap();
    (name, at.file(), at.line(), slot.place).hash(&mut hasher);
    let key = hasher.finish() as u32;

    let support = quote!(#runtime::expansion);
    let impls = quote! {
        type __Object = #ty;
        #[allow(unreachable_pub, unnameable_types)]
        pub struct __Coerced;
        impl #support::Proof for __Coerced {
            type Then<__N> = __N;
            type Next<__S: ?::core::marker::Sized> = __S;
            fn then<__N>(node: __N) -> __N {
                node
            }
            fn next<__S: ?::core::marker::Sized>(state: &__S) -> &__S {
                state
            }
        }
        #[allow(non_local_definitions)]
        #[diagnostic::do_not_recommend]
        impl<__T: #bounds> #support::Holds<__Object, __Coerced, #key> for ::std::sync::Arc<__T>
        where
            __T: ::core::marker::Send + ::core::marker::Sync + 'static,
        {
            fn lend(&self) -> &__Object {
                &**self
            }
        }
    };
    Some((key, impls))
}
