use syn::{FnArg, PatType, Type};

use super::{Findings, Reach, Rule};
use crate::analysis::{Analysis, Subject};
use steadline_syntax::function::Role;
use steadline_syntax::tree::{is_unit, show};
use steadline_syntax::{Diagnostic, Kind, Level, Region};

pub(super) const RULE: Rule = Rule {
    name: "input_ignored",
    level: Level::Error,
    reach: Reach::Function,
    audits: false,
    summary: "A sink that never reads its item, or a source that never sends.",
    explanation:
        "\
When a sink returns `Ok`, its items are settled: the checkpoint moves past them, and the broker is
told to forget them. A sink that does not look at its item therefore loses all the data, in a run
that reports success. A source that never uses its output makes an empty run look the same.

A body that ends in `todo!()`, a panic or an error is left alone, since it settles nothing. So is
a sink whose item has a name that starts with `_`, or is only a signal to act, such as an `Instant`.",
    bad: r#"#[sink]
async fn store(order: &Order, db: &Db) -> anyhow::Result<()> {
    db.flush().await?;
    Ok(())
}"#,
    good: r#"#[sink]
async fn store(order: &Order, db: &Db) -> anyhow::Result<()> {
    db.insert(order).await?;
    db.flush().await?;
    Ok(())
}"#,
    fix: None,
    check,
};

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    for subject in analysis
        .nodes()
        .filter(|subject| subject.node.function.supported)
    {
        for (position, (input, role)) in subject.node.function.params().enumerate() {
            let (name, FnArg::Typed(param)) = (subject.name(), input) else {
                continue;
            };
            let mistake = |message| Diagnostic::new(Region::of(&param.pat), message);
            let mistake = match (subject.node.kind, role) {
                (Kind::Sink, Role::BorrowedItem(ty) | Role::OwnedItem(ty))
                    if !is_waived(param, ty) =>
                {
                    mistake(format!("the sink `{name}` never reads its item"))
                        .note(
                            "returning `Ok` settles the item, so every item would be lost in a \
                             run that succeeds",
                        )
                        .help(
                            "write the item somewhere; if it is not needed, start its name with `_`",
                        )
                }
                (Kind::Source, Role::Output { .. }) => {
                    mistake(format!("the source `{name}` never sends"))
                        .note("the run would succeed with no items")
                        .help("pass each item to the output's `send`")
                }
                _ => continue,
            };
            if !is_used(subject, position) && !never_succeeds(subject) {
                findings.add(subject, mistake);
            }
        }
    }
}

/// Whether the item is left unread on purpose, or only says that it is time to act.
fn is_waived(param: &PatType, item: &Type) -> bool {
    let name = format!("{} {}", show(&param.pat), show(item)).to_lowercase();
    let mut words = name.split(|c: char| !c.is_alphanumeric());
    name.starts_with('_')
        || is_unit(item)
        || words.any(|word| matches!(word, "tick" | "instant" | "trigger" | "signal"))
}

/// Goes by name, because after `macro_rules!` a later variable of the same name may not shadow it.
fn is_used(subject: Subject<'_>, parameter: usize) -> bool {
    let mut bound = subject
        .body
        .variables
        .iter()
        .filter(|variable| variable.parameter == Some(parameter));
    bound.any(|variable| {
        subject
            .body
            .sites()
            .flat_map(|site| site.variables())
            .any(|used| used.name == variable.name)
    })
}

fn never_succeeds(subject: Subject<'_>) -> bool {
    let last = subject
        .body
        .sites()
        .filter(|site| site.parent().is_none())
        .last();
    last.is_some_and(|last| {
        last.chain()
            .any(|link| link.is_failure() || link.calls(&["pending"]))
    })
}
