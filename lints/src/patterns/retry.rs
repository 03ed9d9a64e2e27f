//! Retries that Steadline knows nothing of: libraries, loops, and clients that retry by themselves.

use std::collections::{HashMap, HashSet};

use steadline_syntax::tree::{is_variant, last_name, show};
use syn::{BinOp, Expr, RangeLimits};

use super::http::is_send;
use super::status::leaves_only_on_success;
use crate::analysis::{Analysis, FunctionId, Subject, Tracer};
use crate::body::{Site, Style};
use crate::library::Library;

/// A layer of retries that Steadline knows nothing of.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "whole-crate"), allow(unreachable_pub))]
pub struct ForeignRetry {
    /// What does the retrying, such as "backon" or "a loop".
    pub name: &'static str,
    /// The most calls that it makes, if that can be read from the code.
    pub calls: Option<u64>,
}

/// Builder methods whose argument limits the retries.
const LIMITS: &[&str] = &[
    "with_max_times",
    "with_max_attempts",
    "take",
    "retries",
    "with_max_retries",
    "build_with_max_retries",
    "max_retries_per_request",
];

const BACKON_DEFAULT_RETRIES: u64 = 3;

/// Finds the operations that are run with retries.
pub(crate) struct Retries<'a, 'i>(Tracer<'a, 'i, ForeignRetry>);

impl<'a, 'i> Retries<'a, 'i> {
    pub(crate) fn new(analysis: &'a Analysis<'i>) -> Self {
        Self(Tracer::new(analysis, foreign_retry))
    }

    /// What retries at `site`, and the steps that it runs again.
    pub(crate) fn at(&self, site: Site<'a>) -> Option<(ForeignRetry, Vec<Site<'a>>)> {
        let trace = self.0.at(site)?;
        let parts = site.children().map(|part| part.source().unwrap_or(part));
        let operation: Vec<_> = match site.is_loop() {
            true => site.subtree().skip(1).collect(),
            // This is also how a helper of the user's own is given the operation to retry.
            false => parts
                .filter(|part| part.is_closure())
                .flat_map(Site::subtree)
                .collect(),
        };
        Some((trace.what, operation))
    }
}

/// The steps that a policy, or a connector's `commit`, may run again.
pub(crate) fn operation_of_ours(site: Site<'_>) -> Option<Vec<Site<'_>>> {
    let is_rerun = is_read_policy(site)
        || site.calls(&["call_keyed", "call_with_key"])
        || (site.name() == "commit" && site.is_connector_call());
    let closure = is_rerun.then(|| site.arguments().find(|it| it.is_closure()))??;
    Some(closure.subtree().collect())
}

pub(crate) fn is_read_policy(site: Site<'_>) -> bool {
    let is_policy = |link: Site<'_>| link.ty().is_some_and(|ty| last_name(ty) == "ReadPolicy");
    site.name() == "call" && site.chain().any(is_policy)
}

/// A node that is given a client which retries.
pub(crate) struct Layered<'a> {
    pub(crate) subject: Subject<'a>,
    /// Where it is given the client, or else where it uses it.
    pub(crate) site: Site<'a>,
    /// Where the client is set up to retry.
    pub(crate) setup: Site<'a>,
    pub(crate) retry: ForeignRetry,
}

