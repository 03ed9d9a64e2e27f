//! Signatures that are valid Rust, but that no node can have.

use syn::visit::{self, Visit};
use syn::{ReturnType, Safety, Signature, Type};

use super::{Function, Returns, Role};
use crate::tree::{is_unit, show};
use crate::{Diagnostic, Kind, Region};

pub(super) fn check(kind: Kind, function: &Function, errors: &mut Vec<Diagnostic>) {
    qualifiers(kind, &function.sig, errors);
    errors.extend(future(kind, function));
    for role in function.roles.iter().filter(|_| kind != Kind::Edge) {
        match role {
            Role::OwnedItem(ty) => {
                errors.extend(unnamed(ty, "an item").or_else(|| borrowed(ty, "an owned item")))
            }
            Role::BorrowedItem(ty) => errors.extend(unnamed(ty, "an item")),
            Role::Shared(ty)
            | Role::Exclusive(ty)
            | Role::Cloned(ty)
            | Role::Setup { resource: ty, .. } => {
                errors.extend(unnamed(ty, "a node's state"));
            }
            Role::RightItem { item, .. } => errors.extend(unnamed(item, "an item")),
            Role::Accumulator(ty) => errors.extend(output(ty)),
            Role::Output { item, raw } => {
                errors.extend(raw.iter().chain([item]).filter_map(|ty| output(ty)))
            }
            Role::SharedSelf | Role::ExclusiveSelf | Role::Context | Role::Mistaken => {}
        }
    }
}

pub(super) fn check_return(kind: Kind, function: &Function, errors: &mut Vec<Diagnostic>) {
    if kind == Kind::Edge {
        edge(function, errors);
    } else if let Some(ty) = function.returns.output() {
        errors.extend(match kind {
            Kind::Source | Kind::Sink | Kind::Aggregate => nothing_returned(kind, function, ty),
            _ => output(ty),
        });
    }
}

fn qualifiers(kind: Kind, sig: &Signature, errors: &mut Vec<Diagnostic>) {
    let mut refuse = |region, what: &str, help: &str| {
        let message = format!("{} cannot be {what}", kind.with_article());
        errors.push(Diagnostic::new(region, message).help(help));
    };
    if let Some(token) = &sig.constness {
        refuse(
            Region::of(token),
            "`const`",
            "remove `const`, or call a `const fn` from the body",
        );
    }
    if let Safety::Unsafe(token) = &sig.safety {
        refuse(
            Region::of(token),
            "`unsafe`",
            "Steadline makes the calls, and cannot uphold your conditions: use an `unsafe` block \
             in the body",
        );
    }
    if let Some(abi) = &sig.abi {
        refuse(
            Region::of(abi),
            "`extern`",
            "remove it, and call the foreign function from the body",
        );
    }
    if let Some(variadic) = &sig.variadic {
        refuse(Region::of(variadic), "variadic", "take a slice or a `Vec`");
    }
}

/// A function that returns a future, which nothing would await.
fn future(kind: Kind, function: &Function) -> Option<Diagnostic> {
    let Returns::Plain(ty) = &function.returns else {
        return None;
    };
    let shown = show(ty);
    let mut words = shown.split(|c: char| !c.is_alphanumeric());
    let outermost = words.find(|word| {
        word.starts_with(char::is_uppercase) && !["Pin", "Box", "Send"].contains(word)
    })?;
    let is_future = match outermost {
        "BoxFuture" | "LocalBoxFuture" => true,
        name => name == "Future" && shown.contains("Output"),
    };
    is_future.then(|| {
        let message = format!("{} cannot return a future", kind.with_article());
        Diagnostic::new(Region::of(ty), message)
            .note("nothing would await it, so its work would never be done")
            .help(format!(
                "write `async fn {}`, and return what the future gives",
                function.sig.ident
            ))
    })
}

