//! Mistakes that only the compiler can find, each asserted at the user's own type.

use proc_macro2::TokenStream;
use quote::quote;
use steadline_syntax::function::{Returns, Role};
use steadline_syntax::options::{Settings, Value};
use steadline_syntax::{Kind, Opt};

use super::Input;
use super::returns::is_result;

pub(super) fn types(input: &Input<'_>) -> TokenStream {
    let (function, runtime) = (&input.node.function, &input.runtime);
    let (mut checks, may_be_alias) = (
        TokenStream::new(),
        is_result(input, &function.returns).is_some(),
    );
    let can_fail = matches!(function.returns, Returns::Result { .. })
        || input.node.options.is_on(Opt::Timeout)
        || input.node.options.is_on(Opt::Deadline)
        || matches!(input.node.each_result(), Some(Returns::Result { .. }));
    let plain = match &function.returns {
        Returns::Plain(ty) => Some(input.types.ty(ty)),
        Returns::Result { .. } => None,
    };
    let probe = quote!(#runtime::expansion::Probe::<#plain>::NEW);
    for role in &function.roles {
        if let Role::OwnedItem(ty) = role
            && needs_item_after_failure(input)
        {
            let ty = input.types.ty(ty);
            if can_fail {
                checks.extend(quote!(#runtime::expansion::must_clone::<#ty>();));
            } else if may_be_alias {
                checks.extend(quote!(#probe.must_clone::<#ty>();));
            }
        }
    }
    if plain.is_some() && !may_be_alias {
        checks.extend(quote!(#probe.cannot_fail::<#plain>();));
    }
    checks
}

fn needs_item_after_failure(input: &Input<'_>) -> bool {
    let (node, options) = (input.node, &input.node.options);
    let retries_by_default = node.kind == Kind::Transform && !options.mentions(Opt::ItemRetry);
    let when_open = node.effective_part(Opt::CircuitBreaker, Opt::WhenOpen);
    retries_by_default
        || repeats(options, Opt::ItemRetry)
        || repeats(options, Opt::NodeRestart)
        || when_open.is_some_and(|it| it.is_word("pause"))
        || options.is_on(Opt::Split)
        || input.has_dead_letters()
}

fn repeats(options: &Settings, layer: Opt) -> bool {
    options.get(layer).is_some_and(|setting| {
        let count = match &setting.value {
            Value::Group(parts) => parts.value(setting.spec.parts[0].opt),
            value => Some(value),
        };
        !count.is_some_and(|count| count.is_off() || count.count() == Some(0))
    })
}
