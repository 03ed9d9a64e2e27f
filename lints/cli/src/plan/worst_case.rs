//! The most calls and time that one item can cost.
//!
//! Every attempt is taken to fail at its timeout, and every jitter to pick its longest wait. Times
//! are seconds in floating point, because products of counts can outgrow a `Duration`.
//! `tests/cli/worst_case.rs` holds the figures to what the runtime does.

use steadline_lints::Outline;
use steadline_syntax::options::{Backoff, Curve, Value};
use steadline_syntax::{Kind, Node, Opt};

use super::options::{show, time};
use crate::format::counted;

/// A figure, or why there is none.
type Known<T> = Result<T, String>;

type Row = (&'static str, String);

/// How long a restart waits for the attempts that are still in flight.
const DRAIN: f64 = 5.0;

/// One level of repetition.
#[derive(Clone, Copy)]
struct Layer {
    attempts: u128,
    /// All its backoffs together.
    waits: f64,
}

pub(super) fn rows(outline: &Outline, all: &[Outline]) -> Vec<Row> {
    let node = &outline.node;
    let figures = match node.kind {
        _ if node.options.get(Opt::Policy).is_some() => {
            Err("not known until run time: the `policy` decides".to_owned())
        }
        Kind::Transform => transform(outline, all),
        Kind::Edge => edge(node),
        Kind::Sink | Kind::Aggregate | Kind::Join => sink(outline, all),
        Kind::Source => {
            let calls = (
                "worst calls",
                "1: a source is never run again once it has sent".to_owned(),
            );
            Ok([calls]
                .into_iter()
                .chain(edge_calls(outline, all, 1, 1))
                .collect())
        }
    };
    let mut rows = figures.unwrap_or_else(|why| vec![("worst case", why)]);
    if node.options.is_on(Opt::NodeRetry) {
        let setup = layer(node, Opt::NodeRetry, Opt::Retries).map(|setup| {
            format!(
                "{} and {} of waits, before any item",
                counted(setup.attempts, "attempt"),
                time(setup.waits)
            )
        });
        rows.push(("worst setup", setup.unwrap_or_else(|why| why)));
    }
    rows.extend(after_a_crash(node).map(|text| ("after a crash", text.to_owned())));
    rows
}

fn transform(outline: &Outline, all: &[Outline]) -> Known<Vec<Row>> {
    let node = &outline.node;
    if !node.can_fail() {
        return Ok(vec![("worst calls", "1: it cannot fail".to_owned())]);
    }
    let breaker = |part| match part {
        _ if !node.implies_breaker() => node.effective_part(Opt::CircuitBreaker, part),
        Opt::WhenOpen => Some(Value::Word("pause")),
        _ => node.default_part(Opt::CircuitBreaker, part),
    };
    let (retry, mut restart) = (
        halved(node, layer(node, Opt::ItemRetry, Opt::Retries)?)?,
        layer(node, Opt::NodeRestart, Opt::Restarts)?,
    );
    let restarts = (restart.attempts - 1) as f64;
    if restarts > 0.0 {
        restart.waits += restarts * seconds(breaker(Opt::OpenFor))?.unwrap_or(0.0);
        if !matches!(node.effective(Opt::Concurrency), Some(Value::Count(1))) {
            restart.waits += restarts * DRAIN;
        }
    }
    let attempts = retry.attempts * restart.attempts;
    let waits = retry.waits * restart.attempts as f64 + restart.waits;
    let duration = time_limit(node, Layer { attempts, waits })?;

    let mut factors = vec![counted(retry.attempts, "attempt")];
    factors.extend((restart.attempts > 1).then(|| counted(restart.attempts, "run")));
    let calls = match outline.foreign_retry.map(|inner| (inner.name, inner.calls)) {
        Some((name, Some(inner))) => format!(
            "{} = {} × {inner} by {name}",
            attempts.saturating_mul(inner.into()),
            factors.join(" × ")
        ),
        Some((name, None)) => format!(
            "{} × what {name} makes, which is not known until run time",
            factors.join(" × ")
        ),
        None if factors.len() > 1 => format!("{attempts} = {}", factors.join(" × ")),
        None => attempts.to_string(),
    };
    let has_deadline = node.options.is_on(Opt::Deadline);
    let (fewer, sooner) = match has_deadline {
        true => (
            ", or as many as fit the deadline",
            "; the deadline may come first",
        ),
        false => ("", ""),
    };
    let mut rows = vec![("worst calls", calls + fewer), ("worst time", duration)];
    rows.extend(edge_calls(outline, all, restart.attempts, attempts));
    let shown = |value: Option<Value>| value.as_ref().map(show).unwrap_or_default();
    let default_pause = || node.default_part(Opt::CircuitBreaker, Opt::MaxPause);
    let fails_fast = breaker(Opt::WhenOpen).is_some_and(|it| it.is_word("fail"));
    let own_pause = breaker(Opt::MaxPause).filter(|_| !fails_fast);
    let pause = shown(own_pause.or_else(default_pause));
    match breaker(Opt::WhenOpen) {
        Some(Value::Word("pause")) => {
            rows.push((
                "in an outage",
                format!(
                    "no count applies: items are held and tried again for up to {pause}{sooner}"
                ),
            ));
        }
        Some(constant @ Value::Expr(_)) => rows.push(("in an outage", unknown(&constant))),
        _ => {}
    }
    let wait = shown(node.effective(Opt::MaxWait));
    rows.push((
        "when throttled",
        format!("no count applies: it obeys named waits for up to {wait}, and otherwise fails after {pause} with no success{sooner}"),
    ));
    Ok(rows)
}

fn edge(node: &Node) -> Known<Vec<Row>> {
    if let Some(shared) = node.options.value(Opt::Using) {
        return Err(format!(
            "not known until run time: it depends on {}",
            show(shared)
        ));
    }
    let deadline = seconds(node.effective(Opt::Deadline))?;
    if let (Some(Value::Word("forever")), Some(deadline)) = (node.effective(Opt::Retries), deadline)
    {
        return Ok(vec![
            ("worst calls", "as many as fit the deadline".to_owned()),
            ("worst time", by_deadline(deadline)),
        ]);
    }
    let retry = repeats(node.effective(Opt::Retries), node.effective(Opt::Backoff))?;
    Ok(vec![
        ("worst calls", retry.attempts.to_string()),
        ("worst time", time_limit(node, retry)?),
    ])
}

fn sink(outline: &Outline, all: &[Outline]) -> Known<Vec<Row>> {
    let node = &outline.node;
    let (calls, why) = match node.kind {
        _ if node.options.is_on(Opt::Split) => (
            halvings(node)? + 1,
            "its batch may be split down to the one item",
        ),
        Kind::Sink => (1, "a sink is never run again"),
        _ => (1, "no call is repeated"),
    };
    let row = ("worst calls", format!("{calls}: {why}"));
    Ok([row]
        .into_iter()
        .chain(edge_calls(outline, all, 1, calls))
        .collect())
}

/// How often its batch can be halved.
fn halvings(node: &Node) -> Known<u128> {
    match node.options.value(Opt::Batch) {
        Some(Value::Count(items)) => Ok(u64::from(*items).next_power_of_two().ilog2().into()),
        Some(constant) => Err(unknown(constant)),
        None => Ok(0),
    }
}

/// A transform's batch has its retries, each half one call, and the last item its retries again.
fn halved(node: &Node, retry: Layer) -> Known<Layer> {
    let action = node.options.value(Opt::OnItemFailure);
    let is_halved = node.options.is_on(Opt::Split) || action.is_some_and(|it| !it.is_word("fail"));
    Ok(match is_halved.then(|| halvings(node)).transpose()? {
        None | Some(0) => retry,
        Some(halvings) => Layer {
            attempts: 2 * retry.attempts + halvings - 1,
            waits: 2.0 * retry.waits,
        },
    })
}

/// The time of all the attempts and waits, or the deadline if that comes first.
fn time_limit(node: &Node, Layer { attempts, waits }: Layer) -> Known<String> {
    let timeout = seconds(node.effective(Opt::Timeout))?;
    let comes_first =
        |deadline: &f64| timeout.is_none_or(|it| *deadline < attempts as f64 * it + waits);
    let deadline = seconds(node.effective(Opt::Deadline))?.filter(comes_first);
    Ok(deadline.map_or_else(|| total_time(attempts, timeout, waits), by_deadline))
}

fn by_deadline(deadline: f64) -> String {
    format!("{}, the deadline", time(deadline))
}

/// What becomes of an item that comes again, where the attribute decides that.
fn after_a_crash(node: &Node) -> Option<&'static str> {
    let options = &node.options;
    let is_write = options.value(Opt::Idempotent).is_some_and(Value::is_off);
    match (
        options.is_on(Opt::AtLeastOnce),
        options.is_on(Opt::Remember),
    ) {
        _ if node.kind == Kind::Edge => None,
        (false, _) if is_write => Some(
            "no write is made again, and one in flight is `Unknown`; an item that can come again needs a store",
        ),
        (_, true) => Some("with a store, only the calls that were in flight are made again"),
        (true, _) => Some("a write may be made twice"),
        _ => None,
    }
}

