//! The items of a crate, by their resolved paths.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use proc_macro2::Span;
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::visit::Visit;
use syn::{
    Attribute, Block, Expr, Item, ItemImpl, Lit, Member, Path, Signature, Token, Type,
    TypeParamBound, WherePredicate,
};

use super::collect::Collector;
use super::names::{Names, Namespace, ROOT, ScopeId};
use crate::Manifest;
use crate::body::Arena;
use crate::library::Library;
use steadline_syntax::Node;
use steadline_syntax::options::Value;
use steadline_syntax::tree::{
    arguments, arguments_of, bare_expr, bare_type, last_name, literal, segments, show,
};

pub(crate) type FunctionId = usize;

pub(crate) struct Index<'a> {
    pub(crate) manifest: &'a Manifest,
    /// False in a macro, where a name that is not found may still be the crate's own.
    pub(crate) is_whole_crate: bool,
    /// The files after these are those of the workspace's libraries.
    own_files: usize,
    pub(crate) functions: Vec<Definition<'a>>,
    pub(crate) types: HashMap<String, TypeDefinition<'a>>,
    /// The file and the place where each dependency is first named.
    pub(crate) mentions: HashMap<&'a str, (usize, Span)>,
    /// Whether it names a connector's client, which a value of unknown type may therefore be.
    pub(crate) has_our_clients: bool,
    pub(super) names: Names,
    /// The declared type of each constant and static.
    pub(super) globals: HashMap<String, (ScopeId, &'a Type)>,
    pub(super) impls: Vec<(ScopeId, &'a ItemImpl)>,
    pub(super) constants: HashMap<String, Option<&'a Expr>>,
    /// `None` where several functions share a path.
    function_paths: HashMap<String, Option<FunctionId>>,
    interned: RefCell<HashSet<Rc<str>>>,
}

/// A function or a method.
pub(crate) struct Definition<'a> {
    pub(crate) path: String,
    pub(crate) file: usize,
    pub(crate) scope: ScopeId,
    pub(crate) attrs: &'a [Attribute],
    pub(crate) sig: &'a Signature,
    pub(crate) block: &'a Block,
    pub(crate) owner: Option<&'a ItemImpl>,
    pub(crate) node: Option<Box<Node>>,
    pub(crate) is_test: bool,
    pub(crate) arena: Arena,
}

impl Definition<'_> {
    pub(crate) fn returns_result(&self) -> bool {
        let syn::ReturnType::Type(_, ty) = &self.sig.output else {
            return false;
        };
        let Type::Path(ty) = bare_type(ty) else {
            return false;
        };
        let name = ty.path.segments.last().map(|it| it.ident.to_string());
        name.is_some_and(|name| name.ends_with("Result"))
    }

    /// Whether it returns a `Result` with no value, and so is called for its effect.
    pub(crate) fn only_acts(&self) -> bool {
        let syn::ReturnType::Type(_, ty) = &self.sig.output else {
            return false;
        };
        self.returns_result()
            && show(ty)
                .split_once('<')
                .is_some_and(|it| it.1.starts_with("()"))
    }
}

/// A struct, an enum or a type alias.
#[derive(Clone, Copy)]
pub(crate) struct TypeDefinition<'a> {
    pub(crate) item: &'a Item,
    pub(crate) file: usize,
    pub(crate) scope: ScopeId,
}

impl<'a> Index<'a> {
    /// What a macro can see: one function, the items inside it, and the imports around it.
    pub(crate) fn of_node(
        node: &'a Node,
        block: &'a Block,
        around: &'a [Item],
        manifest: &'a Manifest,
    ) -> Self {
        let mut index = Self::new(manifest, false);
        let mut collector = Collector {
            index: &mut index,
            file: 0,
            scope: ROOT,
            is_test: false,
        };
        around.iter().for_each(|item| collector.visit_item(item));
        collector.function(&[], &node.function.sig, block, None);
        index.functions[0].node = Some(Box::new(node.clone()));
        index.link();
        index
    }

