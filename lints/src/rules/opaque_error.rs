use std::collections::HashSet;

use syn::{Attribute, Field, Fields, Item};

use super::{Findings, Reach, Rule};
use crate::analysis::{Analysis, Index, Subject, TypeDefinition};
use crate::library::Library;
use steadline_syntax::tree::last_name;
use steadline_syntax::{Diagnostic, Edit, Level, Region, Related};

pub(super) const RULE: Rule = Rule {
    name: "opaque_error",
    level: Level::Warning,
    reach: Reach::Crate,
    audits: false,
    summary: "A node's error type that holds an I/O, HTTP or database error, but not as its cause.",
    explanation: "\
A transparent variant forwards `source()` to the error inside it, and so leaves that error itself
out of the chain of causes. Steadline never sees the timeout or the dropped connection, and calls
the failure `Permanent`. So does a field with no `#[source]` or `#[from]`, and an `impl Error` with no
`source`.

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
    fix: Some("Derives `Classify` for a type that hides the error behind `transparent`."),
    check,
};

/// Where an error is kept out of the chain of causes, and whether `transparent` does it.
type Hiding = (Region, bool);

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    let index = analysis.index;
    let mut reported = HashSet::new();
    for subject in analysis
        .nodes()
        .filter(|subject| subject.relies_on_verdicts() && !subject.allows(RULE.name))
    {
        let mut pending: Vec<_> = subject.error_type().into_iter().collect();
        while let Some(path) = pending.pop() {
            let Some(&definition) = index
                .types
                .get(&path)
                .filter(|_| reported.insert(path.clone()))
            else {
                continue;
            };
            let wrapped = wrapped_errors(index, definition, index.hides_causes(&path));
            let hidden = wrapped
                .iter()
                .find(|(hiding, inner)| hiding.is_some() && Library::is_known_error(inner));
            if let Some((Some(hiding), inner)) = hidden.filter(|_| !analysis.is_classified(&path)) {
                findings.add_for(
                    subject,
                    definition.file,
                    diagnostic(subject, definition, last_name(&path), *hiding, inner),
                );
            }
            // A `Classify` written for the outer type may well look inside the inner ones.
            if !analysis.is_classified(&path) {
                pending.extend(wrapped.into_iter().map(|(_, inner)| inner));
            }
        }
    }
}

fn diagnostic(
    subject: Subject<'_>,
    definition: TypeDefinition<'_>,
    name: &str,
    (hiding, is_transparent): Hiding,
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
        hiding,
        format!("`{name}` hides a `{inner}` from classification"),
    )
    .note("the error is not in the chain of causes, so a timeout inside it is `Permanent`")
    .help(if is_transparent {
        format!("derive `{steadline}::Classify` for `{name}`")
    } else {
        "mark the field `#[source]`, or return it from `Error::source`".to_owned()
    })
    .fix(
        derive
            .filter(|_| is_transparent && steadline == "steadline")
            .map(|list| {
                Edit::Append(
                    list.delimiter.span().open(),
                    "steadline::Classify, ".to_owned(),
                )
            }),
    );
    diagnostic.related.push(Related {
        file: subject.body.function.file,
        region: subject.name().span().into(),
        label: format!("`{}` fails with it", subject.name()),
    });
    diagnostic
}

/// The error in each variant, with what keeps it out of the chain of causes.
fn wrapped_errors(
    index: &Index<'_>,
    definition: TypeDefinition<'_>,
    has_no_source: bool,
) -> Vec<(Option<Hiding>, String)> {
    let wrapped = |attrs: &[Attribute], fields: &Fields| {
        let is_error = |field: &&Field| {
            index
                .type_path(definition.scope, &field.ty)
                .is_some_and(|it| Library::is_known_error(&it))
        };
        let field = fields.iter().find(|it| fields.len() == 1 || is_error(it))?;
        let is_source = field.ident.as_ref().is_some_and(|name| name == "source")
            || field
                .attrs
                .iter()
                .any(|it| it.path().is_ident("source") || it.path().is_ident("from"));
        let hiding = match attrs.iter().find(|attr| attr.path().is_ident("error")) {
            Some(attr)
                if attr
                    .parse_args::<syn::Ident>()
                    .is_ok_and(|it| it == "transparent") =>
            {
                Some((Region::of(attr), true))
            }
            Some(_) => (!is_source).then(|| (Region::of(&field.ty), false)),
            None => has_no_source.then(|| (Region::of(&field.ty), false)),
        };
        Some((hiding, index.type_path(definition.scope, &field.ty)?))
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
