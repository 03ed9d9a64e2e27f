//! Reads a crate's files by following its `mod` declarations, as rustc does.

mod file;
mod nesting;

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};
use steadline_lints::{Crate, Manifest, Region, SourceFile};
use syn::ext::IdentExt;
use syn::{Expr, ExprLit, Item, ItemMod, Lit};

use crate::finding::Finding;
use crate::source::{Location, Source, relative};

#[derive(Default)]
pub(crate) struct Loaded {
    /// The text of each of `files`.
    pub(crate) sources: Vec<Rc<Source>>,
    files: Vec<SourceFile>,
    /// One for each file that could not be read. The others are checked without it.
    pub(crate) errors: Vec<Finding>,
}

/// A module whose file is still to be read.
struct Module {
    path: Vec<String>,
    file: PathBuf,
    /// Where the files of its own modules are.
    directory: PathBuf,
    declaration: Option<Location>,
}

impl Loaded {
    pub(crate) fn as_crate<'a>(&'a self, manifest: &'a Manifest) -> Crate<'a> {
        Crate {
            files: &self.files,
            manifest,
        }
    }
}

/// Every span of the crate read before this one becomes invalid.
pub(crate) fn read_crate(root_file: &Path, workspace_root: &Path) -> Result<Loaded> {
    // proc-macro2 keeps the text of all that it has parsed, and can address only 4 GiB of it.
    proc_macro2::extra::invalidate_current_thread_spans();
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
            let name = item.ident.unraw().to_string();
            let own_directory = self.directory.join(&name);
            let (file, directory) = match (
                path_attribute(item).map(|path| base.join(path)),
                &item.content,
            ) {
                (explicit, Some(_)) => (self.file.clone(), explicit.unwrap_or(own_directory)),
                (Some(file), None) => (file.clone(), parent(&file)),
                (None, None) => {
                    let nested = Some(own_directory.join("mod.rs")).filter(|file| file.is_file());
                    (
                        nested.unwrap_or_else(|| own_directory.with_extension("rs")),
                        own_directory,
                    )
                }
            };
            let declaration = Some(Location::of(
                source,
                Region {
                    start: item.mod_token.span,
                    end: item.ident.span(),
                },
            ));
            let module = Self {
                path: [self.path.clone(), vec![name]].concat(),
                file,
                directory,
                declaration,
            };
            let is_conditional = item
                .attrs
                .iter()
                .any(|attr| attr.path().is_ident("cfg") || attr.path().is_ident("cfg_attr"));
            match &item.content {
                Some((_, items)) => module.declared(source, items, &module.directory, unread),
                None if is_conditional && !module.file.exists() => {}
                None => unread.push_back(module),
            }
        }
    }
}

fn path_attribute(item: &ItemMod) -> Option<String> {
    let attr = item
        .attrs
        .iter()
        .find(|attr| attr.path().is_ident("path"))?;
    match &attr.meta.require_name_value().ok()?.value {
        Expr::Lit(ExprLit {
            lit: Lit::Str(path),
            ..
        }) => Some(path.value()),
        _ => None,
    }
}

fn parent(file: &Path) -> PathBuf {
    file.parent().unwrap_or(file).to_owned()
}
