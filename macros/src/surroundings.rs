//! What can be learnt from the file around an annotated function, which a macro is not given.
//!
//! The file may be out of reach, as in an editor or a doctest. So this only improves an error, or
//! finds a mistake sooner.

use std::fs;

use proc_macro::Span;
use proc_macro2::Ident;
use steadline_lints::items_at;
use steadline_syntax::function::Role;
use steadline_syntax::options::{Setting, Shape, Value};
use steadline_syntax::tree::{bare_type, segments, show};
use steadline_syntax::{Diagnostic, Node, Region};
use syn::{Expr, FnArg, Item, ItemUse, Type, UseTree};

pub(crate) struct Surroundings {
    pub(crate) items: Vec<Item>,
    /// The `impl` or the trait that the function is in.
    owner: Option<Item>,
    text: String,
    /// Whether the function is at the file's top level.
    is_outermost: bool,
}

impl Surroundings {
    pub(crate) fn read() -> Self {
        let attribute = Span::call_site();
        let file = attribute
            .local_file()
            .filter(|file| file.extension().is_some_and(|it| it == "rs"));
        let text = (file.and_then(|file| fs::read_to_string(file).ok())).unwrap_or_default();
        let line = text.lines().nth(attribute.line().saturating_sub(1));
        let is_outermost = line.is_some_and(|line| line.starts_with("#["));
        Self {
            items: items_at(&text, attribute.line()),
            owner: owner(&text, attribute.line()),
            text,
            is_outermost,
        }
    }

    /// The file's text, if the function is at its top level.
    pub(crate) fn file(&self) -> Option<&str> {
        self.is_outermost.then_some(&self.text)
    }

    /// The type of the function's `impl`, if the file defines it and it has no parameters.
    pub(crate) fn own_type(&self) -> Option<&Type> {
        let Some(Item::Impl(block)) = &self.owner else {
            return None;
        };
        let name = show(&block.self_ty);
        let words = self.text.split(|c: char| !c.is_alphanumeric() && c != '_');
        let mut pairs = words.clone().zip(words.skip(1));
        let is_defined = pairs.any(|(kind, it)| matches!(kind, "struct" | "enum") && it == name);
        is_defined.then_some(&block.self_ty)
    }

    /// The type and const parameters of the function's `impl`.
    pub(crate) fn generics(&self) -> Vec<Ident> {
        let Some(Item::Impl(block)) = &self.owner else {
            return Vec::new();
        };
        let types = block.generics.type_params().map(|it| it.ident.clone());
        let constants = block.generics.const_params().map(|it| it.ident.clone());
        types.chain(constants).collect()
    }

    /// The error for a function whose signature is fixed by a trait.
    pub(crate) fn in_trait(&self, node: &Node) -> Option<Diagnostic> {
        if matches!(self.owner.as_ref()?, Item::Impl(block) if block.trait_.is_none()) {
            return None;
        }
        let message = format!("`#[{}]` cannot go on a trait's method", node.kind);
        let help = match node.kind {
            steadline_syntax::Kind::Edge => {
                "move the body to an `#[edge]` function outside the trait, and call that from here"
            }
            _ => {
                "move the method to an `impl` with no trait, or the attribute to a function \
                 that takes `&dyn Trait` after its item and calls this method"
            }
        };
        let error = Diagnostic::new(proc_macro2::Span::call_site(), message);
        Some(
            error
                .note("it changes the signature, which the trait has fixed")
                .help(help),
        )
    }

    /// Reports each parameter that would be state, but whose type only the runtime can provide.
    pub(crate) fn find_unmarked(&self, node: &mut Node, errors: &mut Vec<Diagnostic>) {
        let function = &mut node.function;
        for (input, role) in function.sig.inputs.iter().zip(&mut function.roles) {
            let (FnArg::Typed(param), Role::Shared(ty) | Role::Exclusive(ty) | Role::Cloned(ty)) =
                (input, &*role)
            else {
                continue;
            };
            let (message, help) = if self.is_ours(ty, "Context") {
                let help = format!("write `#[context] {}: &{}`", show(&param.pat), show(ty));
                ("the context needs `#[context]`", help)
            } else if self.is_ours(ty, "Output") {
                let help = "return the item; for several, return a `Vec` and put `.flatten()` \
                            after the node";
                (
                    "only a source has an `Output`, and only one",
                    help.to_owned(),
                )
            } else {
                continue;
            };
            errors.push(Diagnostic::new(Region::of(param), message).help(help));
            (*role, function.supported) = (Role::Mistaken, false);
        }
    }

    /// Reports each option such as `order_by = shop` that names no function, and so means a field.
    pub(crate) fn fields_for_functions(&self, node: &Node) -> Vec<Diagnostic> {
        let mistake = |setting: &Setting| {
            let (Value::Expr(expr), Shape::OfItem) = (&setting.value, setting.spec.shape) else {
                return None;
            };
            let Expr::Path(name) = &**expr else {
                return None;
            };
            let name = name.path.get_ident().filter(|it| self.lacks_function(it))?;
            let field = format!("it.{name}");
            Some(setting.spec.given_a_field(Region::of(name), "it", &field))
        };
        node.options.iter().filter_map(mistake).collect()
    }

    /// Whether the file surely neither defines nor imports a function of this name.
    fn lacks_function(&self, name: &Ident) -> bool {
        let name = name.to_string();
        let may_import = |item: &Item| match item {
            Item::Use(import) => {
                let import = show(&import.tree);
                import.contains(&name) || (import.contains('*') && !import.starts_with("steadline"))
            }
            _ => false,
        };
        // A macro may define one too.
        let may_define = |line: &str| {
            line.contains(&format!("fn {name}"))
                || (line.starts_with(char::is_alphabetic) && line.contains('!'))
        };
        !name.contains(char::is_uppercase)
            && !self.items.iter().any(may_import)
            && self
                .file()
                .is_some_and(|file| !file.lines().any(may_define))
    }

    fn is_ours(&self, ty: &Type, name: &str) -> bool {
        let Type::Path(ty) = bare_type(ty) else {
            return false;
        };
        let imports = |item: &Item| match item {
            Item::Use(ItemUse {
                tree: UseTree::Path(root),
                ..
            }) => root.ident == "steadline" && brings(&root.tree, name),
            _ => false,
        };
        match segments(&ty.path).as_slice() {
            [only] => only == name && self.items.iter().any(imports),
            [.., root, last] => root == "steadline" && last == name,
            [] => false,
        }
    }
}

fn brings(tree: &UseTree, name: &str) -> bool {
    match tree {
        UseTree::Name(leaf) => leaf.ident == name,
        UseTree::Group(group) => group.items.iter().any(|tree| brings(tree, name)),
        _ => false,
    }
}

/// The `impl` or trait that is still open at the attribute on this line, counted from 1.
fn owner(text: &str, line: usize) -> Option<Item> {
    let lines: Vec<_> = text.lines().take(line).collect();
    let (attribute, before) = lines.split_last()?;
    let indent = |line: &str| line.len() - line.trim_start().len();
    let is_head = |line: &&str| {
        let first = line.trim_start();
        indent(line) < indent(attribute)
            && first.starts_with(|c: char| c.is_alphabetic() || c == '}')
            && !first.starts_with("where")
    };
    let head = &before[before.iter().rposition(is_head)?..];
    let end = head.iter().position(|line| line.ends_with('{'))?;
    let item = syn::parse_str(&format!("{}}}", head[..=end].join("\n"))).ok()?;
    let is_owner = matches!(item, Item::Impl(_) | Item::Trait(_));
    (is_owner && attribute.trim_start().starts_with("#[")).then_some(item)
}
