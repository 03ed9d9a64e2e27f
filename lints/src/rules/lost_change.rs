use steadline_syntax::function::Role;
use steadline_syntax::tree::{is_named, show};
use steadline_syntax::{Diagnostic, Level, Region};
use syn::{FnArg, Pat};

use super::{Findings, Reach, Rule};
use crate::analysis::Analysis;

pub(super) const RULE: Rule = Rule {
    name: "lost_change",
    level: Level::Warning,
    reach: Reach::Function,
    audits: false,
    summary: "A change to state that each call gets a copy of.",
    explanation: "\
State that a node takes by value is cloned for each call, so what one call adds to it is gone by the
next. The rule reports a collection or a number that is taken by value and declared `mut`. It leaves
other types alone, since the clones of a client or a sender share what matters.",
    bad: r#"#[transform]
fn is_new(id: &u64, mut seen: std::collections::HashSet<u64>) -> bool {
    seen.insert(*id)
}"#,
    good: r#"#[transform]
fn is_new(id: &u64, seen: &mut std::collections::HashSet<u64>) -> bool {
    seen.insert(*id)
}"#,
    fix: None,
    check,
};

const DATA: &str = "Vec VecDeque HashMap HashSet BTreeMap BTreeSet BinaryHeap String Option bool \
                    u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64";

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    for subject in analysis.nodes().filter(|it| it.node.kind.takes_items()) {
        for (input, role) in subject.node.function.params() {
            if let (FnArg::Typed(param), Role::Cloned(ty)) = (input, role)
                && let Pat::Ident(pattern) = &*param.pat
                && pattern.mutability.is_some()
                && DATA.split_whitespace().any(|name| is_named(ty, name))
            {
                let name = &pattern.ident;
                let message = format!("a change to `{name}` is lost when the call ends");
                let diagnostic = Diagnostic::new(Region::of(param), message)
                    .note("state that is taken by value is cloned for each call")
                    .help(format!("write `{name}: &mut {}`", show(ty)));
                findings.add(subject, diagnostic);
            }
        }
    }
}
