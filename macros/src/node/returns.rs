//! What a function's return type means for its node.

use proc_macro2::TokenStream;
use quote::quote;
use steadline_syntax::Region;
use steadline_syntax::function::Returns;
use steadline_syntax::options::Settings;

use super::Input;
use crate::judge::judge;
use crate::paths::{Runtime, local};

pub(super) struct Outcome {
    /// The type of a successful call's value.
    pub(super) output: TokenStream,
    /// The type of its error, into which that of a `#[setup]` must convert.
    pub(super) error: TokenStream,
    /// An expression that turns such an error, in the variable `__error`, into a `Failure`.
    judge: TokenStream,
    can_fail: bool,
    /// Makes a `Result` of a type that only the compiler can tell from one.
    conversion: Option<TokenStream>,
    /// For a transform that takes batches, the outcome of each of its items.
    pub(super) each: Option<Box<Self>>,
}

/// For a return type that may be an alias of `Result`, a constant that says whether it is.
///
/// A constant in a signature cannot name a generic parameter.
pub(super) fn is_result(input: &Input<'_>, returns: &Returns) -> Option<TokenStream> {
    let (ty, runtime) = (input.types.ty(returns.output()?), &input.runtime);
    let can_ask = returns.may_hide_result() && !input.original.is_generic(&ty);
    can_ask.then(|| {
        quote!({
            #[allow(unused_imports)]
            use #runtime::expansion::NoResult as _;
            #runtime::expansion::Probe::<#ty>::IS_RESULT
        })
    })
}

impl Outcome {
    pub(super) fn of(input: &Input<'_>) -> Self {
        let (node, runtime) = (input.node, &input.runtime);
        let mut whole = Self::of_returns(input, &node.function.returns, &node.options);
        if let Some(returns) = node.each_result() {
            let mut each = Self::of_returns(input, &returns, &node.options);
            // The classifier takes the function's own error.
            if whole.can_fail && whole.error.to_string() != each.error.to_string() {
                each.judge = judge(&Settings::default(), runtime, Region::of(&each.error));
            }
            let output = &each.output;
            (whole.output, whole.each) = (quote!(::std::vec::Vec<#output>), Some(Box::new(each)));
        }
        whole
    }

    /// The type of what comes of one item.
    pub(super) fn result(&self) -> &TokenStream {
        self.each.as_ref().map_or(&self.output, |each| &each.output)
    }

    fn of_returns(input: &Input<'_>, returns: &Returns, options: &Settings) -> Self {
        let (types, runtime) = (&input.types, &input.runtime);
        let mut conversion = None;
        let (output, error, region) = match returns {
            Returns::Plain(ty) if let Some(is_result) = is_result(input, returns) => {
                let whole = types.ty(ty);
                let whole = quote!(<#whole as #runtime::expansion::Returned<#is_result>>);
                conversion = Some(quote!(#whole::into_result));
                (quote!(#whole::Ok), quote!(#whole::Error), Region::of(ty))
            }
            Returns::Plain(ty) => {
                let error = quote!(#runtime::expansion::BoxError);
                (types.ty(ty), error, Region::of(ty))
            }
            Returns::Result { ty, ok, error } => {
                let part = |written: &Option<Box<_>>, name| match written {
                    Some(written) => types.ty(written),
                    None => {
                        let whole = types.ty(ty);
                        quote!(<#whole as #runtime::expansion::Returned>::#name)
                    }
                };
                let region = Region::of(error.as_ref().unwrap_or(ty));
                (part(ok, quote!(Ok)), part(error, quote!(Error)), region)
            }
        };
        Self {
            judge: judge(options, runtime, region),
            can_fail: conversion.is_some() || matches!(returns, Returns::Result { .. }),
            conversion,
            each: None,
            output,
            error,
        }
    }

    /// A closure from the function's error to a `Failure`.
    pub(super) fn judge(&self) -> TokenStream {
        let (error, ty, judge) = (local("error"), &self.error, &self.judge);
        quote!(|#error: #ty| #judge)
    }

    /// Turns a call of the function into a `Result<_, Failure>`.
    pub(super) fn of_call(&self, call: &TokenStream, runtime: &Runtime) -> TokenStream {
        let whole = self.of_value(call);
        let Some(each) = &self.each else {
            return whole;
        };
        let [one, cx] = ["one", "cx"].map(local);
        let outcome = each.of_value(&quote!(#one));
        quote!(#runtime::expansion::outcomes(#whole, |#one| #outcome, #cx))
    }

    fn of_value(&self, call: &TokenStream) -> TokenStream {
        let (result, judge) = (quote!(::core::result::Result), &self.judge);
        let [value, error] = ["value", "error"].map(local);
        if !self.can_fail {
            return quote!(#result::Ok(#call));
        }
        let call = (self.conversion.as_ref()).map_or(call.clone(), |it| quote!(#it(#call)));
        // A closure for `map_err` would be one more body for the compiler to check.
        quote! {
            match #call {
                #result::Ok(#value) => #result::Ok(#value),
                #result::Err(#error) => #result::Err(#judge),
            }
        }
    }
}
