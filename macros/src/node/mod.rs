//! Expands `#[source]`, `#[transform]` and `#[sink]`.
//!
//! The annotated function is kept as written, out of sight, and a constructor takes its name.

mod checks;
mod constructor;
mod options;
mod params;

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, format_ident, quote};
use steadline_lints::function::Function;
use steadline_lints::{Features, Kind, Node};
use syn::ext::IdentExt;
use syn::{Attribute, GenericParam};

use crate::diagnostics::raise;
use crate::paths::mentions;

pub(crate) fn expand(kind: Kind, options: TokenStream, item: TokenStream) -> TokenStream {
    let (node, errors) = Node::parse(kind, options, item.clone());
    let Some(node) = node else {
        let errors = raise(&errors);
        return quote!(#errors #item);
    };
    let findings = if errors.is_empty() {
        steadline_lints::check(&node, FEATURES)
    } else {
        Vec::new()
    };
    let function = &node.function;
    let body = &function.body;
    let (outer, inner) = divide_attributes(function);

    let mut sig = function.sig.clone();
    let (nested, sibling, callee) = if is_method(function) {
        sig.ident = format_ident!(
            "__steadline_{}",
            sig.ident.unraw(),
            span = crate::paths::generated_at(sig.ident.span())
        );
        let name = &sig.ident;
        (
            None,
            Some(quote!(#[doc(hidden)] #(#inner)* #sig #body)),
            quote!(Self::#name),
        )
    } else {
        (
            Some(quote!(#(#inner)* #sig #body)),
            None,
            sig.ident.to_token_stream(),
        )
    };

    let constructor = constructor::build(&node, &errors, raise(&findings), nested, &callee);
    quote!(#(#outer)* #constructor #sibling)
}

const FEATURES: Features = Features {
    reqwest: cfg!(feature = "reqwest"),
    sqlx: cfg!(feature = "sqlx"),
    tokio_postgres: cfg!(feature = "tokio-postgres"),
};

/// A function nested in the constructor could not see `Self`, so a method needs a sibling.
fn is_method(function: &Function) -> bool {
    let Function { sig, body, .. } = function;
    sig.receiver().is_some() || mentions(quote!(#sig #body), &|ident| ident == "Self")
}

/// Those for the constructor, and those for the function that has the body.
fn divide_attributes(function: &Function) -> (Vec<&Attribute>, Vec<&Attribute>) {
    let is_any = |attr: &Attribute, names: &[&str]| names.iter().any(|it| attr.path().is_ident(it));
    let (mut outer, mut inner) = (Vec::new(), Vec::new());
    let method = is_method(function);
    for attr in &function.attrs {
        let level = is_any(attr, &["allow", "expect", "warn", "deny", "forbid"]);
        // An expectation must be met where it stands, so it cannot go on both siblings.
        let expectation = is_any(attr, &["expect"]);
        let about_interface = mentions(attr.to_token_stream(), &|lint| {
            ["dead_code", "missing_docs", "unreachable_pub"]
                .iter()
                .any(|name| lint == name)
        });
        if is_any(attr, &["doc", "deprecated", "must_use"]) || (level && !method) {
            outer.push(attr);
        } else if expectation {
            if about_interface {
                &mut outer
            } else {
                &mut inner
            }
            .push(attr);
        } else {
            outer.extend(Some(attr).filter(|_| level || is_any(attr, &["cfg"])));
            inner.push(attr);
        }
    }
    (outer, inner)
}

fn is_generic(function: &Function, ident: &Ident) -> bool {
    let declares = |param: &GenericParam| match param {
        GenericParam::Type(param) => param.ident == *ident,
        GenericParam::Const(param) => param.ident == *ident,
        GenericParam::Lifetime(_) => false,
    };
    ident == "Self" || function.sig.generics.params.iter().any(declares)
}

fn dead_letters(node: &Node) -> bool {
    let fate = node.options.value("on_item_failure");
    fate.is_some_and(|fate| fate.is_word("dead_letter"))
}