fn edge(function: &Function, errors: &mut Vec<Diagnostic>) {
    let sig = &function.sig;
    if !function.is_async() {
        errors.push(
            Diagnostic::new(
                Region::of(sig.fn_token).to(sig.ident.span()),
                "an edge must be an `async fn`",
            )
            .note("it waits between attempts, and cuts off one that takes too long")
            .help(format!("write `async fn {}`", sig.ident)),
        );
    }
    if let Returns::Plain(ty) = &function.returns {
        let region = match &sig.output {
            ReturnType::Default => sig.ident.span().into(),
            ReturnType::Type(_, ty) => Region::of(ty),
        };
        errors.push(
            Diagnostic::new(region, "an edge must return a `Result`")
                .note("the error is what tells it to try again")
                .help(format!("return `Result<{}, E>`", show(ty))),
        );
    }
}

fn nothing_returned(kind: Kind, function: &Function, ty: &Type) -> Option<Diagnostic> {
    if is_unit(ty) {
        return None;
    }
    let message = format!(
        "nothing receives the `{}` that this {kind} returns",
        show(ty)
    );
    let mut error = Diagnostic::new(Region::of(ty), message);
    let may_be_alias = matches!(function.returns, Returns::Plain(_));
    if may_be_alias && show(ty).starts_with(char::is_uppercase) {
        error = error.note("if this is an alias of `Result`, give it a name that ends in `Result`");
    }
    Some(error.help(match kind {
        Kind::Source => "return `()` or `Result<(), E>`, and pass each item to `out.send(item)`",
        Kind::Aggregate => "return `()` or `Result<(), E>`, and change the accumulator in place",
        _ => "return `()` or `Result<(), E>`; to pass a value on, make it a `#[transform]`",
    }))
}

fn output(ty: &Type) -> Option<Diagnostic> {
    if let Some(found) = Scan::of(ty).impl_trait {
        return Some(
            Diagnostic::new(Region::of(found), "an output cannot be `impl Trait`")
                .note("the next node has to name the type of its items")
                .help(
                    "name the type, make it a type parameter of the function, or use a `Vec` or a \
                     `Box<dyn Trait + Send>`",
                ),
        );
    }
    borrowed(ty, "an output")
}

fn unnamed(ty: &Type, what: &str) -> Option<Diagnostic> {
    let found = Scan::of(ty).impl_trait?;
    Some(
        Diagnostic::new(Region::of(found), format!("{what} cannot be `impl Trait`"))
            .note("its type is part of the node's type, so it needs a name")
            .help(format!(
                "declare `<T: {}>` on the function, and write `T` here",
                show(&found.bounds)
            )),
    )
}

fn borrowed(ty: &Type, what: &str) -> Option<Diagnostic> {
    Some(
        Diagnostic::new(Scan::of(ty).borrow?, format!("{what} cannot borrow"))
            .note("items move between tasks, and outlive the call that made them")
            .help("use a type that owns its data, such as `String`, `Vec<T>` or `Arc<T>`"),
    )
}

/// The first `impl Trait` and the first borrow in a type.
#[derive(Default)]
struct Scan<'a> {
    impl_trait: Option<&'a syn::TypeImplTrait>,
    borrow: Option<Region>,
}

impl<'a> Scan<'a> {
    fn of(ty: &'a Type) -> Self {
        let mut scan = Self::default();
        scan.visit_type(ty);
        scan
    }
}

impl<'a> Visit<'a> for Scan<'a> {
    fn visit_type(&mut self, ty: &'a Type) {
        match ty {
            Type::ImplTrait(found) => _ = self.impl_trait.get_or_insert(found),
            Type::Reference(reference) if reference.lifetime.is_none() => {
                self.borrow.get_or_insert_with(|| Region::of(reference));
            }
            // A function type binds the lifetimes in its own signature.
            Type::FnPtr(_) => return,
            _ => {}
        }
        visit::visit_type(self, ty);
    }

    fn visit_trait_bound(&mut self, bound: &'a syn::TraitBound) {
        if bound.lifetimes.is_none() {
            visit::visit_trait_bound(self, bound);
        }
    }

    fn visit_parenthesized_generic_arguments(&mut self, _: &'a syn::ParenthesizedGenericArguments) {
    }

    fn visit_lifetime(&mut self, lifetime: &'a syn::Lifetime) {
        if lifetime.ident != "static" {
            self.borrow.get_or_insert_with(|| Region::of(lifetime));
        }
    }
}
