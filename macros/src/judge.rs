//! The expression that gives a function's error its verdict.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use steadline_syntax::options::{Settings, Value};
use steadline_syntax::{Opt, Region};

use crate::paths::{Runtime, local, local_at};

/// Turns the variable `__error` into a `Failure`. An unfit error type is reported at `region`.
pub(crate) fn judge(
    options: &Settings,
    runtime: &Runtime,
    region: impl Into<Region>,
) -> TokenStream {
    let classifier = match options.value(Opt::Classifier) {
        Some(Value::Expr(classifier)) => classifier.to_token_stream(),
        _ => quote!(#runtime::expansion::no_classifier),
    };
    let (error, probe, region) = (local("error"), local("probe"), region.into());
    let moved = local_at("error", region.start);
    let arguments = quote!(#moved, #probe.error_kind(), #probe.own_verdict(), #classifier);
    let failure = runtime.call(region, "failure", arguments);
    quote!({
        let #probe = #runtime::expansion::Probe::of(&#error);
        #failure
    })
}
