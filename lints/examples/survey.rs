//! Looks for false alarms, by running the rules over code that was never meant for them.
//!
//! `cargo run --release -p steadline-lints --example survey -- DIRECTORY...`
//!
//! Every async function under the directories is checked three times: as a transform, as a sink and
//! as an edge. Each finding is printed, to be read, and then the count for each rule.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use steadline_lints::{Crate, Features, Manifest, SourceFile};
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Signature, parse_quote};

/// Says only that a function which is not a sink does not use its first parameter.
const MEANINGLESS_HERE: &str = "input_ignored";

struct Annotator {
    attribute: Attribute,
    functions: usize,
}

impl Annotator {
    fn annotate(&mut self, attrs: &mut Vec<Attribute>, sig: &Signature) {
        if sig.asyncness.is_some() {
            attrs.push(self.attribute.clone());
            self.functions += 1;
        }
    }
}

impl VisitMut for Annotator {
    fn visit_item_fn_mut(&mut self, function: &mut syn::ItemFn) {
        self.annotate(&mut function.attrs, &function.sig);
        visit_mut::visit_item_fn_mut(self, function);
    }

    fn visit_impl_item_fn_mut(&mut self, method: &mut syn::ImplItemFn) {
        self.annotate(&mut method.attrs, &method.sig);
        visit_mut::visit_impl_item_fn_mut(self, method);
    }
}

fn main() -> io::Result<()> {
    let mut paths = Vec::new();
    for directory in env::args_os().skip(1) {
        rust_files(Path::new(&directory), &mut paths)?;
    }
    let manifest = Manifest {
        features: Features::from_fn(|_| true),
        dependencies: Vec::new(),
    };
    let (mut functions, mut findings) = (0, BTreeSet::new());
    for path in &paths {
        let Ok(original) = syn::parse_file(&fs::read_to_string(path)?) else {
            continue;
        };
        let attributes: [Attribute; 3] = [
            parse_quote!(#[::steadline::transform]),
            parse_quote!(#[::steadline::sink]),
            parse_quote!(#[::steadline::edge(idempotent = true)]),
        ];
        let mut annotated = 0;
        for attribute in attributes {
            let (mut syntax, mut annotator) = (
                original.clone(),
                Annotator {
                    attribute,
                    functions: 0,
                },
            );
            annotator.visit_file_mut(&mut syntax);
            annotated = annotator.functions;
            let files = [SourceFile {
                module: Vec::new(),
                syntax,
            }];
            for found in (Crate {
                files: &files,
                manifest: &manifest,
            })
            .check()
            {
                let rule = found.rule.filter(|rule| *rule != MEANINGLESS_HERE);
                findings.extend(rule.map(|rule| (rule, path, found.region.start.start().line)));
            }
        }
        functions += annotated;
    }

    let mut counts = BTreeMap::new();
    for (rule, path, line) in findings {
        println!("{rule} {}:{line}", path.display());
        *counts.entry(rule).or_insert(0) += 1;
    }
    println!(
        "{functions} async functions in {} files: {counts:#?}",
        paths.len()
    );
    Ok(())
}

fn rust_files(directory: &Path, found: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        if path.is_dir() {
            rust_files(&path, found)?;
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            found.push(path);
        }
    }
    Ok(())
}
