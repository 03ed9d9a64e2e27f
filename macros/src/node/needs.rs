//! What a node needs of the types in its function, since its calls may run on any thread.

use proc_macro2::TokenStream;
use quote::quote;

use crate::paths::{Runtime, mentions};

/// A type, and how the node uses it.
#[derive(Clone)]
pub(super) struct Need {
    pub(super) ty: TokenStream,
    pub(super) usage: Usage,
    /// Whether the constructor's signature already reports it.
    pub(super) is_asserted: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Usage {
    /// The node owns it.
    Owned,
    /// The node lends it to calls, and something else owns it.
    Borrowed,
    /// The node owns it, and lends it to several calls at once.
    Shared,
}

impl Usage {
    fn bound(self) -> TokenStream {
        match self {
            Self::Owned => quote!(::core::marker::Send + 'static),
            Self::Borrowed => quote!(::core::marker::Sync + 'static),
            Self::Shared => quote!(::core::marker::Send + ::core::marker::Sync + 'static),
        }
    }
}

impl Need {
    pub(super) fn new(ty: &TokenStream, usage: Usage) -> Self {
        Self {
            ty: ty.clone(),
            usage,
            is_asserted: false,
        }
    }

    /// The need as a predicate, for a type that may be generic.
    pub(super) fn predicate(&self) -> TokenStream {
        let Self { ty, usage, .. } = self;
        // A future is `Send` only if what it holds is so for every lifetime, and a bound that names
        // one lifetime would hide that. The parameters of such a type are for the user to bound.
        if mentions(ty.clone(), &|ident| ident == "Self" || ident == "static") {
            return quote!(#ty: 'static);
        }
        let bound = usage.bound();
        quote!(#ty: #bound)
    }

    /// A statement that reports an unmet need at the user's own type.
    pub(super) fn assertion(&self, runtime: &Runtime) -> TokenStream {
        let ty = &self.ty;
        let assertion = match self.usage {
            Usage::Owned => quote!(moves_between_threads),
            Usage::Borrowed => quote!(borrowed_by_other_threads),
            Usage::Shared => quote!(shared_between_threads),
        };
        quote!(#runtime::expansion::#assertion::<#ty>();)
    }

    /// A type that is `Send` exactly if the need is met.
    pub(super) fn witness(&self) -> TokenStream {
        let ty = &self.ty;
        match self.usage {
            Usage::Owned => quote!(#ty),
            Usage::Borrowed => quote!(&(#ty)),
            Usage::Shared => quote!((&(#ty), #ty)),
        }
    }
}
