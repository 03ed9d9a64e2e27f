use syn::Expr;

use super::{Findings, Reach, Rule};
use crate::analysis::{Analysis, Subject, Tracer};
use crate::body::{SLEEP, Site};
use steadline_syntax::{Edit, Kind, Level, Opt};

pub(super) const RULE: Rule = Rule {
    name: "blocking_call",
    level: Level::Warning,
    reach: Reach::Helpers,
    audits: true,
    summary: "A call that blocks the thread, in a node or an edge that has no thread of its own.",
    explanation: "\
All of a node's calls in flight are polled by one task. While one of them blocks, the others stand
still, no timeout can fire, and other tasks lose a worker thread.

The rule knows `thread::sleep`, `std::fs`, `std::net`, `std::process`, `block_on`, tokio's
`blocking_*` methods, and the blocking clients of reqwest, ureq, postgres, mysql, diesel,
rusqlite, r2d2, redis, rdkafka, ssh2 and lettre. It reports those clients in a plain `fn` too, if
that lacks the option `blocking`. It does not look inside a closure that is handed to
`spawn_blocking`, `block_in_place` or a thread.",
    bad: r#"#[transform]
async fn load(path: &Path) -> io::Result<String> {
    std::fs::read_to_string(path)
}"#,
    good: r#"#[transform(blocking)]
fn load(path: &Path) -> io::Result<String> {
    std::fs::read_to_string(path)
}"#,
    fix: Some("Turns `thread::sleep` into tokio's, unless the body may hold a guard across it."),
    check,
};

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    let tracer = Tracer::new(analysis, Site::blocking_call).only(Site::runs_inline);
    findings.audit(analysis, |site| {
        // An async helper is audited in its own right.
        let is_async = site.target().is_some_and(|it| it.sig.asyncness.is_some());
        let trace = tracer
            .at(site)
            .filter(|_| !is_async && site.chain().skip(1).all(|it| tracer.at(it).is_none()))?;
        let message = format!(
            "`{}` blocks the thread that runs the async `{}`",
            trace.what,
            site.body.name()
        );
        Some(
            trace
                .diagnostic(message)
                .help(advice(&trace.what, Kind::Edge)),
        )
    });
    in_plain_functions(analysis, findings);
    for subject in analysis
        .nodes()
        .filter(|subject| subject.node.function.is_async())
    {
        // `File::create(path)?.write_all(bytes)` is one mistake.
        let is_first = |site| {
            Site::chain(site)
                .skip(1)
                .all(|link| tracer.at(link).is_none())
        };
        for trace in tracer.in_node(subject).filter(|trace| is_first(trace.site)) {
            let message = format!(
                "`{}` blocks the thread that runs the async `{}`",
                trace.what,
                subject.name()
            );
            let diagnostic = (trace.diagnostic(message))
                .note(
                    "while it blocks, the other calls in flight stand still and no timeout can \
                     fire",
                )
                .help(advice(&trace.what, subject.node.kind))
                .fix(async_sleep(subject, trace.site).into_iter().flatten());
            findings.add(subject, diagnostic);
        }
    }
}

/// A plain `fn` runs on its node's task too, unless it has the option `blocking`.
fn in_plain_functions(analysis: &Analysis<'_>, findings: &mut Findings) {
    // A short write to a file is better made in place.
    let waits = Tracer::new(analysis, |site: Site<'_>| {
        site.blocking_call().filter(|_| site.is_driver())
    })
    .only(Site::runs_inline);
    for subject in analysis.nodes() {
        let (node, options) = (subject.node, &subject.node.options);
        if node.function.is_async()
            || !matches!(node.kind, Kind::Transform | Kind::Sink)
            || options.mentions(Opt::Blocking)
        {
            continue;
        }
        if let Some(trace) = waits.in_node(subject).next() {
            let diagnostic = trace
                .diagnostic(format!(
                    "`{}` blocks the task that runs `{}`",
                    trace.what,
                    subject.name()
                ))
                .note(
                    "a plain `fn` is called on a worker thread of the runtime, one call at a time",
                )
                .help("add the option `blocking`");
            findings.add(subject, diagnostic);
        }
    }
}

fn advice(call: &str, kind: Kind) -> String {
    let direct = match (call.strip_prefix("std::"), call.strip_prefix("blocking_")) {
        _ if call == SLEEP => return "write `tokio::time::sleep(duration).await`".to_owned(),
        _ if call == "block_on" => return "`.await` the future instead".to_owned(),
        (_, Some(method)) => return format!("call `{method}` and `.await` it"),
        (Some(rest), _) => format!("use `tokio::{}`", rest.split("::").next().unwrap_or(rest)),
        _ => "use an async client".to_owned(),
    };
    match kind {
        Kind::Transform | Kind::Sink => {
            format!("{direct}, or make this a plain `fn` with the option `blocking`")
        }
        Kind::Source => {
            format!("{direct}, or make this a plain `fn`, which gets a thread of its own")
        }
        Kind::Aggregate | Kind::Join | Kind::Edge => {
            format!("{direct}, or move the call into `tokio::task::spawn_blocking`")
        }
    }
}

fn async_sleep(subject: Subject<'_>, site: Site<'_>) -> Option<[Edit; 2]> {
    // Each of these gives something that is not `Send`, and so must not live across an await.
    const GUARDS: &[&str] = &[
        "lock",
        "read",
        "write",
        "borrow",
        "borrow_mut",
        "enter",
        "entered",
        "rng",
        "thread_rng",
    ];
    let Expr::Call(call) = site.expr() else {
        return None;
    };
    let tokio = &subject.body.index.manifest.dependency("tokio")?.name;
    let may_hold_guard = (subject.body.sites()).any(|site| {
        site.calls(GUARDS) || site.call().is_some_and(|call| call.is("std::rc::Rc::new"))
    });
    let can_await = !site
        .ancestors()
        .any(|outer| matches!(outer.expr(), Expr::Closure(_) | Expr::Macro(_)));
    (site.call()?.is(SLEEP) && can_await && !may_hold_guard).then(|| {
        [
            Edit::Replace(site.region(), format!("{tokio}::time::sleep")),
            Edit::Append(call.paren_token.span.close(), ".await".to_owned()),
        ]
    })
}
