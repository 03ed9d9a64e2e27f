//! The table of options states each default for the manual and for `cargo steadline plan`. This
//! holds it to the defaults that apply.

use std::fmt::Debug;
use std::time::Duration;

use steadline_syntax::Kind;
use steadline_syntax::options::{Curve, OPTIONS, Opt, Spec, Value};

use super::{Config, Defaults, ItemRetry, NodeRestart, NodeRetry, Options, Role, Settings};
use crate::edge::Limits;
use crate::resilience::{Backoff, CircuitBreaker, Schedule};

fn text(value: impl Debug) -> String {
    format!("{value:?}").to_lowercase()
}

fn or_off(value: Option<impl Debug>) -> String {
    value.map_or("off".to_owned(), text)
}

fn delays(backoff: Backoff) -> String {
    text((1..20).map(|n| backoff.delay(n)).collect::<Vec<_>>())
}

fn stated(spec: &Spec) -> Option<String> {
    Some(match spec.default_value()? {
        Value::Bool(value) => text(value),
        Value::Count(count) => text(count),
        Value::Duration(duration) => text(duration),
        Value::Word(word) => word.to_owned(),
        Value::Backoff(written) if written.curve == Curve::Exponential => {
            let part = |name| match written.parts.value(name)? {
                Value::Duration(duration) => Some(*duration),
                _ => None,
            };
            let backoff = Backoff::exponential(part(Opt::Base)?);
            delays(part(Opt::Max).map_or(backoff, |max| backoff.max(max)))
        }
        _ => panic!("no way to compare the default of `{}`", spec.name),
    })
}

fn transform(options: Options) -> Config {
    let settings = Settings::new("node", Role::Transform, options);
    settings.resolve(&Defaults::new()).unwrap()
}

fn of_schedule(schedule: Schedule, part: &str) -> String {
    match part {
        "retries" | "restarts" => or_off(Some(schedule.repeats).filter(|&count| count > 0)),
        "backoff" => delays(schedule.backoff),
        "jitter" => text(schedule.jitter),
        _ => panic!("`{part}` is not compared"),
    }
}

fn of_option(option: &Spec) -> String {
    let (config, edge) = (transform(Options::DEFAULT), Limits::DEFAULT);
    match option.name {
        "timeout" if option.kinds == [Kind::Edge] => or_off(edge.timeout),
        name if option.kinds == [Kind::Edge] => of_schedule(edge.schedule, name),
        "item_retry" => of_schedule(config.item_retry, "retries"),
        "node_restart" => of_schedule(config.node_restart, "restarts"),
        "node_retry" => of_schedule(config.node_retry, "retries"),
        "circuit_breaker" => or_off(config.gate.breaker),
        "on_item_failure" => text(config.on_item_failure),
        "timeout" => or_off(config.timeout),
        "idempotent" => text(config.idempotent),
        "at_least_once" => text(config.at_least_once),
        "remember" => text(config.remember),
        "max_bytes" => text(config.max_bytes),
        "concurrency" => text(config.concurrency),
        "max_wait" => text(config.item_retry.max_wait),
        "blocking" => text(config.blocking),
        "ordered" => text(config.ordered),
        "linger" => text(config.linger),
        "split" => text(config.split),
        "max_state" => text(config.max_state),
        name => panic!("`{name}` is not compared"),
    }
}

fn of_part(option: &str, part: &str) -> String {
    let config = transform(Options {
        item_retry: Some(ItemRetry::DEFAULT),
        node_restart: Some(NodeRestart::DEFAULT),
        node_retry: Some(NodeRetry::DEFAULT),
        ..Options::DEFAULT
    });
    let breaker = CircuitBreaker::DEFAULT;
    match (option, part) {
        (_, "reset_after") => text(config.reset_after),
        ("item_retry", _) => of_schedule(config.item_retry, part),
        ("node_restart", _) => of_schedule(config.node_restart, part),
        ("node_retry", _) => of_schedule(config.node_retry, part),
        (_, "total") => or_off(config.max_failures.total),
        (_, "in_a_row") => text(config.max_failures.longest_row()),
        (_, "failures") => text(breaker.failures),
        (_, "min_calls") => text(breaker.min_calls),
        (_, "sample") => text(breaker.sample),
        (_, "open_for") => text(breaker.stays_open(Duration::MAX)),
        (_, "probes") => text(breaker.probes),
        (_, "close_after") => text(breaker.close_after),
        (_, "when_open") => text(breaker.when_open),
        (_, "max_pause") => text(breaker.max_pause),
        _ => panic!("`{part}` of `{option}` is not compared"),
    }
}

#[test]
fn each_default_in_the_table_is_the_one_that_applies() {
    for option in OPTIONS {
        let name = option.name;
        if let Some(stated) = stated(option) {
            assert_eq!(stated, of_option(option), "{name}");
        }
        for part in option.parts {
            if let Some(stated) = stated(part) {
                assert_eq!(stated, of_part(name, part.name), "{name}: {}", part.name);
            }
        }
    }
}
