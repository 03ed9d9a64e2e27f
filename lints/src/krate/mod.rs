//! A whole crate, as the command hands it to the rules.

mod attributes;
mod outline;

pub use self::attributes::alternatives;
pub use self::outline::Outline;
use crate::analysis::{Analysis, Index};
use crate::{Manifest, rules};
use steadline_syntax::Diagnostic;

/// The parsed files of one crate. A [`Diagnostic::file`] is a position in `files`, followed by
/// those of each library.
#[derive(Clone, Copy)]
pub struct Crate<'a> {
    /// Its root file and the files of its modules.
    pub files: &'a [SourceFile],
    /// The libraries of the workspace that it may call, each by the name that it uses for it.
    pub libraries: &'a [(&'a str, &'a [SourceFile])],
    /// What its `Cargo.toml` says.
    pub manifest: &'a Manifest,
}

/// One parsed file.
pub struct SourceFile {
    /// The path of its module. Empty for the crate's root.
    pub module: Vec<String>,
    /// Its items.
    pub syntax: syn::File,
}

/// The result of a check or an audit.
pub struct Checked {
    /// How many functions it started from.
    pub functions: usize,
    /// What it found.
    pub found: Vec<Diagnostic>,
}

impl<'a> Crate<'a> {
    /// Every mistake in the crate's annotated functions, and everything that the rules find.
    pub fn check(self) -> Checked {
        let (index, mut found) = self.index();
        let analysis = Analysis::new(&index);
        found.extend(rules::check_nodes(&analysis));
        Checked {
            functions: analysis.nodes().count(),
            found,
        }
    }

    /// What the rules that need no node find in the crate's async functions.
    pub fn audit(self) -> Checked {
        let (index, _) = self.index();
        let analysis = Analysis::audit(&index);
        let found = rules::run(&analysis, |rule| rule.audits);
        Checked {
            functions: analysis.audited().count(),
            found,
        }
    }

    /// Each annotated function, with what else in the crate bears on its behaviour, and the
    /// mistakes in their options and signatures.
    pub fn outline(self) -> (Vec<Outline>, Vec<Diagnostic>) {
        let (index, mistakes) = self.index();
        (outline::of(&Analysis::new(&index)), mistakes)
    }

    fn index(self) -> (Index<'a>, Vec<Diagnostic>) {
        let (mut index, mut mistakes) = (Index::of_crate(self), Vec::new());
        for id in 0..index.functions.len() {
            let node = attributes::read_node(&index, &index.functions[id], &mut mistakes);
            // As with a file, a clone leaves no room to spare in its lists.
            index.functions[id].node = node.as_ref().map(|it| Box::new(it.clone()));
        }
        mistakes.retain(|mistake| mistake.file < self.files.len());
        (index, mistakes)
    }
}
