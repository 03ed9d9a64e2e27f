//! Gives each parameter its role.

use syn::{Attribute, FnArg, Meta, PatType, Path, Receiver, ReceiverKind, Signature, Type};

use super::Role;
use crate::tree::{arguments_of, bare_type, is_named, show};
use crate::{Diagnostic, Kind, Region};

const OUTPUT: &str = "#[output] out: &mut Output<T>";

/// Returns a role for every parameter, and strips the marker attributes from `sig`.
pub(super) fn take_roles(
    kind: Kind,
    sig: &mut Signature,
    errors: &mut Vec<Diagnostic>,
) -> Vec<Role> {
    let mut reader = Reader {
        kind,
        has_item: false,
        needs_second: matches!(kind, Kind::Aggregate | Kind::Join),
        has_output: false,
        errors,
    };
    let roles = (sig.inputs.iter_mut())
        .map(|input| match input {
            FnArg::Receiver(receiver) => reader.receiver(receiver),
            FnArg::Typed(param) => reader.typed(param),
        })
        .collect();

    let (name, parens) = (&sig.ident, sig.paren_token.span.join());
    if kind == Kind::Source && !reader.has_output {
        errors.push(
            Diagnostic::new(
                parens,
                format!("the source `{name}` has nowhere to send its items"),
            )
            .note(
                "a function that returns its items needs no attribute: give them to \
                 `Pipeline::iter(items)` or `Pipeline::stream(stream)`",
            )
            .help(format!(
                "add the parameter `{OUTPUT}`, and call `out.send(item)`"
            )),
        );
    } else if kind.takes_items() && !reader.has_item && !reader.has_output {
        errors.push(
            Diagnostic::new(parens, format!("the {kind} `{name}` takes no item"))
                .note("the item is the first parameter that is not `self` and has no attribute")
                .help(
                    "add a parameter such as `item: &T`; a function that makes items is a \
                     `#[source]`",
                ),
        );
    } else if reader.needs_second {
        errors.push(second_missing(kind, parens.into()));
    }
    roles
}

struct Reader<'a> {
    kind: Kind,
    has_item: bool,
    /// The accumulator or the right item has yet to come.
    needs_second: bool,
    has_output: bool,
    errors: &'a mut Vec<Diagnostic>,
}