    /// No function is a node yet, since only the whole index can tell which attributes are ours.
    #[cfg(feature = "whole-crate")]
    pub(crate) fn of_crate(krate: crate::Crate<'a>) -> Self {
        let mut index = Self::new(krate.manifest, true);
        index.own_files = krate.files.len();
        let libraries = krate
            .libraries
            .iter()
            .map(|&(name, files)| (index.names.library(name), files));
        let crates: Vec<_> = [(ROOT, krate.files)].into_iter().chain(libraries).collect();
        let files = crates
            .into_iter()
            .flat_map(|(root, files)| files.iter().map(move |it| (root, it)));
        for (file, (root, source)) in files.enumerate() {
            let scope = source.module.iter().fold(root, |parent, name| {
                index.names.module(parent, name.clone())
            });
            let is_test = source.module.iter().any(|name| name == "tests");
            Collector {
                index: &mut index,
                file,
                scope,
                is_test,
            }
            .visit_file(&source.syntax);
        }
        index.link();
        index
    }

    fn new(manifest: &'a Manifest, is_whole_crate: bool) -> Self {
        let mut names = Names::new();
        for dependency in &manifest.dependencies {
            names.rename_crate(dependency.name.clone(), dependency.package.clone());
        }
        Self {
            manifest,
            is_whole_crate,
            own_files: 1,
            names,
            functions: Vec::new(),
            types: HashMap::new(),
            mentions: HashMap::new(),
            has_our_clients: false,
            globals: HashMap::new(),
            impls: Vec::new(),
            constants: HashMap::new(),
            function_paths: HashMap::new(),
            interned: RefCell::default(),
        }
    }

    /// A method's path starts with that of its type, which is known only once all imports are.
    fn link(&mut self) {
        self.names.open_globs();
        for id in 0..self.functions.len() {
            let function = &self.functions[id];
            if let Some(owner) = self.self_type(function) {
                self.functions[id].path = format!("{owner}::{}", function.sig.ident.unraw());
            }
            let function = &self.functions[id];
            for path in [Some(function.path.clone()), self.path_in_trait(function)]
                .into_iter()
                .flatten()
            {
                self.function_paths
                    .entry(path)
                    .and_modify(|found| *found = None)
                    .or_insert(Some(id));
            }
        }
    }

    /// A trait's method leads to its implementation, if there is only one. A test's stand-in does
    /// not count, nor does one that forwards, as for `Arc<T>`.
    fn path_in_trait(&self, function: &Definition<'_>) -> Option<String> {
        let (name, _) = function.owner?.trait_.as_ref()?;
        let name = self.resolve(function.scope, name);
        let counts = name.starts_with("crate::") && !function.is_test;
        let forwards = function
            .owner?
            .generics
            .type_params()
            .any(|it| function.path.starts_with(&format!("{}::", it.ident)));
        (counts && !forwards).then(|| format!("{name}::{}", function.sig.ident.unraw()))
    }

    /// What has the methods of `ty`, which may be a type parameter of `caller` or of its `impl`.
    pub(crate) fn method_owner(&self, caller: &Definition<'_>, ty: &str) -> String {
        if ty.contains(':') {
            return ty.to_owned();
        }
        let generics = || {
            caller
                .owner
                .iter()
                .map(|it| &it.generics)
                .chain([&caller.sig.generics])
        };
        let declared = generics()
            .flat_map(|it| it.type_params())
            .filter(|it| it.ident == ty);
        let clauses = generics()
            .flat_map(|it| &it.where_clause)
            .flat_map(|it| &it.predicates);
        let required = clauses.filter_map(|clause| match clause {
            WherePredicate::Type(it) if show(&it.bounded_ty) == ty => Some(&it.bounds),
            _ => None,
        });
        let bounds = declared.map(|it| &it.bounds).chain(required).flatten();
        let owner = self.known_trait(caller.scope, bounds);
        owner.unwrap_or_else(|| ty.to_owned())
    }

