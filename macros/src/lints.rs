//! Runs the lint rules on a function, with what can be learnt of the package around it.

use std::path::{Path, PathBuf};
use std::{env, fs};

use proc_macro2::TokenStream;
use quote::quote;
use steadline_lints::{Features, Levels};
use steadline_syntax::{Diagnostic, Node};
use toml::de::{DeTable, DeValue};

use crate::diagnostics::raise;
use crate::surroundings::Surroundings;

const FEATURES: Features = Features {
    reqwest: cfg!(feature = "reqwest"),
    sqlx: cfg!(feature = "sqlx"),
    tokio_postgres: cfg!(feature = "tokio-postgres"),
};

/// Statements that raise each finding, at the level that `Cargo.toml` gives its rule.
pub(crate) fn check(node: &Node, surroundings: &Surroundings) -> TokenStream {
    let found = steadline_lints::check(node, FEATURES, &surroundings.items);
    if found.is_empty() {
        return TokenStream::new();
    }

    let (tables, mut levels, mut mistakes) = (tables(), Levels::default(), Vec::new());
    for Table {
        section, entries, ..
    } in &tables
    {
        for error in entries
            .iter()
            .filter_map(|(name, level)| levels.set(name, level).err())
        {
            let message = format!("in `[{section}.metadata.steadline]`: {error}");
            mistakes.push(Diagnostic::new(proc_macro2::Span::call_site(), message));
        }
    }
    mistakes.extend(
        found
            .into_iter()
            .filter_map(|finding| levels.apply(finding)),
    );
    let raised = raise(&mistakes);
    // Cargo builds a crate again after a change to its metadata only if the crate reads the file.
    let manifests = tables.iter().filter_map(|table| table.manifest.to_str());
    quote! {
        #(const _: &[::core::primitive::u8] = ::core::include_bytes!(#manifests);)*
        #raised
    }
}

/// What a manifest has under `[SECTION.metadata.steadline]`.
struct Table {
    manifest: PathBuf,
    section: &'static str,
    entries: Vec<(String, String)>,
}

/// That of the workspace, and then that of the package.
fn tables() -> Vec<Table> {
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

/// `None` if the folder has no manifest with this section.
fn table(folder: &Path, section: &'static str) -> Option<Table> {
    let manifest = folder.join("Cargo.toml");
    let text = fs::read_to_string(&manifest).ok()?;
    let root = DeValue::Table(DeTable::parse(&text).ok()?.into_inner());
    let metadata = root.get(section)?.get_ref().get("metadata");
    let ours = metadata.and_then(|it| it.get_ref().get("steadline")?.get_ref().as_table());
    let entries = ours.into_iter().flatten().map(|(name, level)| {
        let level = level.get_ref().as_str().unwrap_or_default();
        (name.get_ref().to_string(), level.to_owned())
    });
    Some(Table {
        entries: entries.collect(),
        manifest,
        section,
    })
}
