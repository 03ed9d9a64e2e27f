//! The function that takes a node's state and returns the node.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use steadline_lints::function::{Returns, Role};
use steadline_lints::options::Value;
use steadline_lints::{Diagnostic, Kind, Node, Region};
use syn::GenericParam;
use syn::ext::IdentExt;

use super::params::{Errors, Params, keeper};
use super::{checks, options};
use crate::diagnostics::raise;
use crate::judge::judge;
use crate::paths::{Runtime, generated_at, local};

/// `nested` is the annotated function, if it goes inside.
pub(super) fn build(
    node: &Node,
    errors: &[Diagnostic],
    findings: TokenStream,
    nested: Option<TokenStream>,
    callee: &TokenStream,
) -> TokenStream {
    let (function, runtime) = (&node.function, &Runtime::of(&node.options));
    let (vis, name, generics) = (&function.vis, &function.sig.ident, &function.sig.generics);
    let failing = failing(node, runtime);
    let mut params = Params::default();
    for (input, role) in function.params() {
        params.add(input, role, &failing, runtime);
    }
    let define_options = options::define(node, runtime);

    // A return type that is an error silences the compiler about every use of the node.
    if let [first, rest @ ..] = errors {
        let (first, rest, inputs) = (first.to_compile_error(), raise(rest), &params.loose_inputs);
        let (checks, clause) = (checks::types(node, runtime), &generics.where_clause);
        let checks = function.supported.then_some(checks);
        return quote! {
            #vis fn #name #generics(#(#inputs),*) -> #first #clause {
                #rest
                #define_options
                #checks
                { #nested }
                ::core::unreachable!()
            }
        };
    }

    let shape = Shape::of(node, runtime);
    let Shape {
        kind,
        item,
        pass,
        output,
        letters,
    } = &shape;
    let (inputs, clause) = (&params.inputs, where_clause(node, &params, output));
    let (checks, (state, pattern)) = (checks::types(node, runtime), params.state());
    let call = call(node, &params, &pattern, callee, &failing);
    let make = quote_spanned!(generated_at(name.span())=> given);
    let make = if shape.lends() {
        quote_spanned!(generated_at(name.span())=> lent)
    } else {
        make
    };
    let can_keep = function.roles.iter().find_map(|role| match role {
        Role::OwnedItem(ty) => Some(keeper(ty, runtime)),
        _ => None,
    });
    let can_keep = can_keep.map_or(quote!(true), |keeper| quote!(#keeper.can_keep()));
    let label = match node.options.value("name") {
        Some(Value::Text(text)) => text.to_token_stream(),
        Some(Value::Expr(constant)) => constant.to_token_stream(),
        _ => name.unraw().to_string().into_token_stream(),
    };
    let policy = match node.options.value("policy") {
        Some(Value::Expr(policy)) => Some(quote!(.policy(#policy))),
        _ => None,
    };
    let (options, state_variable, body) = (local("options"), local("state"), local("body"));
    let at_name = runtime.at(name.span());
    let make_body = quote_spanned! {generated_at(name.span())=>
        #at_name::expansion::#make::<#runtime::kind::#kind, #item, #output, _, _>(#state_variable, #call)
    };
    quote! {
        #[allow(clippy::multiple_bound_locations)]
        #vis fn #name #generics(#(#inputs),*) -> #runtime::Node<
            #runtime::kind::#kind,
            impl #runtime::expansion::Body<
                #runtime::kind::#kind,
                Item = #item,
                Pass = #runtime::expansion::#pass,
                Output = #output,
            >,
            #runtime::expansion::#letters,
        > #clause {
            #findings
            #define_options
            #checks
            let #state_variable = #state;
            let #body = {
                #nested
                #make_body
            };
            #runtime::expansion::node(#label, #options, #can_keep, #runtime::expansion::#letters, #body)
                #policy
        }
    }
}

/// The types that the node is known by.
struct Shape {
    kind: TokenStream,
    item: TokenStream,
    pass: TokenStream,
    output: TokenStream,
    letters: TokenStream,
}

impl Shape {
    fn of(node: &Node, runtime: &Runtime) -> Self {
        let item = node.function.roles.iter().find_map(|role| match role {
            Role::BorrowedItem(ty) => Some((quote!(#ty), quote!(Lent))),
            Role::OwnedItem(ty) => Some((quote!(#ty), quote!(Given))),
            Role::Output { item, raw } => {
                Some((quote!(#runtime::Output<#item, #raw>), quote!(Given)))
            }
            _ => None,
        });
        let (item, pass) = item.unwrap_or_default();
        Self {
            kind: match node.kind {
                Kind::Source => quote!(Source),
                Kind::Sink if node.options.is_on("batch") => quote!(BatchSink),
                Kind::Sink => quote!(Sink),
                _ => quote!(Transform),
            },
            item,
            pass,
            output: match &node.function.returns {
                Returns::Result { ok: Some(ty), .. } | Returns::Plain(ty) => quote!(#ty),
                Returns::Result { ty, .. } => quote!(<#ty as #runtime::expansion::Returned>::Ok),
            },
            letters: match super::dead_letters(node) {
                true => quote!(NeedsLetters),
                false => quote!(NoLetters),
            },
        }
    }

    fn lends(&self) -> bool {
        self.pass.to_string() == "Lent"
    }
}

fn failing(node: &Node, runtime: &Runtime) -> Errors {
    let (ty, span) = match &node.function.returns {
        Returns::Result {
            error: Some(ty), ..
        } => (quote!(#ty), Region::of(ty).start),
        Returns::Result { ty, .. } => (
            quote!(<#ty as #runtime::expansion::Returned>::Error),
            Region::of(ty).start,
        ),
        Returns::Plain(ty) => (quote!(#runtime::expansion::BoxError), Region::of(ty).start),
    };
    let judge = judge(&node.options, runtime, span);
    Errors { ty, judge }
}

/// The closure through which the engine calls the annotated function.
fn call(
    node: &Node,
    params: &Params,
    pattern: &TokenStream,
    callee: &TokenStream,
    Errors { judge, .. }: &Errors,
) -> TokenStream {
    let function = &node.function;
    let generics = function.sig.generics.params.iter();
    let generics = generics.filter_map(|param| match param {
        GenericParam::Type(param) => Some(&param.ident),
        GenericParam::Const(param) => Some(&param.ident),
        GenericParam::Lifetime(_) => None,
    });
    let (arguments, wait) = (
        &params.arguments,
        function.is_async().then(|| quote!(.await)),
    );
    let called = quote!(#callee::<#(#generics),*>(#(#arguments),*) #wait);
    let [state, item, cx, value, error] = ["state", "item", "cx", "value", "error"].map(local);
    let result = quote!(::core::result::Result);
    let returned = match function.returns {
        Returns::Plain(_) => quote!(#result::Ok(#called)),
        Returns::Result { .. } => quote! {
            match #called {
                #result::Ok(#value) => #result::Ok(#value),
                #result::Err(#error) => #result::Err(#judge),
            }
        },
    };
    quote_spanned! {generated_at(function.sig.ident.span())=>
        async |#state, #item, #cx| {
            let #pattern = #state;
            #returned
        }
    }
}

/// The user's bounds and, where types may be generic, what every node needs of them.
fn where_clause(node: &Node, params: &Params, output: &TokenStream) -> Option<TokenStream> {
    let generics = &node.function.sig.generics;
    let written = generics.where_clause.iter().flat_map(|it| &it.predicates);
    if generics.params.is_empty() && !super::is_method(&node.function) {
        return generics
            .where_clause
            .as_ref()
            .map(ToTokens::to_token_stream);
    }
    let types = generics.type_params().map(|param| &param.ident);
    let bounds = &params.bounds;
    Some(quote! {
        where #(#written,)* #(#types: 'static,)* #(#bounds,)* #output: ::core::marker::Send + 'static
    })
}
