//! Finds the attribute that makes a function a node, as the compiler would hand it to a macro.

use proc_macro2::TokenTree;
use quote::quote;
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::{AttrStyle, Meta, Token};

use crate::analysis::{Definition, Index};
use steadline_syntax::tree::{arguments, last_name};
use steadline_syntax::{Diagnostic, Kind, Node, Region};

/// The attribute itself, or all that a `cfg_attr` would put in its place if its condition held.
pub fn alternatives(attribute: &Meta) -> Vec<Meta> {
    if !attribute.path().is_ident("cfg_attr") {
        return vec![attribute.clone()];
    }
    let is_comma = |token: &_| matches!(token, TokenTree::Punct(punct) if punct.as_char() == ',');
    let mut tokens = arguments(attribute).into_iter();
    tokens.find(is_comma);
    let inner = Punctuated::<Meta, Token![,]>::parse_terminated.parse2(tokens.collect());
    inner.iter().flatten().flat_map(alternatives).collect()
}

pub(super) fn read_node(
    index: &Index<'_>,
    function: &Definition<'_>,
    mistakes: &mut Vec<Diagnostic>,
) -> Option<Node> {
    let Definition {
        attrs,
        sig,
        scope,
        file,
        ..
    } = *function;
    let (position, attribute, kind) = attrs.iter().enumerate().find_map(|(position, attr)| {
        alternatives(&attr.meta).into_iter().find_map(|attribute| {
            let kind = node_kind(index, function, &attribute)?;
            Some((position, attribute, kind))
        })
    })?;
    let later = attrs[position + 1..]
        .iter()
        .filter(|attr| matches!(attr.style, AttrStyle::Outer));
    // The rules read `function.block`, which is parsed already.
    let (node, found) = Node::parse(kind, arguments(&attribute), quote!(#(#later)* #sig {}));
    mistakes.extend(found.into_iter().map(|mut mistake| {
        // Outside a macro, `Span::call_site` is nowhere. Inside one, it is the attribute.
        if mistake.region.start.source_text().is_none() {
            mistake.region = Region::of(&attrs[position]);
        }
        Diagnostic { file, ..mistake }
    }));
    let mut node = node?;
    node.options.fold(&|expr| index.evaluate(scope, expr));
    Some(node)
}

fn node_kind(index: &Index<'_>, function: &Definition<'_>, attribute: &Meta) -> Option<Kind> {
    let path = index.resolve_macro(function.scope, attribute.path());
    let kind = Kind::named(last_name(&path))?;
    let is_reexported = || {
        let mut tokens = arguments(attribute).into_iter();
        tokens.any(|token| token.to_string() == "crate")
    };
    (Index::may_be_ours(&path) || is_reexported()).then_some(kind)
}
