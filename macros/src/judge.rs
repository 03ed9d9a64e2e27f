//! The expression that gives a function's error its verdict.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use steadline_lints::options::{Settings, Value};

use crate::paths::{Runtime, generated_at, local};

/// Turns the variable `__error` into a `Failure`. An unfit error type is reported at `span`.
pub(crate) fn judge(options: &Settings, runtime: &Runtime, span: Span) -> TokenStream {
    let classifier = match options.value("classifier") {
        Some(Value::Expr(classifier)) => classifier.to_token_stream(),
        _ => quote!(|_| ::core::option::Option::None),
    };
    let (mut error, probe, runtime) = (local("error"), local("probe"), runtime.at(span));
    error.set_span(error.span().located_at(span));
    quote_spanned! {generated_at(span)=> {
        use #runtime::expansion::probes::*;
        let #probe = #runtime::expansion::Probe::of(&#error);
        #runtime::expansion::failure(#error, (&#probe).error_kind(), (&#probe).own_verdict(), #classifier)
    }}
}