/// The nodes whose clients are set up elsewhere to retry.
pub(crate) fn layered<'a>(analysis: &'a Analysis<'_>) -> Vec<Layered<'a>> {
    let steps = || analysis.steps_outside_nodes();
    let Some(any_setup) = steps().find(|site| layer(*site).is_some()) else {
        return Vec::new();
    };
    let requests = Tracer::new(analysis, |site| is_layered_request(site).then_some(()));
    let (mut found, mut seen) = (HashMap::<FunctionId, Layered<'_>>::new(), HashSet::new());
    for (site, subject) in
        steps().filter_map(|site| Some((site, analysis.subject(site.node()?.0)?)))
    {
        let inputs = analysis.deep_inputs(site);
        let setup = inputs.iter().find_map(|&it| Some((it, layer(it)?)));
        if inputs
            .iter()
            .any(|it| it.name() == "build" && has_layers(*it))
        {
            seen.insert(subject.id);
        }
        if let Some((setup, retry)) = setup.filter(|_| subject.calls_out()) {
            found.insert(
                subject.id,
                Layered {
                    subject,
                    site,
                    setup,
                    retry,
                },
            );
        }
    }
    // Where the client's way to the node cannot be followed, its type has to do.
    for subject in analysis.nodes().filter(|it| !seen.contains(&it.id)) {
        let retry = layer(any_setup).filter(|_| has_layers(any_setup));
        if let Some((request, retry)) = requests.in_node(subject).next().zip(retry) {
            found.entry(subject.id).or_insert(Layered {
                subject,
                site: request.site,
                setup: any_setup,
                retry,
            });
        }
    }
    let mut found: Vec<_> = found.into_values().collect();
    found.sort_by_key(|it| it.subject.id);
    found
}

/// Whether it belongs to an HTTP client whose very type suggests that it retries.
pub(crate) fn has_layers(site: Site<'_>) -> bool {
    site.library().is_some_and(|it| it.name == "reqwest-retry")
}

fn is_layered_request(site: Site<'_>) -> bool {
    site.calls(&["send", "execute"]) && has_layers(site)
}

/// The retries that `site` sets a client up to make.
pub(crate) fn layer(site: Site<'_>) -> Option<ForeignRetry> {
    limited(site, named(site, |library| library.layers)?)
}

fn named(site: Site<'_>, paths: fn(&Library) -> &[&str]) -> Option<&'static str> {
    let call = site.call()?;
    let is_listed = |library: &&Library| call.is_any(paths(library));
    let library = match site.library() {
        Some(library) => Some(library).filter(is_listed),
        // A macro may see only the end of a path.
        None if call.style == Style::Function
            && site.target().is_none()
            && call.path.contains("Retry") =>
        {
            Library::all().find(is_listed)
        }
        None => None,
    };
    Some(library?.name)
}

pub(crate) fn foreign_retry(site: Site<'_>) -> Option<ForeignRetry> {
    match site.call() {
        Some(_) => library(site).or_else(|| layer(site)),
        None => site.is_loop().then(|| retry_loop(site))?,
    }
}

fn library(site: Site<'_>) -> Option<ForeignRetry> {
    let name =
        named(site, |library| library.retries).or_else(|| is_backon(site).then_some("backon"))?;
    limited(site, name)
}

/// Reads the number of retries from the settings at `site`. `None` if there are none.
fn limited(site: Site<'_>, name: &'static str) -> Option<ForeignRetry> {
    let settings = site
        .arguments()
        .filter(|argument| !matches!(argument.expr(), Expr::Closure(_)));
    let settings = settings.map(|argument| argument.source().unwrap_or(argument));
    let steps: Vec<_> = settings
        .flat_map(Site::chain)
        .chain(site.consumers())
        .collect();
    let is_backon_default = || {
        name == "backon"
            && steps
                .iter()
                .any(|step| step.calls(&["default", "new"]) && is_backon_builder(*step))
            && !steps.iter().any(|step| step.calls(&["without_max_times"]))
    };
    let retries = match steps.iter().find(|step| step.calls(LIMITS)) {
        Some(limit) if limit.name() == "with_max_attempts" => limit
            .argument(0)
            .and_then(count)
            .map(|attempts| attempts.saturating_sub(1)),
        Some(limit) => limit.argument(0).and_then(count),
        None => is_backon_default().then_some(BACKON_DEFAULT_RETRIES),
    };
    (retries != Some(0)).then_some(ForeignRetry {
        name,
        calls: retries.map(|retries| retries + 1),
    })
}

fn is_backon(site: Site<'_>) -> bool {
    let is_closure = |receiver: Site<'_>| {
        matches!(
            receiver.source().unwrap_or(receiver).expr(),
            Expr::Closure(_)
        )
    };
    let has_builder = |argument: Site<'_>| {
        argument
            .source()
            .unwrap_or(argument)
            .subtree()
            .any(is_backon_builder)
    };
    site.calls_as(Style::Method, &["retry"])
        && (site.operand().is_some_and(is_closure) || site.argument(0).is_some_and(has_builder))
}

fn is_backon_builder(site: Site<'_>) -> bool {
    let builders = ["ExponentialBuilder", "ConstantBuilder", "FibonacciBuilder"];
    site.ty()
        .is_some_and(|ty| builders.contains(&last_name(ty)))
}

