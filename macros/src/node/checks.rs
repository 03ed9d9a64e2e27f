//! Mistakes that only the compiler can find, each asserted at the user's own type.

use proc_macro2::TokenStream;
use quote::quote;
use steadline_syntax::function::{Returns, Role};
use steadline_syntax::options::{Settings, Value};
use steadline_syntax::{Kind, Opt};

use super::Input;

pub(super) fn types(input: &Input<'_>) -> TokenStream {
    let (function, runtime) = (&input.node.function, &input.runtime);
    let mut checks = TokenStream::new();
    for role in &function.roles {
        if let Role::OwnedItem(ty) = role
            && needs_item_again(input)
        {
            let ty = input.types.ty(ty);
            checks.extend(quote!(#runtime::expansion::must_clone::<#ty>();));
        }
    }
    if let Returns::Plain(ty) = &function.returns {
        let ty = input.types.ty(ty);
        checks.extend(quote!(#runtime::expansion::Probe::<#ty>::NEW.cannot_fail::<#ty>();));
    }
    checks
}

fn needs_item_again(input: &Input<'_>) -> bool {
    let (node, options) = (input.node, &input.node.options);
    let can_fail =
        matches!(node.function.returns, Returns::Result { .. }) || options.is_on(Opt::Timeout);
    let retries_by_default = node.kind == Kind::Transform && !options.mentions(Opt::ItemRetry);
    let when_open = node.effective_part(Opt::CircuitBreaker, Opt::WhenOpen);
    can_fail
        && (retries_by_default
            || repeats(options, Opt::ItemRetry)
            || repeats(options, Opt::NodeRestart)
            || when_open.is_some_and(|it| it.is_word("pause"))
            || options.is_on(Opt::Split)
            || input.has_dead_letters())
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
