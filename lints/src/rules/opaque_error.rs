use std::collections::HashSet;

use syn::{Attribute, Fields, Item, Type};

use super::{Findings, Reach, Rule, in_command};
use crate::analysis::{Analysis, Index, Subject, TypeDefinition};
use steadline_syntax::function::Returns;
use steadline_syntax::tree::{arguments_of, bare_type, last_name};
use steadline_syntax::{Diagnostic, Edit, Level, Region, Related};

pub(super) const RULE: Rule = Rule {
    name: "opaque_error",
    level: Level::Warning,
    reach: Reach::Crate,
    summary: "A node's error type that hides an I/O, HTTP or database error behind \
              `#[error(transparent)]`.",
    explanation: "\
A transparent variant forwards `source()` to the error inside it, and so leaves that error itself
out of the chain of causes. Steadline never sees the timeout or the dropped connection, and calls
the failure `Permanent`.

`#[derive(Classify)]` hands each variant to the error that it wraps.",
    bad: r#"#[derive(Debug, thiserror::Error)]
enum LoadError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

#[transform]
async fn load(path: &Path) -> Result<String, LoadError> {
    Ok(tokio::fs::read_to_string(path).await?)
}"#,
    good: r#"#[derive(steadline::Classify, Debug, thiserror::Error)]
enum LoadError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

#[transform]
async fn load(path: &Path) -> Result<String, LoadError> {
    Ok(tokio::fs::read_to_string(path).await?)
}"#,
    fix: Some("Derives `Classify` for the type that hides the error."),
    check: in_command(check),
};

const CLASSIFIABLE: &[&str] = &[
    "std::io::Error",
    "tokio::io::Error",
    "reqwest::Error",
    "sqlx::Error",
    "tokio_postgres::Error",
];

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    let index = analysis.index;
    let classified = index.classified_types();
    let mut reported = HashSet::new();
    for subject in analysis
        .nodes()
        .filter(|subject| subject.relies_on_verdicts() && !subject.allows(RULE.name))
    {
        let mut pending: Vec<_> = error_type(index, subject).into_iter().collect();
        while let Some(path) = pending.pop() {
            let Some(&definition) = index
                .types
                .get(&path)
                .filter(|_| reported.insert(path.clone()))
            else {
                continue;
            };
            let wrapped = wrapped_errors(index, definition);
            let hidden = wrapped
                .iter()
                .find(|(attr, inner)| attr.is_some() && CLASSIFIABLE.contains(&inner.as_str()));
            if let Some((Some(attr), inner)) = hidden.filter(|_| !classified.contains(&path)) {
                findings.add_for(
                    subject,
                    definition.file,
                    diagnostic(subject, definition, last_name(&path), attr, inner),
                );
            }
            // A `Classify` written for the outer type may well look inside the inner ones.
            if !classified.contains(&path) {
                pending.extend(wrapped.into_iter().map(|(_, inner)| inner));
            }
        }
    }
}

fn diagnostic(
    subject: Subject<'_>,
    definition: TypeDefinition<'_>,
    name: &str,
    attr: &Attribute,
    inner: &str,
) -> Diagnostic {
    let steadline = subject.body.index.manifest.name_of("steadline");
    let derive = definition
        .attrs()
        .iter()
        .filter(|attr| attr.path().is_ident("derive"));
    let derive = derive
        .filter_map(|attr| attr.meta.require_list().ok())
        .next();
    let mut diagnostic = Diagnostic::new(
        Region::of(attr),
        format!("`{name}` hides a `{inner}` from classification"),
    )
    .note(
        "a transparent error is not in the chain of causes, so a timeout inside it is `Permanent`",
    )
    .help(format!("derive `{steadline}::Classify` for `{name}`"))
    .fix(derive.filter(|_| steadline == "steadline").map(|list| {
        Edit::Append(
            list.delimiter.span().open(),
            "steadline::Classify, ".to_owned(),
        )
    }));
    diagnostic.related.push(Related {
        file: subject.body.function.file,
        region: subject.name().span().into(),
        label: format!("`{}` fails with it", subject.name()),
    });
    diagnostic
}

fn error_type(index: &Index<'_>, subject: Subject<'_>) -> Option<String> {
    let scope = subject.body.function.scope;
    match &subject.node.function.returns {
        Returns::Result {
            error: Some(error), ..
        } => index.type_path(scope, error),
        Returns::Result { ty, .. } => {
            let Type::Path(alias) = bare_type(ty) else {
                return None;
            };
            let &TypeDefinition {
                item: Item::Type(alias),
                scope,
                ..
            } = index.types.get(&index.resolve(scope, &alias.path))?
            else {
                return None;
            };
            // `type Result<T, E = Error>` names the error as a default.
            let default = alias
                .generics
                .type_params()
                .nth(1)
                .and_then(|error| error.default.as_ref());
            index.type_path(
                scope,
                default
                    .map(|(_, ty)| ty)
                    .or(arguments_of(&alias.ty, "Result")?.get(1).copied())?,
            )
        }
        Returns::Plain(_) => None,
    }
}

/// The type in each variant of one field, with its `#[error(transparent)]` if it has one.
fn wrapped_errors<'a>(
    index: &Index<'_>,
    definition: TypeDefinition<'a>,
) -> Vec<(Option<&'a Attribute>, String)> {
    let wrapped = |attrs: &'a [Attribute], fields: &Fields| {
        let is_transparent = |attr: &&Attribute| {
            attr.path().is_ident("error")
                && attr
                    .parse_args::<syn::Ident>()
                    .is_ok_and(|word| word == "transparent")
        };
        let field = fields.iter().next().filter(|_| fields.len() == 1)?;
        Some((
            attrs.iter().find(is_transparent),
            index.type_path(definition.scope, &field.ty)?,
        ))
    };
    match definition.item {
        Item::Enum(item) => item
            .variants
            .iter()
            .filter_map(|variant| wrapped(&variant.attrs, &variant.fields))
            .collect(),
        Item::Struct(item) => wrapped(&item.attrs, &item.fields).into_iter().collect(),
        _ => Vec::new(),
    }
}