/// An edge that runs out stops item retry, but not a restart. One that succeeds late stops neither.
fn edge_calls<'a>(
    outline: &'a Outline,
    all: &'a [Outline],
    runs: u128,
    attempts: u128,
) -> impl Iterator<Item = Row> {
    outline.edges.iter().map(move |&edge| {
        let edge = &all[edge].node;
        let name = &edge.function.sig.ident;
        let own = edge
            .effective(Opt::Retries)
            .and_then(|retries| retries.count())
            .filter(|_| edge.options.get(Opt::Using).is_none());
        let calls = match own.map(|retries| u128::from(retries) + 1) {
            None => "see its own plan".to_owned(),
            Some(own) if attempts == runs || !edge.options.is_on(Opt::Idempotent) => {
                counted(own * runs, "call")
            }
            Some(own) => format!(
                "{} while it is down; {} if it recovers each time and something else fails",
                counted(own * runs, "call"),
                own * attempts
            ),
        };
        ("through an edge", format!("`{name}`: {calls}"))
    })
}

fn total_time(attempts: u128, timeout: Option<f64>, waits: f64) -> String {
    match timeout {
        Some(timeout) => {
            let total = time(attempts as f64 * timeout + waits);
            format!(
                "{total} = {attempts} × {} + {} of waits",
                time(timeout),
                time(waits)
            )
        }
        None => format!(
            "unbounded, with no `timeout`; the waits alone take {}",
            time(waits)
        ),
    }
}

