//! Expands `#[edge]`.
//!
//! The annotated function is kept as written, out of sight. A function of the same name takes its
//! place, and calls it in the loop that `Call` documents.

mod params;
mod policy;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use steadline_syntax::function::Returns;
use steadline_syntax::{Kind, Node, Region};
use syn::{GenericArgument, PathArguments, Type, parse_quote};

use self::params::Params;
use crate::completion::hints;
use crate::diagnostics::raise;
use crate::judge::judge;
use crate::original::{Original, unchanged};
use crate::paths::{Runtime, local, mentions};
use crate::surroundings::Surroundings;

pub(crate) fn expand(options: TokenStream, item: TokenStream) -> TokenStream {
    let (node, findings) = Node::parse(Kind::Edge, options.clone(), item.clone());
    let Some(node) = &node else {
        let errors = raise(&findings);
        return quote!(#errors #item);
    };
    let (function, runtime) = (&node.function, &Runtime::of(&node.options));
    let surroundings = Surroundings::read();
    if let Some(error) = surroundings.in_trait(node) {
        return unchanged(function, &[error]);
    }
    let (true, Returns::Result { ty, ok, error }) = (function.supported, &function.returns) else {
        return unchanged(function, &findings);
    };
    let findings = match findings.is_empty() {
        true => crate::lints::check(node, &surroundings),
        false => raise(&findings),
    };

    let judge = judge(
        &node.options,
        runtime,
        Region::of(error.as_ref().unwrap_or(ty)),
    );
    let part = |written: &Option<Box<Type>>, name| match written {
        Some(written) => written.to_token_stream(),
        None => {
            let whole = without_value(ty);
            quote!(<#whole as #runtime::expansion::Returned>::#name)
        }
    };
    let (ok_type, error_type) = (part(ok, quote!(Ok)), part(error, quote!(Error)));
    let result = quote!(::core::result::Result);

    let inner = policy::excuse_parameters(node);
    let (original, params) = (
        Original::new(&inner, &surroundings, runtime),
        Params::of(function, runtime),
    );
    let mut sig = function.sig.clone();
    sig.inputs = params.inputs;
    sig.output = parse_quote!(-> #result<#ok_type, #runtime::EdgeError<#error_type>>);

    let hints = hints(Kind::Edge, &options, runtime);
    let start = policy::start(node, &original, runtime);
    let (vis, nested, bindings) = (&function.vis, original.nested(), params.bindings);
    let attempt = original.start(params.arguments.into_iter());
    let [call, future, value, error] = ["call", "future", "value", "error"].map(local);
    original.replace_with(&quote! {
        #vis #sig {
            #hints
            #findings
            #start
            loop {
                #bindings
                let #future = {
                    #nested
                    #attempt
                };
                let #error = match #call.attempt_judged(#future, |#error: #error_type| #judge).await {
                    #result::Ok(#value) => return #result::Ok(#value),
                    #result::Err(#error) => #error,
                };
                if let #result::Err(#error) = #call.retry(#error).await {
                    return #result::Err(#error);
                }
            }
        }
    })
}

/// `io::Result<()>` for `io::Result<impl Trait>`, which could not be named a second time.
fn without_value(result: &Type) -> Type {
    let mut result = result.clone();
    if let Type::Path(path) = &mut result
        && let Some(last) = path.path.segments.last_mut()
        && let PathArguments::AngleBracketed(arguments) = &mut last.arguments
        && let Some(GenericArgument::Type(value)) = arguments.args.last_mut()
        && mentions(value.to_token_stream(), &|word| word == "impl")
    {
        *value = parse_quote!(());
    }
    result
}
