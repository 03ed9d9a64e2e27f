//! The options that are no constants, which the constructor sets through the node's methods.

use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned};
use steadline_syntax::options::Value;
use steadline_syntax::{Kind, Opt, Region};

use super::Input;
use crate::paths::{generated_at, local, local_at};

/// Statements that make values, and the calls of the methods. A value may be made from `self`, so
/// those come before the state takes that.
pub(super) fn of(input: &Input<'_>) -> (TokenStream, TokenStream) {
    let (mut values, mut calls, runtime) = (TokenStream::new(), TokenStream::new(), &input.runtime);
    for setting in input.node.options.iter() {
        let Value::Expr(expr) = &setting.value else {
            continue;
        };
        let (opt, name, span) = (setting.spec.opt, setting.spec.name, Region::of(expr).start);
        let (method, item) = (Ident::new(name, generated_at(span)), local_at("item", span));
        let runtime = runtime.at(span);
        let applied = quote_spanned!(generated_at(span)=> #runtime::expansion::apply(#expr, #item));
        let argument = match opt {
            Opt::Policy | Opt::Quota => {
                let (made, used) = (local(name), local_at(name, span));
                values.extend(quote!(let #made = #expr;));
                quote!(#used)
            }
            Opt::OrderBy => {
                quote_spanned!(generated_at(span)=> |#item| #runtime::expansion::digest(#applied))
            }
            Opt::Bytes | Opt::Cost => quote_spanned!(generated_at(span)=> |#item| #applied),
            _ => continue,
        };
        calls.extend(quote_spanned!(generated_at(span)=> .#method(#argument)));
    }
    (values, calls)
}

/// How a transform's results are stored, if it may have to store them.
pub(super) fn codec(input: &Input<'_>, result: &TokenStream) -> Option<TokenStream> {
    let (node, runtime) = (input.node, &input.runtime);
    let may_write = node.function.is_async()
        || [Opt::Idempotent, Opt::Blocking]
            .iter()
            .any(|&it| node.options.mentions(it));
    match node.kind {
        Kind::Transform if node.options.is_on(Opt::Remember) => {
            Some(quote!(#runtime::expansion::codec::<#result>()))
        }
        Kind::Transform if may_write => {
            Some(quote!(#runtime::expansion::Probe::<#result>::NEW.codec()))
        }
        _ => None,
    }
}
