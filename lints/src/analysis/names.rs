//! Name resolution, as far as it goes without the compiler.
//!
//! A path resolves to a string: `crate::db::save` for the crate's own items, and
//! `std::thread::sleep` for those of others. A path that starts with an unknown name stays as it
//! was written.

use std::collections::{HashMap, HashSet};

use syn::UseTree;
use syn::ext::IdentExt;

pub(crate) type ScopeId = usize;

pub(super) const ROOT: ScopeId = 0;

/// Imports can form a cycle, and no real chain of re-exports is this long.
const MAX_IMPORT_CHAIN: u8 = 12;

pub(super) struct Names {
    scopes: Vec<Scope>,
    modules: HashMap<String, ScopeId>,
    /// Every name that some scope binds, which spares the others a search through glob imports.
    bound: HashSet<String>,
    /// The published name of each renamed dependency.
    crates: HashMap<String, String>,
}

/// A module, or the body of a function.
#[derive(Default)]
struct Scope {
    path: String,
    parent: Option<ScopeId>,
    is_module: bool,
    items: HashSet<String>,
    imports: HashMap<String, Vec<String>>,
    globs: Vec<Vec<String>>,
    /// The crate's own modules among `globs`.
    opened: Vec<ScopeId>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Namespace {
    Items,
    /// `use steadline::source` and `mod source` can stand side by side.
    Macros,
}

impl Names {
    pub(super) fn new() -> Self {
        let path = "crate".to_owned();
        Self {
            modules: HashMap::from([(path.clone(), ROOT)]),
            scopes: vec![Scope {
                path,
                is_module: true,
                ..Scope::default()
            }],
            bound: HashSet::new(),
            crates: HashMap::new(),
        }
    }

    pub(super) fn rename_crate(&mut self, name: String, package: String) {
        self.crates.insert(name, package);
    }

    /// The root of a library of the workspace. Its items count as the crate's own.
    pub(super) fn library(&mut self, name: &str) -> ScopeId {
        let (path, id) = (format!("crate::@{name}"), self.scopes.len());
        self.crates.insert(name.to_owned(), path.clone());
        self.modules.insert(path.clone(), id);
        self.scopes.push(Scope {
            path,
            is_module: true,
            ..Scope::default()
        });
        id
    }

    /// Declares an item, and returns its path.
    pub(super) fn define(&mut self, scope: ScopeId, name: String) -> String {
        let path = format!("{}::{name}", self.scopes[scope].path);
        self.bound.insert(name.clone());
        self.scopes[scope].items.insert(name);
        path
    }

    pub(super) fn module(&mut self, parent: ScopeId, name: String) -> ScopeId {
        let path = self.define(parent, name);
        *self.modules.entry(path.clone()).or_insert_with(|| {
            self.scopes.push(Scope {
                path,
                parent: Some(parent),
                is_module: true,
                ..Scope::default()
            });
            self.scopes.len() - 1
        })
    }

    pub(super) fn function_body(&mut self, parent: ScopeId) -> ScopeId {
        let id = self.scopes.len();
        self.scopes.push(Scope {
            path: format!("crate::{id}"),
            parent: Some(parent),
            ..Scope::default()
        });
        id
    }

