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
        layer(node, Opt::ItemRetry, Opt::Retries)?,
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
    let duration = total_time(attempts, seconds(node.effective(Opt::Timeout))?, waits);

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
    let mut rows = vec![("worst calls", calls), ("worst time", duration)];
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
                format!("no count applies: items are held and tried again for up to {pause}"),
            ));
        }
        Some(constant @ Value::Expr(_)) => rows.push(("in an outage", unknown(&constant))),
        _ => {}
    }
    let wait = shown(node.effective(Opt::MaxWait));
    rows.push((
        "when throttled",
        format!("no count applies: it obeys named waits for up to {wait}, and otherwise fails after {pause} with no success"),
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
    let by_deadline = |deadline| ("worst time", format!("{}, the deadline", time(deadline)));
    if let (Some(Value::Word("forever")), Some(deadline)) = (node.effective(Opt::Retries), deadline)
    {
        return Ok(vec![
            ("worst calls", "as many as fit the deadline".to_owned()),
            by_deadline(deadline),
        ]);
    }
    let Layer { attempts, waits } =
        repeats(node.effective(Opt::Retries), node.effective(Opt::Backoff))?;
    let timeout = seconds(node.effective(Opt::Timeout))?;
    let duration = match deadline {
        Some(deadline)
            if timeout.is_none_or(|timeout| deadline < attempts as f64 * timeout + waits) =>
        {
            by_deadline(deadline)
        }
        _ => ("worst time", total_time(attempts, timeout, waits)),
    };
    Ok(vec![("worst calls", attempts.to_string()), duration])
}

fn sink(outline: &Outline, all: &[Outline]) -> Known<Vec<Row>> {
    let options = &outline.node.options;
    let (calls, why) = match options
        .value(Opt::Batch)
        .filter(|_| options.is_on(Opt::Split))
    {
        Some(Value::Count(rows)) => {
            let halvings = u64::from(*rows).next_power_of_two().ilog2();
            (
                u128::from(halvings) + 1,
                "its batch may be split down to the one item",
            )
        }
        Some(constant) => return Err(unknown(constant)),
        None if outline.node.kind == Kind::Sink => (1, "a sink is never run again"),
        None => (1, "no call is repeated"),
    };
    let row = ("worst calls", format!("{calls}: {why}"));
    Ok([row]
        .into_iter()
        .chain(edge_calls(outline, all, 1, calls))
        .collect())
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
