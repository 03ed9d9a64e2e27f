//! The levels that a package's `Cargo.toml`, and its workspace's, give to the lint rules.
//!
//! Every user builds this crate, so it has only TOML's parser, and not the three crates that make a
//! document of its events. Cargo has already checked the file.

use std::path::{Path, PathBuf};
use std::{env, fs};

use toml_parser::Source;
use toml_parser::parser::{Event, EventKind, parse_document};

/// What a manifest has under `[SECTION.metadata.steadline]`.
pub(crate) struct Table {
    pub(crate) manifest: PathBuf,
    pub(crate) section: &'static str,
    pub(crate) entries: Vec<(String, String)>,
}

/// The workspace's table, and then the package's.
pub(crate) fn tables() -> Vec<Table> {
    let Some(package) = env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from) else {
        return Vec::new();
    };
    let workspace = package
        .ancestors()
        .find_map(|folder| table(folder, "workspace"));
    workspace
        .into_iter()
        .chain(table(&package, "package"))
        .collect()
}

fn table(folder: &Path, section: &'static str) -> Option<Table> {
    let manifest = folder.join("Cargo.toml");
    Some(Table {
        entries: entries(&fs::read_to_string(&manifest).ok()?, section)?,
        manifest,
        section,
    })
}

/// `None` if the manifest has no such section.
fn entries(text: &str, section: &str) -> Option<Vec<(String, String)>> {
    let source = Source::new(text);
    let mut events = Vec::<Event>::new();
    parse_document(&source.lex().into_vec(), &mut events, &mut ());

    // The keys that lead to the current value, and how many of them each open table or array has.
    let (mut keys, mut open) = (Vec::<String>::new(), Vec::new());
    let (mut entries, mut has_section) = (Vec::new(), false);
    for event in events {
        let (raw, mut text) = (source.get(event)?, String::new());
        match event.kind() {
            EventKind::StdTableOpen | EventKind::ArrayTableOpen => keys.clear(),
            EventKind::StdTableClose | EventKind::ArrayTableClose => open = vec![keys.len()],
            EventKind::InlineTableOpen | EventKind::ArrayOpen => open.push(keys.len()),
            EventKind::SimpleKey => {
                raw.decode_key(&mut text, &mut ());
                has_section |= keys.is_empty() && text == section;
                keys.push(text);
            }
            EventKind::Scalar => {
                _ = raw.decode_scalar(&mut text, &mut ());
                if let [table @ .., name] = keys.as_slice()
                    && table == [section, "metadata", "steadline"]
                {
                    entries.push((name.clone(), text));
                }
                keys.truncate(open.last().copied().unwrap_or(0));
            }
            EventKind::InlineTableClose | EventKind::ArrayClose => {
                open.pop();
                keys.truncate(open.last().copied().unwrap_or(0));
            }
            _ => {}
        }
    }
    has_section.then_some(entries)
}

#[cfg(test)]
mod tests {
    use super::entries;

    #[test]
    fn a_level_is_found_however_its_table_is_written() {
        for text in [
            "[package.metadata.steadline]\nfresh_key = \"deny\" # why\n[features]\na = \"b\"",
            "[package]\nkeywords = [\"a\", [\"b\"]]\nmetadata.steadline.fresh_key = 'deny'",
            "[[bin]]\nname = \"a\"\n[package.metadata]\nx = { y = 1 }\nsteadline = { \"fresh_key\" = \"deny\" }",
            "package = { name = \"a\", metadata = { steadline.fresh_key = \"deny\" } }",
        ] {
            let level = ("fresh_key".to_owned(), "deny".to_owned());
            assert_eq!(entries(text, "package"), Some(vec![level]), "{text}");
        }
    }

    #[test]
    fn a_section_is_told_from_a_key_or_a_text_that_looks_like_it() {
        let member = "[package]\nedition.workspace = true\ndescription = '''\n[workspace]\n'''";
        assert_eq!(entries(member, "workspace"), None);
        assert_eq!(entries("[workspace]", "workspace"), Some(Vec::new()));
    }
}