impl Reader<'_> {
    fn receiver(&mut self, receiver: &mut Receiver) -> Role {
        for marker in take_markers(&mut receiver.attrs) {
            let message = format!("`#[{}]` cannot go on `self`", show(marker.path()));
            self.errors.push(
                Diagnostic::new(Region::of(marker), message)
                    .help("put it on a parameter of its own"),
            );
        }
        let role = match &receiver.kind {
            ReceiverKind::Reference(_, _, Some(_)) => Some(Role::ExclusiveSelf),
            ReceiverKind::Reference(..) => Some(Role::SharedSelf),
            ReceiverKind::Typed(_, ty) => Some(state(ty)).filter(
                |role| matches!(role, Role::Shared(ty) | Role::Cloned(ty) if is_named(ty, "Arc")),
            ),
            _ => None,
        };
        role.unwrap_or_else(|| {
            let (kind, written) = (self.kind.with_article(), show(&*receiver));
            self.errors.push(
                Diagnostic::new(
                    Region::of(&*receiver),
                    format!("{kind} cannot take `{written}`"),
                )
                .note("it may be called many times, so no call can consume its receiver")
                .help("write `&self` or `&mut self`, or `self: &Arc<Self>` to share it"),
            );
            Role::SharedSelf
        })
    }

    fn typed(&mut self, param: &mut PatType) -> Role {
        let markers = take_markers(&mut param.attrs);
        if let [_, second, ..] = markers.as_slice() {
            self.errors.push(
                Diagnostic::new(Region::of(second), "a parameter has only one role")
                    .help("keep one of `#[setup]`, `#[context]` and `#[output]`"),
            );
        }
        let marked = match markers.first() {
            Some(marker) => self.marked(marker, param),
            None => self.unmarked(param),
        };
        // The guess keeps the constructor's arguments as they were meant, so its callers compile.
        marked.unwrap_or_else(|error| {
            self.errors.push(*error);
            match markers
                .first()
                .is_some_and(|it| it.path().is_ident("setup"))
            {
                true => state(&param.ty),
                false => Role::Mistaken,
            }
        })
    }

    fn unmarked(&mut self, param: &PatType) -> Result<Role, Box<Diagnostic>> {
        let role = state(&param.ty);
        if let (Kind::Source, false) = (self.kind, self.has_output)
            && let Role::Exclusive(ty) | Role::Shared(ty) | Role::Cloned(ty) = &role
            && arguments_of(ty, "Output").is_some_and(|arguments| !arguments.is_empty())
        {
            self.has_output = true;
            let error = Diagnostic::new(Region::of(param), "a source's output needs `#[output]`");
            let help = format!("write `#[output] {}: &mut {}`", show(&param.pat), show(ty));
            return Err(error.help(help).into());
        }
        if self.has_item && std::mem::take(&mut self.needs_second) {
            let second = second(self.kind, role);
            return second.ok_or_else(|| second_missing(self.kind, Region::of(&param.ty)).into());
        }
        if !self.kind.takes_items() || std::mem::replace(&mut self.has_item, true) {
            return Ok(role);
        }
        match role {
            Role::Shared(ty) => Ok(Role::BorrowedItem(ty)),
            Role::Exclusive(ty) => Err(Diagnostic::new(
                Region::of(&param.ty),
                "an item cannot be taken by `&mut`",
            )
            .note(
                "a retry or a dead letter needs the item as it arrived, not as a failed attempt \
                 left it",
            )
            .help(format!(
                "take `&{0}` to read it, or `{0}` to own it; state goes after the item",
                show(ty)
            ))
            .into()),
            _ if self.kind == Kind::Join => Err(Diagnostic::new(
                Region::of(&param.ty),
                "a join borrows its items",
            )
            .note("one item may be in several pairs")
            .help(format!("take `&{}`", show(&param.ty)))
            .into()),
            _ => Ok(Role::OwnedItem(param.ty.clone())),
        }
    }

    fn marked(&mut self, marker: &Attribute, param: &PatType) -> Result<Role, Box<Diagnostic>> {
        let name = show(marker.path());
        let repeated_output = name == "output" && std::mem::replace(&mut self.has_output, true);
        if let Some((why, help)) = misplaced(&name, self.kind) {
            let message = format!("`#[{name}]` is not allowed on {}", self.kind.with_article());
            return Err(Diagnostic::new(Region::of(marker), message)
                .note(why)
                .help(help)
                .into());
        }
        if repeated_output {
            return Err(
                Diagnostic::new(Region::of(marker), "a source has only one `#[output]`")
                    .help("send an enum through one output, or write a second source")
                    .into(),
            );
        }
        if name != "setup" && !matches!(marker.meta, Meta::Path(_)) {
            let error = Diagnostic::new(
                Region::of(marker),
                format!("`#[{name}]` takes no arguments"),
            );
            return Err(error.help(format!("write `#[{name}]`")).into());
        }
        let wrong_type = |message: &str, ty: &str| {
            let help = format!("write `#[{name}] {}: {ty}`", show(&param.pat));
            Box::new(Diagnostic::new(Region::of(&param.ty), message).help(help))
        };
        match (name.as_str(), state(&param.ty)) {
            ("setup", Role::Shared(resource)) => Ok(Role::Setup {
                resource,
                exclusive: false,
                close: close(marker)?,
            }),
            ("setup", Role::Exclusive(resource)) => Ok(Role::Setup {
                resource,
                exclusive: true,
                close: close(marker)?,
            }),
            ("setup", _) => Err(wrong_type(
                "a `#[setup]` resource is taken by `&` or `&mut`, since the node keeps it",
                &format!("&mut {}", show(&param.ty)),
            )),
            ("context", Role::Shared(_)) => Ok(Role::Context),
            ("context", _) => Err(wrong_type("the context is taken by `&`", "&Context")),
            (_, role) => output(&role).ok_or_else(|| {
                wrong_type(
                    "an output is a `&mut Output<T>`, where `T` is the item's type",
                    "&mut Output<T>",
                )
            }),
        }
    }
}