    /// The first bound that is a trait of the crate's own, or of a driver.
    fn known_trait<'b>(
        &self,
        scope: ScopeId,
        bounds: impl IntoIterator<Item = &'b TypeParamBound>,
    ) -> Option<String> {
        let mut traits = bounds.into_iter().filter_map(|bound| match bound {
            TypeParamBound::Trait(bound) => Some(self.resolve(scope, &bound.path)),
            _ => None,
        });
        traits.find(|path| {
            path.starts_with("crate::") || Library::of(path).is_some_and(Library::is_driver)
        })
    }

    /// The functions of the crate itself, and not of the libraries that it calls.
    pub(crate) fn own(&self) -> impl Iterator<Item = FunctionId> {
        (0..self.functions.len()).take_while(|&id| self.functions[id].file < self.own_files)
    }

    pub(crate) fn intern(&self, name: &str) -> Rc<str> {
        let mut interned = self.interned.borrow_mut();
        interned.get(name).cloned().unwrap_or_else(|| {
            let name = Rc::<str>::from(name);
            interned.insert(name.clone());
            name
        })
    }

    pub(crate) fn resolve(&self, scope: ScopeId, path: &Path) -> String {
        self.names.resolve(scope, &segments(path), Namespace::Items)
    }

    pub(crate) fn resolve_macro(&self, scope: ScopeId, path: &Path) -> String {
        self.names
            .resolve(scope, &segments(path), Namespace::Macros)
    }

    /// A name that resolves to nothing came in through a glob import or a prelude.
    pub(crate) fn may_be_ours(path: &str) -> bool {
        path.starts_with("steadline::") || !path.contains("::")
    }

    pub(crate) fn function(&self, path: &str) -> Option<FunctionId> {
        *self.function_paths.get(path)?
    }

    /// The value of a literal, or of a constant that is one.
    pub(crate) fn evaluate(&self, scope: ScopeId, expr: &Expr) -> Option<Value> {
        let expr = match bare_expr(expr) {
            Expr::Path(name) => {
                bare_expr((*self.constants.get(&self.resolve(scope, &name.path))?)?)
            }
            expr => expr,
        };
        let count = |expr| match literal(expr)? {
            Lit::Int(count) => count.base10_parse::<u32>().ok(),
            _ => None,
        };
        match (expr, literal(expr)) {
            (_, Some(Lit::Str(text))) => Some(Value::Text(text.value())),
            (Expr::Macro(call), _) if call.mac.path.is_ident("concat") => {
                let parts = call
                    .mac
                    .parse_body_with(Punctuated::<Lit, Token![,]>::parse_terminated);
                let texts = parts.ok()?.into_iter().filter_map(|part| match part {
                    Lit::Str(text) => Some(text.value()),
                    _ => None,
                });
                Some(Value::Text(texts.collect()))
            }
            (Expr::Call(call), _) => {
                let Expr::Path(callee) = &*call.func else {
                    return None;
                };
                let unit = match segments(&callee.path).as_slice() {
                    [.., ty, name] if ty == "Duration" && name == "from_secs" => {
                        Duration::from_secs(1)
                    }
                    [.., ty, name] if ty == "Duration" && name == "from_millis" => {
                        Duration::from_millis(1)
                    }
                    _ => return None,
                };
                Some(Value::Duration(unit * count(call.args.first()?)?))
            }
            _ => count(expr).map(Value::Count),
        }
    }

    pub(crate) fn self_type(&self, function: &Definition<'_>) -> Option<String> {
        self.type_path(function.scope, &function.owner?.self_ty)
    }

    /// The type whose methods a value of type `ty` offers, behind references, wrappers and aliases.
    pub(crate) fn type_path(&self, scope: ScopeId, ty: &Type) -> Option<String> {
        let path = self.written_type_path(scope, ty)?;
        match self.types.get(&path) {
            Some(&TypeDefinition {
                item: Item::Type(alias),
                scope,
                ..
            }) => self.written_type_path(scope, &alias.ty),
            _ => Some(path),
        }
    }

    fn written_type_path(&self, scope: ScopeId, ty: &Type) -> Option<String> {
        const WRAPPERS: &[&str] = &[
            "Arc", "Rc", "Box", "Mutex", "RwLock", "Option", "Result", "State", "LazyLock", "Lazy",
        ];
        match bare_type(ty) {
            Type::Reference(reference) => self.written_type_path(scope, &reference.elem),
            Type::Path(path) => {
                let last = path.path.segments.last()?;
                if last.arguments.is_none() {
                    return Some(self.resolve(scope, &path.path));
                }
                let name = last.ident.to_string();
                let inner = || self.written_type_path(scope, arguments_of(ty, &name)?.first()?);
                if WRAPPERS.contains(&name.as_str()) {
                    return inner();
                }
                // A generated client, such as tonic's, is known by the transport that it wraps.
                let transport = name.ends_with("Client").then(inner).flatten();
                let transport =
                    transport.filter(|it| Library::of(it).is_some_and(Library::is_driver));
                Some(transport.unwrap_or_else(|| self.resolve(scope, &path.path)))
            }
            Type::TraitObject(ty) => self.known_trait(scope, &ty.bounds),
            Type::ImplTrait(ty) => self.known_trait(scope, &ty.bounds),
            _ => None,
        }
    }

    pub(crate) fn global_type(&self, scope: ScopeId, name: &Path) -> Option<String> {
        let &(scope, ty) = self.globals.get(&self.resolve(scope, name))?;
        self.type_path(scope, ty)
    }

    pub(crate) fn field_type(&self, owner: &str, member: &Member) -> Option<String> {
        let &TypeDefinition {
            item: Item::Struct(owner),
            scope,
            ..
        } = self.types.get(owner)?
        else {
            return None;
        };
        let (field, _) = owner
            .fields
            .iter()
            .zip(owner.fields.members())
            .find(|(_, name)| name == member)?;
        self.type_path(scope, &field.ty)
    }

    pub(crate) fn return_type(&self, id: FunctionId) -> Option<String> {
        let function = &self.functions[id];
        let syn::ReturnType::Type(_, ty) = &function.sig.output else {
            return None;
        };
        let path = self.type_path(function.scope, ty)?;
        if path == "Self" {
            self.self_type(function)
        } else {
            Some(path)
        }
    }

    /// Whether `block` implements the trait of Steadline that has this name.
    pub(crate) fn implements(&self, scope: ScopeId, block: &ItemImpl, name: &str) -> bool {
        block.trait_.as_ref().is_some_and(|(path, _)| {
            let path = self.resolve(scope, path);
            last_name(&path) == name && Self::may_be_ours(&path)
        })
    }

    /// Whether `ty` has an `impl Error` with no `source`, so that its chain of causes ends there.
    pub(crate) fn hides_causes(&self, ty: &str) -> bool {
        self.impls.iter().any(|&(scope, block)| {
            let is_error = |(path, _): &(Path, _)| last_name(&self.resolve(scope, path)) == "Error";
            block.items.is_empty()
                && block.trait_.as_ref().is_some_and(is_error)
                && self
                    .type_path(scope, &block.self_ty)
                    .is_some_and(|it| it == ty)
        })
    }

    /// The crate's own types that derive or implement `Classify`.
    pub(super) fn classified_types(&self) -> HashSet<String> {
        let derived = self
            .types
            .iter()
            .filter(|(_, ty)| ty.mentions_in_attribute("Classify"));
        let by_hand = self
            .impls
            .iter()
            .filter(|(scope, block)| self.implements(*scope, block, "Classify"));
        let by_hand = by_hand.filter_map(|(scope, block)| self.type_path(*scope, &block.self_ty));
        derived
            .map(|(path, _)| path.clone())
            .chain(by_hand)
            .collect()
    }
}

impl<'a> TypeDefinition<'a> {
    pub(crate) fn attrs(self) -> &'a [Attribute] {
        match self.item {
            Item::Struct(item) => &item.attrs,
            Item::Enum(item) => &item.attrs,
            _ => &[],
        }
    }

    fn mentions_in_attribute(self, name: &str) -> bool {
        self.attrs()
            .iter()
            .any(|attr| arguments(&attr.meta).to_string().contains(name))
    }
}
