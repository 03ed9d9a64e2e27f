//! A diagnostic with its spans turned into places in files, ready to print.

use std::rc::Rc;

use steadline_syntax::{Diagnostic, Level};

use crate::fix::Patch;
use crate::source::{Location, Source};

#[derive(Clone)]
pub(crate) struct Finding {
    pub(crate) level: Level,
    pub(crate) rule: Option<&'static str>,
    pub(crate) location: Location,
    pub(crate) message: String,
    pub(crate) notes: Vec<String>,
    pub(crate) helps: Vec<String>,
    pub(crate) related: Vec<(Location, String)>,
    pub(crate) fix: Vec<Patch>,
}

impl Finding {
    pub(crate) fn new(diagnostic: Diagnostic, sources: &[Rc<Source>]) -> Self {
        let source = &sources[diagnostic.file];
        let fix: Option<_> = diagnostic
            .fix
            .iter()
            .map(|edit| Patch::new(source, edit))
            .collect();
        let related = diagnostic.related.into_iter();
        Self {
            level: diagnostic.level,
            rule: diagnostic.rule,
            location: Location::of(source, diagnostic.region),
            message: diagnostic.message,
            notes: diagnostic.notes,
            helps: diagnostic
                .help
                .into_iter()
                .chain(diagnostic.allow)
                .collect(),
            related: related
                .map(|place| {
                    (
                        Location::of(&sources[place.file], place.region),
                        place.label,
                    )
                })
                .collect(),
            fix: fix.unwrap_or_default(),
        }
    }

    /// A file that could not be checked.
    pub(crate) fn unreadable(location: Location, message: String) -> Self {
        Self {
            level: Level::Error,
            rule: None,
            location,
            message,
            notes: Vec::new(),
            helps: Vec::new(),
            related: Vec::new(),
            fix: Vec::new(),
        }
    }

    /// Orders findings, and is equal for the same one found through two crates that share a file.
    pub(crate) fn key(&self) -> impl Ord {
        (
            &self.location.source.name,
            self.location.range.start,
            &self.message,
        )
    }

    /// Each note and help, with the word that introduces it.
    pub(crate) fn footers(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let notes = self.notes.iter().map(|note| ("note", note.as_str()));
        notes.chain(self.helps.iter().map(|help| ("help", help.as_str())))
    }

    /// The message and its footers, for a format that has room for only one string.
    pub(crate) fn full_text(&self) -> String {
        let footers = self
            .footers()
            .map(|(kind, text)| format!("\n{kind}: {text}"));
        [self.message.clone()].into_iter().chain(footers).collect()
    }
}
