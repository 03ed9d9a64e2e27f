//! A crate together with the libraries of the workspace that it calls.

use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use steadline_lints::{Crate, Manifest};

use super::{Loaded, read_crate};
use crate::finding::Finding;
use crate::source::Source;
use crate::workspace::{Target, Workspace};

pub(crate) struct Loader<'a> {
    workspace: &'a Workspace,
    /// Each library is parsed once, however many crates call it.
    libraries: HashMap<&'a Path, Rc<Loaded>>,
}

pub(crate) struct Program<'a> {
    own: Rc<Loaded>,
    libraries: Vec<(&'a str, Rc<Loaded>)>,
    /// The text of the crate's own files, and then of each library's.
    pub(crate) sources: Vec<Rc<Source>>,
    /// One for each of its own files that could not be read.
    pub(crate) errors: Vec<Finding>,
}

impl<'a> Loader<'a> {
    /// Every span that an earlier loader gave becomes invalid.
    pub(crate) fn new(workspace: &'a Workspace) -> Self {
        // proc-macro2 keeps the text of all that it has parsed, and can address only 4 GiB of it.
        proc_macro2::extra::invalidate_current_thread_spans();
        Self {
            workspace,
            libraries: HashMap::new(),
        }
    }

    pub(crate) fn read(&mut self, target: &'a Target) -> Result<Program<'a>> {
        let own = self.load(&target.root_file)?;
        let (mut sources, mut libraries) = (own.sources.clone(), Vec::new());
        for (name, root_file) in &target.libraries {
            if sources.iter().any(|source| source.text.contains(name)) {
                let library = self.load(root_file)?;
                sources.extend(library.sources.iter().cloned());
                libraries.push((name.as_str(), library));
            }
        }
        Ok(Program {
            errors: own.errors.clone(),
            own,
            libraries,
            sources,
        })
    }

    fn load(&mut self, root_file: &'a Path) -> Result<Rc<Loaded>> {
        if let Some(loaded) = self.libraries.get(root_file) {
            return Ok(Rc::clone(loaded));
        }
        let loaded = Rc::new(read_crate(root_file, &self.workspace.root)?);
        let mut called = self.workspace.targets.iter().flat_map(|it| &it.libraries);
        if called.any(|(_, library)| library == root_file) {
            self.libraries.insert(root_file, Rc::clone(&loaded));
        }
        Ok(loaded)
    }
}

impl Program<'_> {
    pub(crate) fn with_crate<T>(
        &self,
        manifest: &Manifest,
        work: impl FnOnce(Crate<'_>) -> T,
    ) -> T {
        let libraries = self
            .libraries
            .iter()
            .map(|(name, it)| (*name, it.files.as_slice()));
        work(Crate {
            files: &self.own.files,
            libraries: &libraries.collect::<Vec<_>>(),
            manifest,
        })
    }
}
