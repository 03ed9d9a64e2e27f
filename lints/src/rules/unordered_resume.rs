use steadline_syntax::{Kind, Level};

use super::{Findings, Reach, Rule};
use crate::analysis::{Analysis, Tracer};
use crate::body::Site;
use crate::patterns::sql::Sql;
use crate::patterns::write::statement;

pub(super) const RULE: Rule = Rule {
    name: "unordered_resume",
    level: Level::Warning,
    reach: Reach::Helpers,
    audits: false,
    summary: "A source that resumes after a key, from a query with no `ORDER BY`.",
    explanation: "\
A checkpoint holds the position of the last item that was settled, and the next run asks for the
rows after it. With no `ORDER BY`, a database may give a high key before a low one. A crash between
the two loses the low one for good.

A source that sorts the rows itself is left alone.",
    bad: r#"#[source]
async fn rows(#[output] out: &mut Output<Row>, db: &Db) -> anyhow::Result<()> {
    let mut out = out.positions::<u64>()?;
    let after = out.resume_after().copied().unwrap_or(0);
    for id in db.query("SELECT id FROM orders WHERE id > $1", after).await? {
        out.send(id, id).await?;
    }
    Ok(())
}"#,
    good: r#"#[source]
async fn rows(#[output] out: &mut Output<Row>, db: &Db) -> anyhow::Result<()> {
    let mut out = out.positions::<u64>()?;
    let after = out.resume_after().copied().unwrap_or(0);
    for id in db.query("SELECT id FROM orders WHERE id > $1 ORDER BY id", after).await? {
        out.send(id, id).await?;
    }
    Ok(())
}"#,
    fix: None,
    check,
};

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    let scans = Tracer::new(analysis, |site| is_unordered_scan(site).then_some(()));
    for subject in analysis.nodes().filter(|it| it.node.kind == Kind::Source) {
        let mut found = scans.in_node(subject);
        if let Some(trace) = found.find(|it| resumes(it.site) && !it.sites().any(is_sorted_later)) {
            let message = format!(
                "`{}` resumes after a key, but this query gives its rows in any order",
                subject.name()
            );
            let diagnostic = (trace.diagnostic(message))
                .note("after a crash, a row with a lower key than the checkpoint's is never read")
                .help("add `ORDER BY` with the column that is the position");
            findings.add(subject, diagnostic);
        }
    }
}

fn is_unordered_scan(site: Site<'_>) -> bool {
    Sql::of(site).is_some_and(|sql| {
        let gives_one_row = ["COUNT", "MAX", "MIN"].iter().any(|it| sql.has(&[it, "("]));
        // A format string may put the order in.
        let may_be_ordered = sql.has(&["ORDER"]) || sql.has(&["{"]);
        sql.starts_with("SELECT") && sql.has(&[">"]) && !gives_one_row && !may_be_ordered
    })
}

/// Whether the read starts at the checkpoint, and its rows give the positions that are sent.
fn resumes(read: Site<'_>) -> bool {
    let sends = read.body.steps();
    let mut positions = sends
        .filter(|it| it.calls(&["send", "blocking_send"]))
        .filter_map(|send| send.argument(1));
    let mut inputs = statement(read).into_iter();
    inputs.any(|it| it.name() == "resume_after") && positions.any(|it| it.inputs().contains(&read))
}

fn is_sorted_later(read: Site<'_>) -> bool {
    read.following().any(|later| {
        later.name().starts_with("sort")
            || later.text().is_some_and(|it| Sql::new(&it).has(&["ORDER"]))
    })
}
