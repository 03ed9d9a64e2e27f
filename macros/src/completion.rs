//! Lets an editor complete and explain the names inside an attribute.
//!
//! The runtime holds a module for each list of names, made here from the option table. For
//! rust-analyzer alone, an expansion imports whatever has been typed from the module that fits.

use std::collections::BTreeMap;

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::quote;
use steadline_lints::RULES;
use steadline_syntax::Kind;
use steadline_syntax::options::{Curve, OPTIONS, Shape, Spec};

use crate::paths::{Runtime, is_punct};

/// Each name that may be written in some place, with its explanation.
type Names = BTreeMap<&'static str, String>;

/// The modules of names: one for each attribute, and one for each option with names inside it.
pub(crate) fn modules() -> TokenStream {
    let explain = |spec: &Spec| {
        let (usage, doc, default) = (spec.usage(), spec.doc, spec.default);
        (
            spec.name,
            format!("`{usage}`\n\n{doc}\n\nDefault: {default}"),
        )
    };
    let mut lists = BTreeMap::<_, Names>::new();
    for &kind in Kind::ALL {
        lists.insert(kind.name(), Spec::of(kind).map(explain).collect());
    }
    for spec in specs() {
        let names = lists.entry(spec.name).or_default();
        names.extend(spec.parts.iter().map(explain));
        if spec.shape == Shape::Word {
            names.extend(spec.words.iter().map(|&word| (word, spec.doc.to_owned())));
        }
    }
    let rules = RULES
        .iter()
        .map(|rule| (rule.name, rule.summary.to_owned()));
    lists.insert("allow", rules.collect());
    let curves = Curve::ALL.iter().map(|curve| {
        let parts: Vec<_> = curve.parts().iter().map(|part| explain(part).1).collect();
        (curve.name(), parts.join("\n\n"))
    });
    lists.insert("backoff", curves.collect());

    let modules = lists.iter().filter(|(_, names)| !names.is_empty());
    let modules = modules.map(|(list, names)| {
        let names = names.iter().filter(|(name, _)| **name != "crate");
        let (names, docs): (Vec<_>, Vec<_>) = names.map(|(name, doc)| (ident(name), doc)).unzip();
        let list = ident(list);
        quote!(pub mod #list { #(#[doc = #docs] pub const #names: () = ();)* })
    });
    modules.collect()
}

/// A statement that ties each name in `options` to its module, and is gone before rustc reads it.
pub(crate) fn hints(kind: Kind, options: &TokenStream, runtime: &Runtime) -> TokenStream {
    let imports = imports(&ident(kind.name()), options.clone());
    quote! {
        #[allow(unexpected_cfgs)]
        {
            #[cfg(rust_analyzer)]
            use #runtime::expansion::names::{#imports};
        }
    }
}

fn imports(list: &Ident, tokens: TokenStream) -> TokenStream {
    let tokens: Vec<_> = tokens.into_iter().collect();
    let (mut names, mut inner) = (TokenStream::new(), TokenStream::new());
    let is_comma = |token: &TokenTree| is_punct(token, ',');
    for entry in tokens.split_inclusive(is_comma) {
        let [TokenTree::Ident(name), value @ ..] = entry else {
            continue;
        };
        if name == "crate" {
            continue;
        }
        // The user's own comma tells the editor that the cursor after it is in this list.
        let comma = entry.last().filter(|last| is_comma(last));
        names.extend(quote!(#name #comma));
        let takes_word =
            |spec: &Spec| name == spec.name && matches!(spec.shape, Shape::Word | Shape::Backoff);
        let option = ident(name.to_string().trim_start_matches("r#"));
        match value {
            [TokenTree::Group(parts), ..] => inner.extend(imports(&option, parts.stream())),
            [_, TokenTree::Ident(word), ..] if is_word(word) && specs().any(takes_word) => {
                inner.extend(quote!(#option::#word,));
            }
            _ => {}
        }
    }
    quote!(#list::{#names}, #inner)
}

fn specs() -> impl Iterator<Item = &'static Spec> {
    OPTIONS.iter().chain(OPTIONS.iter().flat_map(|it| it.parts))
}

/// Anything else is the user's own constant.
fn is_word(word: &Ident) -> bool {
    word.to_string().starts_with(char::is_lowercase)
}

fn ident(name: &str) -> Ident {
    Ident::new(name, Span::call_site())
}
