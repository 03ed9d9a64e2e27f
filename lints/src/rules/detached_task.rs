use super::{Findings, Reach, Rule};
use crate::analysis::Analysis;
use crate::body::Site;
use steadline_syntax::{Diagnostic, Level};

pub(super) const RULE: Rule = Rule {
    name: "detached_task",
    level: Level::Warning,
    reach: Reach::Helpers,
    audits: false,
    summary: "Work that is spawned and never awaited.",
    explanation: "\
The node returns, and its item moves on, while the task is still running. The task's failure is
not retried or reported, no limit on concurrency holds it back, and the run can end before it does.

Await the work, and use `concurrency` to overlap items. A task that drives a connection, or that
answers through a channel made in the same function, is left alone.",
    bad: r#"#[sink]
async fn notify(order: Order, mailer: Mailer) {
    tokio::spawn(async move { mailer.send(order).await });
}"#,
    good: r#"#[sink(concurrency = 16)]
async fn notify(order: Order, mailer: &Mailer) -> anyhow::Result<()> {
    mailer.send(order).await
}"#,
    fix: None,
    check,
};

const SPAWNS: &[&str] = &[
    "tokio::spawn",
    "tokio::task::spawn",
    "tokio::task::spawn_blocking",
    "tokio::task::spawn_local",
    "std::thread::spawn",
];

/// What clients call the future that does their connection's I/O.
const DRIVERS: &[&str] = &[
    "conn",
    "connection",
    "driver",
    "dispatcher",
    "background",
    "bg",
];

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    findings.search(
        analysis,
        |_| true,
        |spawn| {
            let is_detached = spawn.call()?.is_any(SPAWNS) && spawn.is_discarded();
            (is_detached && !is_tied_to_caller(spawn)).then(|| {
                Diagnostic::new(
                    spawn.region(),
                    format!("`{}` does not wait for this task", spawn.body.name()),
                )
                .note(
                    "its failure is never retried or reported, and the run can end before it does",
                )
                .help("await the work itself, or the handle that this returns")
            })
        },
    );
}

/// Such a task ends when the function drops the other half: the client, or the channel's receiver.
fn is_tied_to_caller(spawn: Site<'_>) -> bool {
    let is_channel = |site: Site<'_>| {
        site.call().is_some_and(|call| {
            call.name().ends_with("channel") || call.name().ends_with("bounded")
        })
    };
    let is_connection = |site: Site<'_>| site.calls(&["connect", "handshake", "connect_raw"]);
    let is_driver = |site: Site<'_>| {
        let is_polled = site.is_future() || site.parent() == Some(spawn);
        is_polled
            && site
                .variable()
                .is_some_and(|task| task.name.split('_').any(|word| DRIVERS.contains(&word)))
    };
    spawn.subtree().any(|site| {
        let origins =
            std::iter::successors(site.source(), |origin| origin.chain().last()?.source());
        is_driver(site)
            || origins
                .flat_map(Site::chain)
                .any(|link| is_channel(link) || is_connection(link))
    })
}
