use steadline_syntax::tree::{is_variant, show};
use steadline_syntax::{Diagnostic, Kind, Level};
use syn::Expr;

use super::{Findings, Reach, Rule};
use crate::analysis::{Analysis, Tracer};
use crate::body::{Handler, Position, Site};
use crate::library::Protocol;
use crate::patterns::status::{UNAVAILABLE, on_status};

pub(super) const RULE: Rule = Rule {
    name: "truncated_source",
    level: Level::Warning,
    reach: Reach::Helpers,
    audits: false,
    summary: "A source that takes a failed read for the end of its input.",
    explanation: "\
A source that returns `Ok` says that it has sent everything. If an error ends its loop, as with
`while let Ok(…)` or `Err(_) => break`, the run succeeds with part of the data, and a checkpoint
records it as finished. So it does if a page that fails is passed over, or if the iterator that is given
to `Pipeline::iter` drops its errors.

Return the error. A closed channel, a timeout that ends an idle source, and an arm for one particular
error are left alone.",
    bad: r#"#[source]
async fn orders(#[output] out: &mut Output<Order>, api: &Api) -> anyhow::Result<()> {
    while let Ok(Some(order)) = api.next_order().await {
        out.send(order).await?;
    }
    Ok(())
}"#,
    good: r#"#[source]
async fn orders(#[output] out: &mut Output<Order>, api: &Api) -> anyhow::Result<()> {
    while let Some(order) = api.next_order().await? {
        out.send(order).await?;
    }
    Ok(())
}"#,
    fix: None,
    check,
};

/// First words of the names of reads that are not awaited.
const READS: &[&str] = &["read", "next", "fetch", "deserialize"];
const STARTS: &[&str] = &["steadline::Pipeline::iter", "steadline::Pipeline::stream"];
/// Iterators of `Result`s.
const READERS: &[&str] = &[
    "lines",
    "records",
    "deserialize",
    "into_records",
    "into_deserialize",
];

fn check(analysis: &Analysis<'_>, findings: &mut Findings) {
    let io = analysis.io();
    let reads = Tracer::new(analysis, |site| {
        // A helper that is given the output also fails when the run is stopping.
        let is_read = match is_given_output(site) {
            true => site.helper().is_some() && io.at(site).is_some(),
            false => is_read(site),
        };
        let ends = |read: Site<'_>| read.handlers().iter().any(|it| ends_quietly(read, it));
        let by_status = |steps| {
            ends_quietly(
                site,
                &Handler::Runs {
                    steps,
                    is_fallback: false,
                },
            )
        };
        let is_cut_short = (is_read && ends(site))
            || records(site).any(ends)
            || on_status(analysis, site, UNAVAILABLE).is_some_and(by_status)
            || drops_errors(site);
        is_cut_short.then(|| diagnostic(site))
    });
    for subject in analysis.nodes().filter(|it| it.node.kind == Kind::Source) {
        for trace in reads.in_node(subject) {
            let is_own = trace.sites().count() == 1;
            let sends_later = is_own && trace.site.following().any(is_given_output);
            if sends_later || trace.sites().any(gives_items) {
                findings.add(subject, trace.located());
            }
        }
    }

    let starts = |it: &Site<'_>| it.call().is_some_and(|call| call.is_any(STARTS));
    for start in analysis.steps_outside_nodes().filter(starts) {
        if let Some(site) = start.inputs().into_iter().find(|it| drops_errors(*it)) {
            let help = "read it in a `#[source]` function, which can return the error";
            findings.add_to_crate(start.body.function.file, diagnostic(site).help(help));
        }
    }
}

fn diagnostic(site: Site<'_>) -> Diagnostic {
    Diagnostic::new(
        site.region(),
        "if this fails, the source ends as if it had read everything",
    )
    .note("the run would succeed with part of its input")
    .help("return the error with `?`")
}

/// Whether it reads the input, and not a cursor or a setting.
fn gives_items(call: Site<'_>) -> bool {
    let is_sent = |outer: Site<'_>| outer.is_loop() || is_given_output(outer);
    let is_iterated = |it: Site<'_>| {
        let (value, each) = (it.chain_end(), it.chain_end().parent());
        each.is_some_and(|each| each.is_loop() && each.children().next() == Some(value))
    };
    call.ancestors().any(is_sent)
        || is_given_output(call)
        || drops_errors(call)
        || call.destinations().into_iter().any(is_iterated)
}

