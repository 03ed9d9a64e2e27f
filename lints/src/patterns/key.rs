//! Idempotency keys.

use steadline_syntax::tree::{last_name, show};
use syn::Expr;

use super::words;
use crate::body::Site;

/// What services call a key, with nothing between the words.
const NAMES: &[&str] = &[
    "idempoten",
    "dedup",
    "paypalrequestid",
    "repeatabilityrequestid",
    "clienttoken",
    "clientrequesttoken",
    "natsmsgid",
    "natsmessageid",
];

fn is_key_name(name: &str) -> bool {
    let name: String = words(name).collect();
    NAMES.iter().any(|known| name.contains(known))
}

/// The expression that `site` gives as a key: in a header, a field or a method of a library.
pub(crate) fn value(site: Site<'_>) -> Option<Site<'_>> {
    let names_key = |name: Site<'_>| {
        let mut parts = name.subtree();
        parts.any(|part| match (part.text(), part.expr()) {
            (Some(text), _) => is_key_name(&text),
            (None, Expr::Path(path)) => part.variable().is_none() && is_key_name(&show(path)),
            _ => false,
        })
    };
    match site.expr() {
        Expr::MethodCall(_) => {
            let is_setter = site
                .library()
                .is_some_and(|it| it.keys.contains(&site.name()));
            match (site.argument(0)?, site.argument(1)) {
                (value, None) => (is_setter || is_key_name(site.name())).then_some(value),
                (name, value) => value.filter(|_| names_key(name)),
            }
        }
        Expr::Tuple(_) | Expr::Assign(_) => {
            let mut pair = site.children();
            pair.next().filter(|name| names_key(*name)).and(pair.next())
        }
        Expr::Struct(literal) => {
            let field = literal
                .fields
                .iter()
                .find(|it| is_key_name(&show(&it.member)))?;
            site.child(&field.expr)
        }
        _ => site
            .variable()
            .filter(|it| is_key_name(&it.name))
            .map(|_| site),
    }
}

/// Whether it is the key that Steadline derives for an item.
pub(crate) fn is_items_key(site: Site<'_>) -> bool {
    let is = |site: Site<'_>, ty| site.ty().is_some_and(|path| last_name(path) == ty);
    let of_context =
        site.calls(&["key", "keys"]) && site.operand().is_some_and(|it| is(it, "Context"));
    of_context || site.ty() == Some("steadline::Key")
}

/// Whether it shows that a write carries a key, or is otherwise safe to repeat.
pub(crate) fn guards(site: Site<'_>) -> bool {
    let is_named = match site.expr() {
        Expr::Field(field) => is_key_name(&show(&field.member)),
        _ => {
            is_key_name(site.name())
                || site
                    .library()
                    .is_some_and(|it| it.keys.contains(&site.name()))
        }
    };
    is_named || holds_key(site) || is_items_key(site) || value(site).is_some()
}

/// Whether it is the whole of a struct that has a field for a key.
fn holds_key(site: Site<'_>) -> bool {
    let is_whole = !site
        .parent()
        .is_some_and(|it| matches!(it.expr(), Expr::Field(_)));
    match site
        .ty()
        .and_then(|ty| site.body.index.types.get(ty))
        .map(|it| it.item)
    {
        Some(syn::Item::Struct(item)) if is_whole => {
            item.fields.iter().any(|it| is_key_name(&show(&it.ident)))
        }
        _ => false,
    }
}
