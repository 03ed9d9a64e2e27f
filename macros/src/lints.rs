//! Runs the lint rules on a function, with what can be learnt of the package around it.

use proc_macro2::TokenStream;
use quote::quote;
use steadline_lints::{Features, Levels};
use steadline_syntax::{Diagnostic, Node};

use crate::diagnostics::raise;
use crate::manifest::{Table, tables};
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
