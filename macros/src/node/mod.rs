//! Expands `#[source]`, `#[transform]`, `#[sink]`, `#[aggregate]` and `#[join]`.
//!
//! The annotated function is kept as written, out of sight, and a constructor takes its name.

mod checks;
mod constructor;
mod direct_call;
mod methods;
mod needs;
mod options;
mod params;
mod returns;
mod state;

use proc_macro2::{Delimiter, Group, Span, TokenStream};
use quote::{format_ident, quote};
use steadline_syntax::function::{Function, Role};
use steadline_syntax::{Diagnostic, Kind, Node, Opt};
use syn::{FnArg, Type, parse_quote};

use self::constructor::Constructor;
use crate::advice::with_advice;
use crate::completion::hints;
use crate::diagnostics::raise;
use crate::lifetimes::Static;
use crate::original::{Original, unchanged};
use crate::paths::Runtime;
use crate::surroundings::Surroundings;

/// What each part of an expansion is made from.
struct Input<'a> {
    node: &'a Node,
    original: Original<'a>,
    types: Static<'a>,
    runtime: Runtime,
}

pub(crate) fn expand(kind: Kind, options: TokenStream, item: TokenStream) -> TokenStream {
    let (node, mut errors) = Node::parse(kind, options.clone(), item.clone());
    let Some(mut node) = node else {
        let errors = raise(&errors);
        return quote!(#errors #item);
    };
    let (surroundings, runtime) = (Surroundings::read(), Runtime::of(&node.options));
    if let Some(error) = surroundings.in_trait(&node) {
        return in_trait(&node, error, &surroundings, runtime);
    }
    surroundings.find_unmarked(&mut node, &mut errors);
    errors.extend(surroundings.fields_for_functions(&node));
    let used = qualify_context(&mut node.function, &runtime);
    let node = &node;
    let input = Input::new(node, &surroundings, runtime);
    let constructor = Constructor::new(&input);
    let constructor = input.original.replace_with(&match errors.as_slice() {
        [] => (surroundings.file())
            .and_then(|file| constructor.miscalled(file))
            .unwrap_or_else(|| constructor.build(&crate::lints::check(node, &surroundings))),
        [first, rest @ ..] => constructor.stand_in(first, &raise(rest)),
    });
    let constructor = match node.function.sig.receiver() {
        Some(_) => with_advice(&input.runtime, &constructor),
        None => constructor,
    };
    // An editor expands again with a marker at the cursor, and looks for the same place in both
    // results. So the hints come before anything that an unknown option would change.
    let hints = hints(kind, &options, &input.runtime);
    let name = format_ident!(
        "__steadline_hints_{}",
        node.function.sig.ident,
        span = Span::call_site()
    );
    quote!(const #name: () = { #hints #used }; #constructor)
}

/// The trait's method as it is. Its type gets a stand-in for the constructor, which a call finds
/// first, so that the call is no further error.
fn in_trait(
    node: &Node,
    error: Diagnostic,
    surroundings: &Surroundings,
    runtime: Runtime,
) -> TokenStream {
    let mut function = node.function.clone();
    let Some(owner) = function.sig.receiver().and(surroundings.own_type()) else {
        return unchanged(&function, &[error]);
    };
    let input = Input::new(node, surroundings, runtime);
    let stand_in = Constructor::new(&input).stand_in(&error, &TokenStream::new());
    let (stand_in, body) = (with_advice(&input.runtime, &stand_in), &function.body);
    let both =
        quote!(#![allow(non_local_definitions, unused_braces)] impl #owner { #stand_in } #body);
    function.body = Group::new(Delimiter::Brace, both);
    unchanged(&function, &[])
}

/// Makes a bare `Context` ours, since the name is often taken by anyhow's trait. Returns a
/// statement that keeps the user's import of that name in use.
fn qualify_context(function: &mut Function, runtime: &Runtime) -> TokenStream {
    let mut used = TokenStream::new();
    for (input, role) in function.sig.inputs.iter_mut().zip(&function.roles) {
        if let (FnArg::Typed(param), Role::Context) = (input, role)
            && let Type::Reference(reference) = &mut *param.ty
            && let Type::Path(ty) = &mut *reference.elem
            && ty.path.is_ident("Context")
        {
            let conditions = param.attrs.iter().filter(|it| it.path().is_ident("cfg"));
            used.extend(quote!(#(#conditions)* #[allow(unused_imports)] use #ty as _;));
            *ty = parse_quote!(#runtime::#ty);
        }
    }
    used
}

impl<'a> Input<'a> {
    fn new(node: &'a Node, surroundings: &Surroundings, runtime: Runtime) -> Self {
        Self {
            node,
            original: Original::new(&node.function, surroundings, &runtime),
            types: Static(&node.function.sig.generics),
            runtime,
        }
    }

    /// Whether its types surely name no generic parameter, so that a constant can name them.
    fn is_concrete(&self) -> bool {
        !self.original.is_method && self.original.generics().next().is_none()
    }

    fn has_dead_letters(&self) -> bool {
        let fate = self.node.options.value(Opt::OnItemFailure);
        fate.is_some_and(|fate| fate.is_word("dead_letter"))
    }
}
