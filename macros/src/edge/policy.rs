//! The policy of an edge: the one that it names or the default, with its options on top.

use proc_macro2::{Delimiter, Group, Ident, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use steadline_syntax::function::{Function, Role};
use steadline_syntax::options::{Setting, Value};
use steadline_syntax::{Node, Opt, Region};
use syn::{Expr, FnArg, parse_quote};

use super::params::name;
use crate::original::Original;
use crate::paths::{Runtime, generated_at, local, mentions};
use crate::values::Values;

/// Statements that define the variable `__call`.
pub(super) fn start(node: &Node, original: &Original<'_>, runtime: &Runtime) -> TokenStream {
    let (ty, checked) = match node.options.is_on(Opt::Idempotent) {
        true => (quote!(#runtime::ReadPolicy), "read_policy"),
        false => (quote!(#runtime::WritePolicy), "write_policy"),
    };
    let none = quote!(#runtime::expansion::Overrides::NONE);
    let label = Values(runtime).name(node);
    let (mut setters, mut checks) = (TokenStream::new(), TokenStream::new());
    for setting in node.options.iter() {
        let Some(value) = limit(setting, runtime) else {
            continue;
        };
        let option = setting.spec.name;
        let method = Ident::new(option, generated_at(setting.key));
        setters.extend(quote!(.#method(#value)));
        // Whether a count needs a deadline depends on more than the count.
        if setting.spec.opt != Opt::Retries {
            let arguments = quote!(&#none.#method(#value), #option);
            let check = runtime.call(setting.value_region, "check_edge", arguments);
            checks.extend(match original.is_generic(value) {
                true => quote!(const { #check };),
                false => quote!(const _: () = #check;),
            });
        }
    }

    let [named, policy, call] = ["named", "policy", "call"].map(local);
    // Without `idempotent`, which has its own error, the type of the policy is not known.
    let using =
        (node.options.value(Opt::Using)).filter(|_| node.options.get(Opt::Idempotent).is_some());
    let shared = match using {
        Some(Value::Expr(using)) => {
            // A `let` keeps a policy that the expression makes alive.
            checks.extend(quote!(let #named = &(#using);));
            // Placed so that a policy of the wrong type is reported on the expression.
            let region = Region::of(using);
            let mut whole = Group::new(Delimiter::Parenthesis, quote!(*#named));
            whole.set_span(generated_at(region.end));
            let lent = quote_spanned!(generated_at(region.start)=> &#whole);
            let mut shared = runtime.call(region, checked, lent);
            if is_lent_to_attempts(using, &node.function) {
                shared = quote!(&<#ty as ::core::clone::Clone>::clone(#shared));
            }
            shared
        }
        _ => quote!(const { &#ty::new() }),
    };
    quote! {
        #checks
        let #policy: &#ty = #shared;
        let mut #call = #policy.start_with(const { &#none.name(#label) #setters });
    }
}

/// The argument of the method of `Overrides` with the setting's name, if there is one.
fn limit(setting: &Setting, runtime: &Runtime) -> Option<TokenStream> {
    match setting.value.is_word("forever") {
        true => Some(quote!(#runtime::expansion::Overrides::FOREVER)),
        false => Values(runtime).field(setting),
    }
}

/// The function, with no warning for a parameter that only `using` reads.
pub(super) fn excuse_parameters(node: &Node) -> Function {
    let mut function = node.function.clone();
    if let Some(Value::Expr(using)) = node.options.value(Opt::Using) {
        for (place, input) in function.sig.inputs.iter_mut().enumerate() {
            let name = name(input, place);
            if let FnArg::Typed(param) = input
                && mentions(using.to_token_stream(), &|it| *it == name)
            {
                param.attrs.push(parse_quote!(#[allow(unused_variables)]));
            }
        }
    }
    function
}

/// Whether `using` borrows from a `&mut` parameter, which each attempt needs for itself.
fn is_lent_to_attempts(using: &Expr, function: &Function) -> bool {
    (function.params().enumerate()).any(|(place, (input, role))| {
        matches!(role, Role::Exclusive(_) | Role::ExclusiveSelf)
            && mentions(using.to_token_stream(), &|it| *it == name(input, place))
    })
}