/// The role of the parameter that follows the item, if it has the form that `kind` needs there.
fn second(kind: Kind, role: Role) -> Option<Role> {
    let right = |role, optional| match role {
        Role::Shared(item) => Some(Role::RightItem { item, optional }),
        _ => None,
    };
    match (kind, role) {
        (Kind::Aggregate, Role::Exclusive(ty)) => Some(Role::Accumulator(ty)),
        (Kind::Aggregate, _) => None,
        (_, Role::Cloned(ty)) => right(state(arguments_of(&ty, "Option")?.first()?), true),
        (_, role) => right(role, false),
    }
}

fn second_missing(kind: Kind, region: Region) -> Diagnostic {
    if kind == Kind::Aggregate {
        Diagnostic::new(
            region,
            "an aggregate takes its accumulator by `&mut`, after the item",
        )
        .note("each key has its own, which starts as `Default::default()`")
        .help("write a signature such as `fn total(order: &Order, sum: &mut u64)`")
    } else {
        Diagnostic::new(region, "a join borrows its right item, after the left one")
            .help("write `(left: &L, right: &R)`, or `right: Option<&R>` for a left join")
    }
}

fn misplaced(marker: &str, kind: Kind) -> Option<(&'static str, &'static str)> {
    match (marker, kind) {
        (_, Kind::Edge) => Some((
            "an edge is an ordinary function, and its caller passes every argument",
            "remove the attribute",
        )),
        ("output", Kind::Transform) => Some((
            "a transform returns its output, so that a failed attempt has sent nothing",
            "to make many items from one, return a `Vec` and put `.flatten()` after the node",
        )),
        ("output", Kind::Aggregate | Kind::Join) => Some((
            "only a source sends its items",
            "remove it: an aggregate passes on its accumulator, and a join what it returns",
        )),
        ("output", Kind::Sink) => Some((
            "a sink is the end of its pipeline",
            "to pass items on, make it a `#[transform]` and return them",
        )),
        ("context", Kind::Source) => Some((
            "the context describes one attempt at one item, and a source is given no item",
            "remove the parameter",
        )),
        _ => None,
    }
}

fn take_markers(attrs: &mut Vec<Attribute>) -> Vec<Attribute> {
    let is_marker = |attr: &mut Attribute| {
        ["setup", "context", "output"]
            .iter()
            .any(|name| attr.path().is_ident(name))
    };
    attrs.extract_if(.., is_marker).collect()
}

fn state(ty: &Type) -> Role {
    match bare_type(ty) {
        Type::Reference(reference) if reference.mutability.is_some() => {
            Role::Exclusive(reference.elem.clone())
        }
        // What lives for ever is a plain value, which the function may keep or return.
        Type::Reference(reference)
            if (reference.lifetime.as_ref()).is_none_or(|it| it.ident != "static") =>
        {
            Role::Shared(reference.elem.clone())
        }
        _ => Role::Cloned(Box::new(ty.clone())),
    }
}

fn output(role: &Role) -> Option<Role> {
    let Role::Exclusive(ty) = role else {
        return None;
    };
    let mut arguments = arguments_of(ty, "Output")?
        .into_iter()
        .cloned()
        .map(Box::new);
    Some(Role::Output {
        item: arguments.next()?,
        raw: arguments.next(),
    })
}

fn close(marker: &Attribute) -> Result<Option<Path>, Box<Diagnostic>> {
    let mut close = None;
    if matches!(marker.meta, Meta::Path(_)) {
        return Ok(close);
    }
    let parsed = marker.parse_nested_meta(|meta| {
        if !meta.path.is_ident("close") || close.is_some() {
            return Err(meta.error("not the one `close`"));
        }
        close = Some(meta.value()?.parse::<syn::ExprPath>()?.path);
        Ok(())
    });
    parsed.map(|()| close).map_err(|_| {
        Diagnostic::new(
            Region::of(&marker.meta),
            "`#[setup]` takes only `close`, with the path of a function",
        )
        .help("write `#[setup]` or `#[setup(close = Writer::finish)]`")
        .into()
    })
}