fn retry_loop(site: Site<'_>) -> Option<ForeignRetry> {
    let calls = match site.expr() {
        Expr::ForLoop(_) => site.children().next().and_then(iterations),
        _ => None,
    };
    let own = |inner: &Site<'_>| inner.ancestors().find(|outer| outer.is_loop()) == Some(site);
    let is_test = |it: &Site<'_>| it.is_branch() || it.name() == "is_err";
    let attempt = site
        .subtree()
        .filter(is_test)
        .filter(own)
        .find_map(retried_call)?;
    let tries_alternatives = match site.expr() {
        Expr::ForLoop(each) => site.body.bound_by(&each.pat).any(|variable| {
            attempt.subtree().any(|part| part.names(variable)) && !is_counter(&variable.name)
        }),
        Expr::While(each) => matches!(*each.cond, Expr::Let(_)),
        _ => false,
    };
    let is_paced = site.subtree().any(|inner| {
        inner.calls(&["sleep"]) || inner.variables().any(|variable| is_counter(&variable.name))
    });
    (!tries_alternatives && (is_paced || calls.is_some()) && calls != Some(1)).then_some(
        ForeignRetry {
            name: "a loop",
            calls,
        },
    )
}

/// The call that `test` looks at, if the loop ends when it succeeds and may go on when it fails.
fn retried_call(test: Site<'_>) -> Option<Site<'_>> {
    if let Some((then, _)) = test.branches()
        && then
            .last()
            .is_some_and(|last| matches!(last.expr(), Expr::Continue(_)))
    {
        let inputs = test.children().next()?.inputs();
        let is_busy = |it: &Site<'_>| {
            it.name() == "is_server_error"
                || (matches!(it.expr(), Expr::Path(_))
                    && show(it.expr()).ends_with("TOO_MANY_REQUESTS"))
        };
        return inputs
            .iter()
            .copied()
            .find(|it| it.does_io())
            .filter(|_| inputs.iter().any(is_busy));
    }
    if leaves_only_on_success(test) {
        return test
            .condition()?
            .inputs()
            .into_iter()
            .find(|it| is_send(*it));
    }
    let outcome = match test.expr() {
        Expr::Match(arms) => {
            let leaves = |arm: &syn::Arm| test.child(&arm.body).is_some_and(always_leaves);
            // After `Err(…) if …`, the arm that takes everything else is the one for `Ok`.
            let has_ok = arms.arms.iter().any(|arm| is_variant(&arm.pat, "Ok"));
            let has_err = arms.arms.iter().any(|arm| is_variant(&arm.pat, "Err"));
            let (ok, rest): (Vec<_>, Vec<_>) = arms.arms.iter().partition(|arm| match has_ok {
                true => is_variant(&arm.pat, "Ok"),
                false => has_err && !is_variant(&arm.pat, "Err"),
            });
            let retries =
                !ok.is_empty() && ok.into_iter().all(leaves) && !rest.into_iter().all(leaves);
            test.children().next().filter(|_| retries)?
        }
        Expr::If(branch) => {
            // In `result.is_ok() || is_last`, a success is enough to leave.
            let mut condition = test.condition()?;
            if let Expr::Binary(either) = condition.expr()
                && let BinOp::Or(_) = either.op
            {
                condition = condition.children().find(|it| it.calls(&["is_ok"]))?;
            }
            let on_success = match condition.expr() {
                Expr::Let(test) => is_variant(&test.pat, "Ok"),
                _ => condition.calls(&["is_ok"]),
            };
            let leaves = branch.then_branch.stmts.last().is_some_and(|last| {
                matches!(last, syn::Stmt::Expr(Expr::Return(_) | Expr::Break(_), _))
            });
            condition
                .children()
                .next()
                .filter(|_| on_success && leaves)?
        }
        Expr::MethodCall(_)
            if test.calls(&["is_err"]) && matches!(test.parent()?.expr(), Expr::While(_)) =>
        {
            test.operand()?
        }
        _ => return None,
    };
    let outcome = outcome.source().unwrap_or(outcome);
    outcome.chain().any(Site::does_io).then_some(outcome)
}

fn always_leaves(site: Site<'_>) -> bool {
    match site.expr() {
        Expr::Return(_) | Expr::Break(_) => true,
        Expr::Block(_) => {
            let goes_on = site
                .subtree()
                .any(|inner| matches!(inner.expr(), Expr::Continue(_)));
            !goes_on && site.children().last().is_some_and(always_leaves)
        }
        _ => site.is_panic() || site.calls(&["bail"]),
    }
}

pub(crate) fn is_counter(name: &str) -> bool {
    name.split('_')
        .any(|word| matches!(word, "attempt" | "attempts" | "retry" | "retries" | "tries"))
}

fn iterations(range: Site<'_>) -> Option<u64> {
    let Expr::Range(bounds) = range.expr() else {
        return None;
    };
    let mut ends = range.children().map(count);
    let (start, end) = (ends.next()??, ends.next()??);
    (end + u64::from(matches!(bounds.limits, RangeLimits::Closed(_)))).checked_sub(start)
}

fn count(site: Site<'_>) -> Option<u64> {
    site.value()?.count().map(u64::from)
}
