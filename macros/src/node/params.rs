//! What each parameter becomes: an input of the constructor, a holder, and an argument of the call.

use std::iter;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use steadline_syntax::Region;
use steadline_syntax::function::Role;
use syn::{Attribute, FnArg, Pat, Type};

use super::Input;
use super::needs::{Need, Usage};
use super::returns::Outcome;
use super::state::{Slot, State};
use crate::advice::advised;
use crate::paths::{Runtime, local, local_at};

/// The parameters of one function, in order.
pub(super) struct Params<'a>(Vec<Param<'a>>);

struct Param<'a> {
    /// Its `#[cfg]`s, which the compiler has not yet applied.
    conditions: Vec<&'a Attribute>,
    state: Option<State>,
    /// What the annotated function is called with.
    argument: TokenStream,
    needs: Vec<Need>,
}

impl<'a> Params<'a> {
    pub(super) fn of(input: &Input<'a>, outcome: &Outcome) -> Self {
        let mut params = Self(Vec::new());
        for (written, role) in input.node.function.params() {
            let param = Param::new(input, outcome, &params, written, role);
            params.0.push(param);
        }
        params
    }

    /// The constructor's parameters.
    pub(super) fn inputs(&self) -> TokenStream {
        self.declare(|name, ty| quote!(#name: #ty))
    }

    /// How many there are, unless that depends on a `#[cfg]`.
    pub(super) fn count(&self) -> Option<usize> {
        let is_certain = self.0.iter().all(|param| param.conditions.is_empty());
        is_certain.then(|| self.states().count())
    }

    /// The type parameters that are inferred only if the constructor's arguments fit.
    pub(super) fn proofs(&self) -> Vec<&Ident> {
        let states = self.states();
        states.filter_map(|(_, it)| it.proof.as_ref()).collect()
    }

    /// As many parameters as [`inputs`](Self::inputs), which accept anything.
    pub(super) fn any_inputs(&self) -> TokenStream {
        self.declare(|name, ty| match name == "self" {
            true => quote!(#name: #ty),
            false => quote!(_: impl ::core::marker::Sized),
        })
    }

    /// Statements that nest the holders in pairs, in the variable `__state`.
    pub(super) fn pack(&self, input: &Input<'_>) -> TokenStream {
        let (state, runtime) = (local("state"), &input.runtime);
        let last = match input.node.function.is_async() {
            true => quote!(()),
            false => quote!(#runtime::expansion::NeverWaits),
        };
        let pairs = self.states().rev().map(|(conditions, State { holder, .. })| {
            quote!(#(#conditions)* let #state = (#holder, #state);)
        });
        quote!(let #state = #last; #(#pairs)*)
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

    /// What the node needs of their types.
    pub(super) fn needs(&self) -> impl Iterator<Item = &Need> {
        // A `where` clause cannot hold a `#[cfg]`.
        let certain = self.0.iter().filter(|param| param.conditions.is_empty());
        certain.flat_map(|param| &param.needs)
    }

    fn declare(&self, typed: fn(&Ident, &TokenStream) -> TokenStream) -> TokenStream {
        let inputs = self.states().map(|(conditions, State { name, ty, .. })| {
            let input = (ty.as_ref()).map_or(advised("self", name), |ty| typed(name, ty));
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
        earlier: &Params<'_>,
        written: &'a FnArg,
        role: &Role,
    ) -> Self {
        let place = earlier.0.len();
        let (attrs, name, span) = parts(written, place);
        let runtime = &input.runtime;
        let mut needs = needs(input, role, span);
        let conditions = attrs.iter().filter(|attr| attr.path().is_ident("cfg"));
        let conditions: Vec<_> = conditions.collect();
        let state = needs.first().and_then(|need| {
            let slot = Slot {
                name,
                place,
                ty: &need.ty,
                is_conditional: !conditions.is_empty(),
                after: earlier.proofs().pop(),
            };
            State::new(input, outcome, role, &slot)
        });
        let item = local("item");
        let argument = match role {
            Role::BorrowedItem(_) => quote!(#item),
            Role::OwnedItem(written) => {
                let (keeper, cx) = (keeper(&input.types.ty(written), runtime), local("cx"));
                quote!(#keeper.pass(#item, #cx))
            }
            Role::RightItem {
                optional: false, ..
            } => {
                let second = local("second");
                quote!(#runtime::expansion::partner(#second))
            }
            Role::RightItem { .. } | Role::Accumulator(_) => local("second").into_token_stream(),
            Role::Output { .. } => quote!(#runtime::expansion::outlet(#item)),
            Role::Context => local_at("cx", span).into_token_stream(),
            _ => state.iter().map(|it| it.argument.clone()).collect(),
        };
        if state.as_ref().is_some_and(|it| it.asserts_need) {
            needs.iter_mut().for_each(|need| need.is_asserted = true);
        }
        Self {
            conditions,
            state,
            argument,
            needs,
        }
    }
}

/// The types that a parameter holds, each with the way in which the node uses it.
fn needs(input: &Input<'_>, role: &Role, span: Span) -> Vec<Need> {
    let this = Box::new(Type::Verbatim(quote_spanned!(span=> Self)));
    let (types, usage) = match role {
        Role::BorrowedItem(ty) | Role::RightItem { item: ty, .. } | Role::Shared(ty) => {
            (vec![ty], Usage::Borrowed)
        }
        Role::OwnedItem(ty) | Role::Accumulator(ty) | Role::Exclusive(ty) | Role::Cloned(ty) => {
            (vec![ty], Usage::Owned)
        }
        Role::SharedSelf => (vec![&this], Usage::Shared),
        Role::ExclusiveSelf => (vec![&this], Usage::Owned),
        Role::Setup {
            resource,
            exclusive: true,
            ..
        } => (vec![resource], Usage::Owned),
        Role::Setup { resource, .. } => (vec![resource], Usage::Shared),
        Role::Output { item, raw } => (iter::once(item).chain(raw).collect(), Usage::Owned),
        Role::Context | Role::Mistaken => return Vec::new(),
    };
    // `[T]: Sync` does not give `T: Sync`, which a body needs to hold an element across an await.
    let is_item = matches!(role, Role::BorrowedItem(_) | Role::OwnedItem(_));
    let element = input.node.function.batch_element().filter(|_| is_item);
    let need = |ty: &Type| Need {
        ty: input.types.ty(element.unwrap_or(ty)),
        usage,
        is_asserted: false,
    };
    types.into_iter().map(|ty| need(ty)).collect()
}

/// A parameter's attributes, its name or one made for a pattern, and where its type is written.
fn parts(written: &FnArg, place: usize) -> (&[Attribute], Ident, Span) {
    match written {
        FnArg::Receiver(receiver) => {
            // An error about the constructor's `self` must not underline a `&self`.
            let span = receiver.self_token.span;
            let name = Ident::new("self", span.located_at(Span::call_site()));
            (&receiver.attrs, name, span)
        }
        FnArg::Typed(typed) => {
            let mut name = match &*typed.pat {
                Pat::Ident(pat) => pat.ident.clone(),
                _ => format_ident!("argument{place}"),
            };
            name.set_span(Span::mixed_site().located_at(name.span()));
            (&typed.attrs, name, Region::of(&typed.ty).start)
        }
    }
}

/// Whichever clones an owned item for a call, if it is `Clone`, or moves it.
pub(super) fn keeper(ty: &TokenStream, runtime: &Runtime) -> TokenStream {
    quote!(#runtime::expansion::Probe::<#ty>::NEW.keeper())
}