fn is_given_output(call: Site<'_>) -> bool {
    call.children().any(|it| {
        it.ty().is_some_and(|ty| ty.ends_with("Output"))
            || it.variable().is_some_and(|it| it.name == "out")
    })
}

fn is_read(site: Site<'_>) -> bool {
    let verb = site.name().split('_').next().unwrap_or_default();
    let is_io =
        site.parent().is_some_and(Site::awaits_io) || site.does_io() || READS.contains(&verb);
    site.call().is_some()
        && is_io
        && (site.is_driver()
            || !site.calls(&[
                "timeout",
                "timeout_at",
                "recv",
                "recv_timeout",
                "blocking_recv",
                "recv_async",
            ]))
}

/// The uses of `record` in `for record in reader.records()`.
fn records(site: Site<'_>) -> impl Iterator<Item = Site<'_>> {
    let each = site.parent().filter(|_| site.calls(READERS));
    let pattern = each.and_then(|each| match each.expr() {
        Expr::ForLoop(each) => Some(&*each.pat),
        _ => None,
    });
    let variables = pattern
        .into_iter()
        .flat_map(move |it| site.body.bound_by(it));
    variables.flat_map(move |it| site.body.uses(it))
}

fn ends_quietly(read: Site<'_>, handler: &Handler<'_>) -> bool {
    let is_in_loop = || read.ancestors().any(Site::is_loop);
    match handler {
        Handler::EndsLoop => !fails_later(read),
        Handler::Dropped => false,
        Handler::Replaced(value) => {
            let is_empty = value.argument(0).is_none_or(is_nothing);
            let decides = |test: Site<'_>| {
                test.children()
                    .next()
                    .is_some_and(|it| it.inputs().contains(value))
            };
            let stops = |test: Site<'_>| match test.branches() {
                Some((then, _)) => is_in_loop() && then.last().is_some_and(|it| leaves(*it)),
                None if matches!(test.expr(), Expr::ForLoop(_)) => {
                    let items = test.children().next().and_then(|it| it.chain().last());
                    items.is_some_and(|it| {
                        it.source().unwrap_or(it).chain_end() == value.chain_end()
                    })
                }
                None => is_in_loop() && matches!(test.expr(), Expr::While(_)),
            };
            let is_passed_on = value
                .consumers()
                .any(|it| it.name().starts_with("ok_or") || it.name().ends_with("context"));
            let ends = (value.is_propagated() && !is_local(read))
                || read.body.steps().any(|it| stops(it) && decides(it))
                || (is_in_loop()
                    && value
                        .following()
                        .any(|it| leaves_if_none(it) && it.inputs().contains(value)));
            is_empty && !is_passed_on && ends
        }
        Handler::Runs { steps, .. }
            if let [closure] = steps[..]
                && closure.is_closure() =>
        {
            let value = closure
                .parent()
                .filter(|_| !closure.subtree().any(Site::is_failure));
            value.is_some_and(|it| ends_quietly(read, &Handler::Replaced(it)))
        }
        Handler::Runs { steps, .. } => {
            let all = || steps.iter().flat_map(|it| it.subtree());
            let is_reported = all().any(|it| {
                it.is_failure()
                    || matches!(it.expr(), Expr::Try(_) | Expr::If(_))
                    || (matches!(it.expr(), Expr::Assign(_)) && !ends_while(it))
                    || it.name().contains("reject")
            });
            let gives_nothing = all()
                .find(|it| !it.is_logged() && !matches!(it.expr(), Expr::Block(_)))
                .is_some_and(|it| {
                    is_nothing(it) || (it.name() == "Ok" && it.arguments().all(is_nothing))
                });
            let is_result = read.ancestors().last().is_some_and(Site::is_tail) && !is_in_loop();
            let stops = all().any(|it| leaves(it) || ends_while(it))
                || skips_a_part(read, steps)
                || (gives_nothing && is_result && !is_local(read))
                || (!is_in_loop() && steps.is_empty() && guards_sending(read))
                || (!is_in_loop()
                    && is_given_output(read)
                    && !read.following().any(is_given_output));
            stops && !is_reported && !fails_later(read)
        }
    }
}

