//! The attribute and derive macros of Steadline. Depend on `steadline`, which re-exports them.
//!
//! `steadline-syntax` reads an annotated function, `steadline-lints` looks for bugs in it, and the
//! runtime has the behaviour. All that is emitted here is the adapter to the runtime.

mod advice;
mod classify;
mod completion;
mod diagnostics;
mod edge;
mod judge;
mod lifetimes;
mod lints;
mod manifest;
mod node;
mod original;
mod paths;
mod question_mark;
mod surroundings;
mod tail;
mod values;

use proc_macro::TokenStream;
use steadline_syntax::Kind;

#[doc = include_str!("node/docs/source.md")]
#[proc_macro_attribute]
pub fn source(options: TokenStream, function: TokenStream) -> TokenStream {
    node::expand(Kind::Source, options.into(), function.into()).into()
}

#[doc = include_str!("node/docs/transform.md")]
#[proc_macro_attribute]
pub fn transform(options: TokenStream, function: TokenStream) -> TokenStream {
    node::expand(Kind::Transform, options.into(), function.into()).into()
}

#[doc = include_str!("node/docs/sink.md")]
#[proc_macro_attribute]
pub fn sink(options: TokenStream, function: TokenStream) -> TokenStream {
    node::expand(Kind::Sink, options.into(), function.into()).into()
}

#[doc = include_str!("node/docs/aggregate.md")]
#[proc_macro_attribute]
pub fn aggregate(options: TokenStream, function: TokenStream) -> TokenStream {
    node::expand(Kind::Aggregate, options.into(), function.into()).into()
}

#[doc = include_str!("node/docs/join.md")]
#[proc_macro_attribute]
pub fn join(options: TokenStream, function: TokenStream) -> TokenStream {
    node::expand(Kind::Join, options.into(), function.into()).into()
}

#[doc = include_str!("edge/docs.md")]
#[proc_macro_attribute]
pub fn edge(options: TokenStream, function: TokenStream) -> TokenStream {
    edge::expand(options.into(), function.into()).into()
}

#[doc = include_str!("classify/docs.md")]
#[proc_macro_derive(Classify, attributes(classify))]
pub fn classify(input: TokenStream) -> TokenStream {
    classify::expand(&syn::parse_macro_input!(input)).into()
}

#[doc(hidden)]
#[proc_macro]
pub fn option_names(_: TokenStream) -> TokenStream {
    completion::modules().into()
}

#[doc(hidden)]
#[proc_macro]
pub fn relocate(input: TokenStream) -> TokenStream {
    advice::relocate(input.into()).into()
}
