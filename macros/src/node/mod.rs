//! Expands `#[source]`, `#[transform]` and `#[sink]`.
//!
//! The annotated function is kept as written, out of sight, and a constructor takes its name.

mod checks;
mod constructor;
mod options;
mod params;
mod returns;

use proc_macro2::TokenStream;
use quote::quote;
use steadline_lints::{Features, Kind, Node};

use self::constructor::Constructor;
use crate::completion::hints;
use crate::diagnostics::raise;
use crate::lifetimes::Static;
use crate::original::Original;
use crate::paths::Runtime;

pub(crate) const FEATURES: Features = Features {
    reqwest: cfg!(feature = "reqwest"),
    sqlx: cfg!(feature = "sqlx"),
    tokio_postgres: cfg!(feature = "tokio-postgres"),
};

/// What each part of an expansion is made from.
struct Input<'a> {
    node: &'a Node,
    original: Original<'a>,
    types: Static<'a>,
    runtime: Runtime,
}

pub(crate) fn expand(kind: Kind, options: TokenStream, item: TokenStream) -> TokenStream {
    let (node, errors) = Node::parse(kind, options.clone(), item.clone());
    let Some(node) = &node else {
        let errors = raise(&errors);
        return quote!(#errors #item);
    };
    let input = Input {
        node,
        original: Original::new(&node.function),
        types: Static(&node.function.sig.generics),
        runtime: Runtime::of(&node.options),
    };
    let mut preamble = hints(kind, &options, &input.runtime);
    let constructor = Constructor::new(&input);
    input.original.replace_with(&match errors.as_slice() {
        [] => {
            preamble.extend(raise(&steadline_lints::check(node, FEATURES)));
            constructor.build(&preamble)
        }
        [first, rest @ ..] => {
            preamble.extend(raise(rest));
            constructor.stand_in(first, &preamble)
        }
    })
}

impl Input<'_> {
    fn has_dead_letters(&self) -> bool {
        let fate = self.node.options.value("on_item_failure");
        fate.is_some_and(|fate| fate.is_word("dead_letter"))
    }
}