fn layer(node: &Node, option: Opt, count: Opt) -> Known<Layer> {
    repeats(
        node.effective_part(option, count),
        node.effective_part(option, Opt::Backoff),
    )
}

fn repeats(count: Option<Value>, backoff: Option<Value>) -> Known<Layer> {
    match (count, backoff) {
        (None | Some(Value::Count(0)), _) | (_, None) => Ok(Layer {
            attempts: 1,
            waits: 0.0,
        }),
        (Some(Value::Count(count)), Some(Value::Backoff(backoff))) => Ok(Layer {
            attempts: u128::from(count) + 1,
            waits: waits(&backoff, count.into())?,
        }),
        (Some(Value::Count(_)), Some(other)) | (Some(other), _) => Err(unknown(&other)),
    }
}

/// The sum of the first `count` delays, in closed form, since `count` may be in the billions.
fn waits(backoff: &Backoff, count: f64) -> Known<f64> {
    let part = |name: Opt| backoff.parts.value(name).cloned();
    let first = seconds(
        backoff
            .curve
            .parts()
            .first()
            .and_then(|first| part(first.opt)),
    )?
    .unwrap_or(0.0);
    let max = seconds(part(Opt::Max))?.unwrap_or((10.0 * first).max(30.0));
    let factor = match part(Opt::Factor) {
        None => 2.0,
        Some(Value::Float(factor)) => factor,
        Some(other) => other
            .count()
            .map(f64::from)
            .ok_or_else(|| unknown(&other))?,
    };
    let (growing, sum) = match backoff.curve {
        Curve::Exponential if factor > 1.0 && first > 0.0 => {
            let growing = (max / first).log(factor).ceil().clamp(0.0, count);
            (
                growing,
                first * (factor.powf(growing) - 1.0) / (factor - 1.0),
            )
        }
        Curve::Linear if first > 0.0 => {
            let growing = (max / first).floor().min(count);
            (growing, first * growing * (growing + 1.0) / 2.0)
        }
        _ => (count, first * count),
    };
    Ok(sum + (count - growing) * max)
}

/// `None` for a duration that is off.
fn seconds(value: Option<Value>) -> Known<Option<f64>> {
    match value {
        Some(Value::Duration(duration)) => Ok(Some(duration.as_secs_f64())),
        Some(other) if !other.is_off() => Err(unknown(&other)),
        _ => Ok(None),
    }
}

fn unknown(value: &Value) -> String {
    format!("not known without building: it depends on {}", show(value))
}
