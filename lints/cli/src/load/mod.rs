//! Reads a crate's files by following its `mod` declarations, as rustc does.

mod file;
mod nesting;
mod program;

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};
use steadline_lints::{SourceFile, alternatives};
use steadline_syntax::Region;
use syn::ext::IdentExt;
use syn::{Attribute, Expr, ExprLit, Item, ItemMod, Lit, Meta};

pub(crate) use self::program::Loader;
use crate::finding::Finding;
use crate::source::{Location, Source, relative};

#[derive(Default)]
struct Loaded {
    /// The text of each of `files`.
    sources: Vec<Rc<Source>>,
    files: Vec<SourceFile>,
    /// One for each file that could not be read. The others are checked without it.
    errors: Vec<Finding>,
}

/// A module whose file is still to be read.
struct Module {
    path: Vec<String>,
    file: PathBuf,
    /// Where the files of its own modules are.
    directory: PathBuf,
    declaration: Option<Location>,
}

fn read_crate(root_file: &Path, workspace_root: &Path) -> Result<Loaded> {
    let (mut loaded, mut seen) = (Loaded::default(), HashSet::new());
    let root = Module {
        path: Vec::new(),
        file: root_file.into(),
        directory: parent(root_file),
        declaration: None,
    };
    let mut unread = VecDeque::from([root]);
    while let Some(module) = unread.pop_front() {
        let read = module.file.canonicalize().and_then(|path| {
            seen.insert(path.clone())
                .then(|| file::read(path, workspace_root))
                .transpose()
        });
        let name = relative(&module.file, workspace_root);
        match (read, module.declaration.clone()) {
            (Ok(None), _) => {}
            (Ok(Some(Ok((source, syntax)))), _) => {
                module.declared(&source, &syntax.items, &parent(&module.file), &mut unread);
                loaded.sources.push(source);
                loaded.files.push(SourceFile {
                    module: module.path,
                    syntax,
                });
            }
            (Ok(Some(Err(refusal))), _) => loaded.errors.push(*refusal),
            (Err(error), Some(at)) => loaded.errors.push(Finding::unreadable(
                at,
                format!("cannot read {name}: {error}"),
            )),
            (Err(error), None) => return Err(error).with_context(|| format!("cannot read {name}")),
        }
    }
    Ok(loaded)
}

impl Module {
    /// Queues the modules among `items`. A `#[path]` there starts from `base`.
    fn declared(
        &self,
        source: &Rc<Source>,
        items: &[Item],
        base: &Path,
        unread: &mut VecDeque<Self>,
    ) {
        for item in items {
            let Item::Mod(item) = item else { continue };
            let is_conditional =
                |attr: &Attribute| attr.path().is_ident("cfg") || attr.path().is_ident("cfg_attr");
            let may_be_absent = item.attrs.iter().any(is_conditional);
            for path in paths(item) {
                let module = self.child(source, item, path.map(|path| base.join(path)));
                match &item.content {
                    Some((_, items)) => module.declared(source, items, &module.directory, unread),
                    None if may_be_absent && !module.file.exists() => {}
                    None => unread.push_back(module),
                }
            }
        }
    }

    fn child(&self, source: &Rc<Source>, item: &ItemMod, explicit: Option<PathBuf>) -> Self {
        let name = item.ident.unraw().to_string();
        let own_directory = self.directory.join(&name);
        let (file, directory) = match (explicit, &item.content) {
            (explicit, Some(_)) => (self.file.clone(), explicit.unwrap_or(own_directory)),
            (Some(file), None) => (file.clone(), parent(&file)),
            (None, None) => {
                let nested = Some(own_directory.join("mod.rs")).filter(|file| file.is_file());
                let file = nested.unwrap_or_else(|| own_directory.with_extension("rs"));
                (file, own_directory)
            }
        };
        let (start, end) = (item.mod_token.span, item.ident.span());
        Self {
            path: [self.path.clone(), vec![name]].concat(),
            file,
            directory,
            declaration: Some(Location::of(source, Region { start, end })),
        }
    }
}

/// Each `#[path]` that the module may have; `None` stands for having none.
fn paths(item: &ItemMod) -> Vec<Option<String>> {
    let attributes = item.attrs.iter().flat_map(|attr| alternatives(&attr.meta));
    let paths = attributes.filter_map(|attribute| match attribute {
        Meta::NameValue(pair) if pair.path.is_ident("path") => match pair.value {
            Expr::Lit(ExprLit {
                lit: Lit::Str(path),
                ..
            }) => Some(Some(path.value())),
            _ => None,
        },
        _ => None,
    });
    let always_has_one = item.attrs.iter().any(|attr| attr.path().is_ident("path"));
    paths.chain((!always_has_one).then_some(None)).collect()
}

fn parent(file: &Path) -> PathBuf {
    file.parent().unwrap_or(file).to_owned()
}