/// `next = None` or `is_done = true`, for a variable that the loop around it tests.
fn ends_while(site: Site<'_>) -> bool {
    let (Expr::Assign(_), Some(target), Some(value)) =
        (site.expr(), site.children().next(), site.children().nth(1))
    else {
        return false;
    };
    let condition = site
        .ancestors()
        .find(|it| it.is_loop())
        .and_then(Site::condition);
    let is_tested = |it| condition.is_some_and(|test| test.subtree().any(|part| part.names(it)));
    (is_nothing(value) || matches!(value.expr(), Expr::Lit(_)))
        && target.variable().is_some_and(is_tested)
}

/// Whether a `for` goes on to its next page or file, and never comes back to this one.
fn skips_a_part(read: Site<'_>, handler: &[Site<'_>]) -> bool {
    let Some(Expr::ForLoop(each)) = read.ancestors().find(|it| it.is_loop()).map(Site::expr) else {
        return false;
    };
    let mut parts = read.body.bound_by(&each.pat);
    let reads_part = parts.any(|part| read.inputs().into_iter().any(|it| it.names(part)));
    let is_remote = read.is_awaited() && !is_local(read);
    let reports = handler.iter().any(|it| !it.only_logs(false));
    let is_sent = read.body.steps().any(|it| {
        it.name() == "send"
            && it.is_future()
            && it
                .argument(0)
                .is_some_and(|item| item.inputs().contains(&read))
    });
    reads_part && is_remote && is_sent && !reports
}

/// A helper that finds nothing on disk is more likely to be loading a cursor than the input.
fn is_local(read: Site<'_>) -> bool {
    read.library()
        .is_some_and(|it| it.protocol == Protocol::Local)
}

fn leaves(site: Site<'_>) -> bool {
    match site.expr() {
        Expr::Break(_) | Expr::Return(_) => site
            .children()
            .all(|it| it.name() == "Ok" || is_nothing(it)),
        _ => false,
    }
}

/// `let Some(…) = … else { break }`
fn leaves_if_none(site: Site<'_>) -> bool {
    let otherwise = || site.following().next().and_then(|it| it.children().last());
    matches!(site.position(), Position::Let(pattern) if is_variant(pattern, "Some"))
        && otherwise().is_some_and(leaves)
}

fn is_nothing(value: Site<'_>) -> bool {
    match value.expr() {
        Expr::Path(name) => name.path.is_ident("None"),
        Expr::Closure(_) | Expr::Block(_) => value.children().last().is_some_and(is_nothing),
        Expr::Lit(_) => value.value().and_then(|it| it.count()) == Some(0),
        _ => value.calls(&["new", "vec"]) && value.argument(0).is_none(),
    }
}

/// `if let Ok(rows) = read { … send … }`, with nothing for the error.
fn guards_sending(read: Site<'_>) -> bool {
    let test = read.ancestors().find(|it| matches!(it.expr(), Expr::If(_)));
    test.is_some_and(|test| {
        test.subtree()
            .any(|it| it.calls(&["send", "blocking_send"]) && it.argument(0).is_some())
    })
}

/// Whether the function goes on to find out that the input was cut short, or to read it again.
fn fails_later(read: Site<'_>) -> bool {
    let mut loops = read.ancestors().filter(|it| it.is_loop());
    let fails = loops
        .next()
        .is_some_and(|each| each.following().any(Site::is_failure));
    fails || loops.any(|outer| matches!(outer.expr(), Expr::Loop(_)))
}

/// `lines().map_while(Result::ok)` and the like.
fn drops_errors(site: Site<'_>) -> bool {
    let is_ok = |it: Site<'_>| {
        let names = |it: Site<'_>| match it.expr() {
            Expr::Path(name) => show(name).ends_with("::ok") || show(name).ends_with("::is_ok"),
            _ => it.calls(&["ok", "is_ok"]),
        };
        it.subtree().any(names)
    };
    let sifts = [
        "map_while",
        "take_while",
        "filter",
        "filter_map",
        "flat_map",
    ];
    let drops =
        site.name() == "flatten" || (site.calls(&sifts) && site.argument(0).is_some_and(is_ok));
    // A string's lines cannot fail, so a closure over them is dropping something else.
    let is_direct = |it: Site<'_>| {
        let calls = it
            .subtree()
            .filter(|it| it.call().is_some() && it.name() != "ready");
        !it.is_closure() || calls.count() == 1
    };
    let is_reader = |it: Site<'_>| it.calls(READERS) || (it.is_driver() && it.calls(&["fetch"]));
    drops
        && site.arguments().all(is_direct)
        && site
            .operand()
            .is_some_and(|it| is_reader(it.source().unwrap_or(it)))
}
