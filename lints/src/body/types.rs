//! What an expression calls, what type it has and which library it comes from, as far as
//! declarations give that away.

use steadline_syntax::tree::{last_name, name_of};
use syn::Expr;

use super::{Body, Call, Site, Style};
use crate::library::{Library, Protocol};

/// Methods that give back their receiver, as far as finding its methods goes.
const TRANSPARENT: &[&str] = &[
    "clone",
    "as_ref",
    "as_mut",
    "lock",
    "unwrap",
    "expect",
    "context",
    "with_context",
    "map_err",
];

/// Words in the names of calls whose result is a library's own object, and not the user's data.
const HANDLES: &[&str] = &[
    "acquire",
    "begin",
    "build",
    "channel",
    "conn",
    "connect",
    "connection",
    "create",
    "establish",
    "lock",
    "open",
    "prepare",
    "session",
    "sftp",
    "spawn",
    "transaction",
];

pub(super) fn call(site: Site<'_>) -> Option<Call> {
    let Body {
        index, function, ..
    } = *site.body;
    let (style, path) = match (site.expr(), site.children().next()) {
        (Expr::Macro(call), _) => (
            Style::Macro,
            index.resolve_macro(function.scope, &call.mac.path),
        ),
        (Expr::MethodCall(call), Some(receiver)) => {
            let name = name_of(&call.method);
            let owner = receiver.ty().map(|ty| index.method_owner(function, ty));
            let path = owner.map(|it| it + "::" + &name).unwrap_or(name);
            (Style::Method, path)
        }
        (Expr::Call(_), Some(callee)) if callee.variable().is_none() => {
            let Expr::Path(name) = callee.expr() else {
                return None;
            };
            let path = index.resolve(function.scope, &name.path);
            let member = path.strip_prefix("Self::");
            let of_self =
                member.and_then(|member| Some(format!("{}::{member}", index.self_type(function)?)));
            (Style::Function, of_self.unwrap_or(path))
        }
        _ => return None,
    };
    let target = index.function(&path).filter(|_| style != Style::Macro);
    Some(Call {
        style,
        name: index.intern(last_name(&path)),
        path,
        target,
    })
}

pub(super) fn type_of(site: Site<'_>) -> Option<String> {
    let Body {
        index, function, ..
    } = *site.body;
    let first_child = || site.children().next()?.ty().map(str::to_owned);
    match (site.expr(), site.call()) {
        (
            _,
            Some(&Call {
                target: Some(target),
                ..
            }),
        ) => index.return_type(target),
        (Expr::MethodCall(_), _) if is_transparent(site) => first_child(),
        (Expr::MethodCall(_), Some(call)) if call.name().starts_with("from_") => {
            let builder = site.chain().find_map(Site::ty)?;
            builder.strip_suffix("Builder").map(str::to_owned)
        }
        (Expr::Call(_), Some(call)) => match call.path.rsplit_once("::")?.0 {
            owner if matches!(last_name(owner), "Arc" | "Rc" | "Box") => {
                site.argument(0)?.ty().map(str::to_owned)
            }
            owner => last_name(owner)
                .starts_with(char::is_uppercase)
                .then(|| owner.to_owned()),
        },
        (Expr::Await(_) | Expr::Try(_) | Expr::Reference(_) | Expr::Unary(_), _) => first_child(),
        (Expr::Field(field), _) => index.field_type(&first_child()?, &field.member),
        (Expr::Struct(literal), _) => Some(index.resolve(function.scope, &literal.path)),
        (Expr::Path(name), _) if site.variable().is_none() && !is_callee(site) => {
            index.global_type(function.scope, &name.path)
        }
        _ => site.variable()?.ty.clone(),
    }
}

fn is_transparent(site: Site<'_>) -> bool {
    site.calls(TRANSPARENT) || site.is_mark()
}

/// Whether `site` is what its parent calls. The parent has no kind yet, so this goes by position.
fn is_callee(site: Site<'_>) -> bool {
    let is_call = |parent: Site<'_>| matches!(parent.expr(), Expr::Call(_));
    site.parent()
        .is_some_and(|it| is_call(it) && it.id + 1 == site.id)
}

/// A chain of calls belongs to the library that its start does.
pub(super) fn library(site: Site<'_>) -> Option<&'static Library> {
    if site.target().is_some() {
        return None;
    }
    let by_type = |site: Site<'_>| Library::of(site.ty()?);
    match (site.expr(), site.call()) {
        (Expr::MethodCall(_), Some(call)) => {
            let receiver = site.operand()?;
            // diesel's queries start at the user's own tables, and are handed the connection.
            let of_argument = || {
                let library = site.argument(0)?.library()?;
                let takes_connection = library.protocol == Protocol::Sql;
                let mut runners = library
                    .writes
                    .iter()
                    .flat_map(|it| it.1)
                    .chain(library.synchronous);
                (takes_connection && runners.any(|it| *it == call.name())).then_some(library)
            };
            by_type(receiver)
                .or_else(|| Library::of(&call.path).filter(|_| receiver.ty().is_some()))
                .or(receiver.library())
                .or_else(of_argument)
        }
        (_, Some(call)) => by_type(site).or_else(|| Library::of(&call.path)),
        (Expr::Await(_) | Expr::Try(_) | Expr::Reference(_) | Expr::Unary(_), _) => {
            by_type(site).or_else(|| site.children().next()?.library())
        }
        _ => by_type(site).or_else(|| site.source().filter(|it| is_handle(*it))?.library()),
    }
}

fn is_handle(source: Site<'_>) -> bool {
    let is_outcome = |link: Site<'_>| link.is_await() || link.is_unwrap();
    let gives_handle = |link: Site<'_>| {
        let name = link.call().map_or("", Call::name);
        let is_checkout = name == "get" && link.argument(0).is_none();
        is_checkout || name.split('_').any(|word| HANDLES.contains(&word))
    };
    let mut calls = source.chain().filter(|link| link.call().is_some());
    !source.chain().any(is_outcome)
        || calls
            .find(|link| !is_transparent(*link) || link.calls(&["lock"]))
            .is_some_and(gives_handle)
}