    pub(super) fn import(&mut self, scope: ScopeId, mut path: Vec<String>, tree: &UseTree) {
        let (target, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.unraw().to_string());
                return self.import(scope, path, &step.tree);
            }
            UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .for_each(|tree| self.import(scope, path.clone(), tree));
            }
            UseTree::Glob(_) => return self.scopes[scope].globs.push(path),
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.unraw().to_string())),
        };
        if target != "self" {
            path.push(target.unraw().to_string());
        }
        if let Some(name) = alias.or_else(|| path.last().cloned()) {
            self.bound.insert(name.clone());
            self.scopes[scope].imports.insert(name, path);
        }
    }

    /// Makes glob imports take effect, once every module is known.
    pub(super) fn open_globs(&mut self) {
        for scope in 0..self.scopes.len() {
            for glob in std::mem::take(&mut self.scopes[scope].globs) {
                let module = self
                    .modules
                    .get(&self.resolve(scope, &glob, Namespace::Items));
                self.scopes[scope].opened.extend(module);
            }
        }
    }

    /// An empty first segment stands for a leading `::`.
    pub(super) fn resolve(&self, scope: ScopeId, path: &[String], namespace: Namespace) -> String {
        let mut fuel = MAX_IMPORT_CHAIN;
        self.follow(scope, path, namespace, &mut fuel)
    }

    fn follow(
        &self,
        scope: ScopeId,
        path: &[String],
        namespace: Namespace,
        fuel: &mut u8,
    ) -> String {
        let namespace_before = |rest: &[String]| {
            if rest.is_empty() {
                namespace
            } else {
                Namespace::Items
            }
        };
        let (mut resolved, mut rest) = match path {
            [] => return String::new(),
            [root, name, rest @ ..] if root.is_empty() => (self.external(name), rest),
            [first, rest @ ..] => match first.as_str() {
                "crate" => {
                    let parents = std::iter::successors(Some(scope), |&id| self.scopes[id].parent);
                    (
                        self.scopes[parents.last().unwrap_or(ROOT)].path.clone(),
                        rest,
                    )
                }
                "self" | "super" => (self.scopes[self.enclosing_module(scope)].path.clone(), path),
                _ => {
                    let found = self.visible(scope, first, namespace_before(rest), fuel);
                    // After `use anyhow::anyhow`, `anyhow::Error` still starts at the crate.
                    let found = found
                        .filter(|found| rest.is_empty() || *found != format!("{first}::{first}"));
                    (found.unwrap_or_else(|| self.external(first)), rest)
                }
            },
        };
        while let [name, after @ ..] = rest {
            let member = self
                .modules
                .get(&resolved)
                .and_then(|&module| match name.as_str() {
                    "self" => Some(resolved.clone()),
                    "super" => Some(
                        self.scopes[self.enclosing_module(self.scopes[module].parent?)]
                            .path
                            .clone(),
                    ),
                    _ => self.member(module, name, namespace_before(after), fuel),
                });
            resolved = member.unwrap_or_else(|| format!("{resolved}::{name}"));
            rest = after;
        }
        resolved
    }

    fn external(&self, name: &str) -> String {
        self.crates
            .get(name)
            .map_or(name, String::as_str)
            .to_owned()
    }

    fn enclosing_module(&self, scope: ScopeId) -> ScopeId {
        self.outwards(scope).last().unwrap_or(ROOT)
    }

    /// The scope itself and those around it, up to its module.
    fn outwards(&self, scope: ScopeId) -> impl Iterator<Item = ScopeId> {
        std::iter::successors(Some(scope), |&id| {
            self.scopes[id]
                .parent
                .filter(|_| !self.scopes[id].is_module)
        })
    }

    fn visible(
        &self,
        scope: ScopeId,
        name: &str,
        namespace: Namespace,
        fuel: &mut u8,
    ) -> Option<String> {
        self.outwards(scope)
            .find_map(|scope| self.member(scope, name, namespace, fuel))
    }

    fn member(
        &self,
        scope: ScopeId,
        name: &str,
        namespace: Namespace,
        fuel: &mut u8,
    ) -> Option<String> {
        if !self.bound.contains(name) {
            return None;
        }
        let (mut pending, mut seen) = (vec![scope], HashSet::new());
        while let Some(id) = pending.pop() {
            let scope = &self.scopes[id];
            if namespace == Namespace::Items && scope.items.contains(name) {
                return Some(format!("{}::{name}", scope.path));
            }
            match scope.imports.get(name).map(Vec::as_slice) {
                Some([first, rest @ ..]) if first == name => {
                    return Some([&[self.external(first)], rest].concat().join("::"));
                }
                Some(import) => {
                    *fuel = fuel.checked_sub(1)?;
                    return Some(self.follow(id, import, namespace, fuel));
                }
                None => pending.extend(scope.opened.iter().filter(|&&module| seen.insert(module))),
            }
        }
        None
    }
}
