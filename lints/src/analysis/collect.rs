//! One pass over a file, which enters its items in the index.

use quote::ToTokens;
use steadline_syntax::tree::show;
use syn::ext::IdentExt;
use syn::visit::{self, Visit};
use syn::{Attribute, Block, Ident, Item, ItemImpl, ItemUse, Signature};

use super::index::{Definition, Index, TypeDefinition};
use super::names::ScopeId;
use crate::body::Arena;

pub(super) struct Collector<'a, 'i> {
    pub(super) index: &'i mut Index<'a>,
    pub(super) file: usize,
    pub(super) scope: ScopeId,
    /// Whether the items here are built only for tests.
    pub(super) is_test: bool,
}

impl<'a> Collector<'a, '_> {
    pub(super) fn function(
        &mut self,
        attrs: &'a [Attribute],
        sig: &'a Signature,
        block: &'a Block,
        owner: Option<&'a ItemImpl>,
    ) {
        let path = match owner {
            Some(_) => String::new(),
            None => self.define(&sig.ident),
        };
        let scope = self.index.names.function_body(self.scope);
        let (file, arena) = (self.file, Arena::default());
        self.index.functions.push(Definition {
            path,
            file,
            scope,
            attrs,
            sig,
            block,
            owner,
            node: None,
            is_test: self.is_test || is_for_tests(attrs),
            arena,
        });
        self.visit_signature(sig);
        self.within(scope).visit_block(block);
    }

    fn import(&mut self, import: &ItemUse) {
        if let syn::UseTree::Path(first) = &import.tree {
            self.mention(&first.ident, &first.tree);
        }
        let root = import.leading_colon.map(|_| String::new());
        self.index
            .names
            .import(self.scope, root.into_iter().collect(), &import.tree);
    }

    fn define(&mut self, name: &Ident) -> String {
        self.index
            .names
            .define(self.scope, name.unraw().to_string())
    }

    fn define_type(&mut self, name: &Ident, item: &'a Item) {
        let path = self.define(name);
        self.index.types.insert(
            path,
            TypeDefinition {
                item,
                file: self.file,
                scope: self.scope,
            },
        );
        visit::visit_item(self, item);
    }

    fn within(&mut self, scope: ScopeId) -> Collector<'a, '_> {
        Collector {
            index: self.index,
            file: self.file,
            is_test: self.is_test,
            scope,
        }
    }

    /// Notes a path that starts with `name`, and goes on with `rest`.
    fn mention(&mut self, name: &Ident, rest: &impl ToTokens) {
        let dependencies = &self.index.manifest.dependencies;
        if let Some(dependency) = dependencies
            .iter()
            .find(|dependency| *name == dependency.name)
        {
            self.index
                .mentions
                .entry(&dependency.package)
                .or_insert((self.file, name.span()));
            if dependency.package == "steadline_connectors" {
                let rest = show(rest);
                let clients = ["http", "postgres", "sql", "*"];
                self.index.has_our_clients |= clients.iter().any(|it| rest.contains(it));
            }
        }
    }
}

impl<'a> Visit<'a> for Collector<'a, '_> {
    fn visit_item(&mut self, item: &'a Item) {
        match item {
            Item::Fn(function) => {
                self.function(&function.attrs, &function.sig, &function.block, None)
            }
            Item::Impl(block) => {
                self.index.impls.push((self.scope, block));
                let mut inside = self.within(self.scope);
                inside.is_test |= is_for_tests(&block.attrs);
                for member in &block.items {
                    if let syn::ImplItem::Fn(method) = member {
                        inside.function(&method.attrs, &method.sig, &method.block, Some(block));
                    }
                }
            }
            Item::Mod(module) => {
                let scope = self
                    .index
                    .names
                    .module(self.scope, module.ident.unraw().to_string());
                let mut inside = self.within(scope);
                inside.is_test |= is_for_tests(&module.attrs);
                visit::visit_item_mod(&mut inside, module);
            }
            Item::Use(import) => self.import(import),
            Item::ExternCrate(syn::ItemExternCrate {
                ident,
                rename: Some((_, name)),
                ..
            }) => {
                self.index
                    .names
                    .rename_crate(name.to_string(), ident.to_string());
            }
            Item::Const(syn::ItemConst {
                ident, ty, expr, ..
            })
            | Item::Static(syn::ItemStatic {
                ident, ty, expr, ..
            }) => {
                let path = self.define(ident);
                self.index.globals.insert(path.clone(), (self.scope, ty));
                // Two definitions are two sides of a `#[cfg]`, and either may be built.
                self.index
                    .constants
                    .entry(path)
                    .and_modify(|value| *value = None)
                    .or_insert(Some(expr));
            }
            Item::Struct(syn::ItemStruct { ident, .. })
            | Item::Enum(syn::ItemEnum { ident, .. })
            | Item::Type(syn::ItemType { ident, .. }) => self.define_type(ident, item),
            Item::Trait(syn::ItemTrait { ident, .. }) => _ = self.define(ident),
            _ => {}
        }
    }

    fn visit_path(&mut self, path: &'a syn::Path) {
        if path.segments.len() > 1 {
            self.mention(&path.segments[0].ident, &path.segments[1].ident);
        }
        visit::visit_path(self, path);
    }
}

fn is_for_tests(attrs: &[Attribute]) -> bool {
    attrs.iter().any(|attr| {
        let is_test = attr
            .path()
            .segments
            .last()
            .is_some_and(|last| last.ident == "test");
        is_test
            || (attr.path().is_ident("cfg")
                && attr.parse_args::<Ident>().is_ok_and(|it| it == "test"))
    })
}
