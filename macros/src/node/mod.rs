//! Expands `#[source]`, `#[transform]`, `#[sink]`, `#[aggregate]` and `#[join]`.
//!
//! The annotated function is kept as written, out of sight, and a constructor takes its name.

mod checks;
mod constructor;
mod needs;
mod options;
mod params;
mod returns;

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use steadline_syntax::{Kind, Node, Opt};

use self::constructor::Constructor;
use crate::completion::hints;
use crate::diagnostics::raise;
use crate::lifetimes::Static;
use crate::original::Original;
use crate::paths::Runtime;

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
    let constructor = Constructor::new(&input);
    let constructor = input.original.replace_with(&match errors.as_slice() {
        [] => constructor.build(&crate::lints::check(node)),
        [first, rest @ ..] => constructor.stand_in(first, &raise(rest)),
    });
    // An editor expands again with a marker at the cursor, and looks for the same place in both
    // results. So the hints come before anything that an unknown option would change.
    let hints = hints(kind, &options, &input.runtime);
    let name = format_ident!(
        "__steadline_hints_{}",
        node.function.sig.ident,
        span = Span::call_site()
    );
    quote!(const #name: () = { #hints }; #constructor)
}

impl Input<'_> {
    fn has_dead_letters(&self) -> bool {
        let fate = self.node.options.value(Opt::OnItemFailure);
        fate.is_some_and(|fate| fate.is_word("dead_letter"))
    }
}
