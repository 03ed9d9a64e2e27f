//! The promises of docs/guides/once.md and docs/guides/batches.md.

use std::collections::{BTreeMap, BTreeSet};

use steadline::{RunErrorKind, Verdict};

use super::case::{Case, Input, LATENCY, Stop, Write, weight};
use super::service::{Call, History};
use crate::model::{Check, ensure};

pub(super) fn all(case: &Case, history: &History) -> Check {
    let checks = [
        runs_end_as_they_should,
        nothing_is_done_twice,
        keys_keep_their_order,
        no_limit_is_passed,
        each_item_comes_out,
        each_letter_has_a_cause,
    ];
    checks.iter().try_for_each(|check| check(case, history))
}

fn runs_end_as_they_should(case: &Case, history: &History) -> Check {
    for (run, result) in history.results.iter().enumerate() {
        let stop = case.stops.get(run / case.copies());
        let report = match result {
            None if matches!(stop, Some(Stop::PowerCut { .. })) => continue,
            None => return Err(format!("run {run} hangs")),
            Some(Ok(report)) => report,
            Some(Err(error)) => {
                let has_cause = match error.kind() {
                    RunErrorKind::OutOfGrace => matches!(stop, Some(Stop::Signal { .. })),
                    RunErrorKind::Checkpoint => matches!(stop, Some(Stop::FullDisk { .. })),
                    RunErrorKind::OverBudget => case.budget.and(stop).is_some(),
                    RunErrorKind::NoSuccess => case.deadline.is_some() || run > 0,
                    // No write can end in time.
                    RunErrorKind::PausedTooLong => case
                        .deadline
                        .is_some_and(|it| it < 2 * case.sync_time + LATENCY),
                    _ => false,
                };
                ensure!(has_cause, "run {run} fails: {error}");
                error.report()
            }
        };
        let node = report.node("node").unwrap();
        let done = node.delivered + node.skipped + node.dead_lettered;
        let may_leave_items = matches!(result, Some(Err(_)));
        ensure!(
            node.read == done + node.unsettled && (may_leave_items || node.unsettled == 0),
            "the accounts of run {run} do not balance: {node:?}"
        );
    }
    ensure!(history.tasks_left == 0, "a task outlives its run");
    Ok(())
}

fn nothing_is_done_twice(case: &Case, history: &History) -> Check {
    let repeats = history.applied.len() - BTreeSet::from_iter(&history.applied).len();
    if case.write.is_some() {
        ensure!(repeats == 0, "{repeats} writes are doubled");
    } else if case.remember && case.copies() == 1 {
        let unanswered = history.calls.iter().filter(|it| !it.is_answered);
        let most = unanswered.flat_map(|it| &it.parts).count();
        let most = most + case.stops.len() * case.in_flight();
        ensure!(repeats <= most, "{repeats} results are bought again");
    }
    Ok(())
}

fn keys_keep_their_order(case: &Case, history: &History) -> Check {
    let mut latest = BTreeMap::new();
    for call in history.calls.iter().filter(|_| case.keys.is_some()) {
        let mut busy = BTreeSet::from_iter(call.beside.iter().map(|&it| case.key(it)));
        for &part in &call.parts {
            ensure!(busy.insert(case.key(part)), "{part} overlaps in {call:?}");
            let before = latest.insert((call.run, case.key(part)), part);
            ensure!(before <= Some(part), "{part} is called after {before:?}");
        }
    }
    // What a deadline or an outage has set aside may come again, and be written then.
    let may_come_late = case.deadline.is_some() || case.outage.is_some();
    if case.keys.and(case.write).is_some() && !may_come_late {
        let mut latest = BTreeMap::new();
        for &part in &history.applied {
            let before = latest.insert(case.key(part), part);
            ensure!(before < Some(part), "{part} is written after {before:?}");
        }
    }
    Ok(())
}

fn no_limit_is_passed(case: &Case, history: &History) -> Check {
    let units = |call: &Call| call.parts.iter().map(weight).sum::<u64>();
    for (place, call) in history.calls.iter().enumerate() {
        let (size, _) = case.batch.unwrap_or((1, 0));
        ensure!(call.parts.len() <= size, "{call:?} is too long");
        let held = Vec::from_iter(call.parts.iter().chain(&call.beside).map(weight));
        let bytes = held.iter().sum::<u64>() - held.iter().max().unwrap();
        ensure!(
            case.max_bytes.is_none_or(|most| bytes < most),
            "too many bytes are in flight at {call:?}"
        );

        // A write has its turn before it waits for the journal, or for another copy.
        let is_prompt = case.write.is_none() || (case.sync_time <= 2 && case.copies() == 1);
        if let Some(limits) = case.quota.filter(|_| is_prompt) {
            let is_near = |it: &&Call| it.run == call.run && it.began <= call.began + 1000;
            let second = || history.calls[place..].iter().filter(is_near);
            let used = [second().count() as u64, second().map(units).sum()];
            ensure!(
                used[0] <= limits[0].into() && used[1] <= limits[1].into(),
                "{used:?} is used in the second from {call:?}"
            );
        }
    }
    // Only the runs that end by themselves are sure to have saved all that they spent.
    let saves = |it: &&Stop| matches!(it, Stop::Signal { grace: 1000.., .. });
    let runs = (case.stops.iter().take_while(saves).count() + 1).min(case.stops.len());
    if let Some(budget) = case.budget.filter(|_| case.copies() == 1) {
        let paid = history
            .calls
            .iter()
            .filter(|it| it.run < runs && it.has_landed);
        let parts = paid.flat_map(|it| &it.parts);
        let spent: u64 = parts.filter(|it| !case.is_poison(**it)).map(weight).sum();
        ensure!(spent <= budget, "{spent} units are spent");
    }
    Ok(())
}

fn each_item_comes_out(case: &Case, history: &History) -> Check {
    for (item, parts) in &history.outputs {
        ensure!(
            *parts == case.parts(*item),
            "{item} has the parts {parts:?}"
        );
        let is_done = parts.iter().all(|it| history.applied.contains(it));
        ensure!(is_done, "{item} comes out, though it was not applied");
    }
    let mut last_runs = history.results.iter().rev().take(case.copies());
    let has_finished = last_runs.all(|it| matches!(it, Some(Ok(_))));
    for item in (0..case.items).filter(|it| has_finished || history.acknowledged.contains(it)) {
        let is_out = history.outputs.iter().any(|it| it.0 == item);
        let has_letter = history.letters.iter().any(|it| it.item / 10 == item);
        ensure!(is_out || has_letter, "{item} is lost");
    }
    if has_finished && case.input == Input::Checkpoint {
        ensure!(history.entries_left <= 1, "the journal is not emptied");
    } else if has_finished {
        let waiting = case.items - history.acknowledged.len() as u64;
        ensure!(waiting == 0, "{waiting} messages are not acknowledged");
    }
    Ok(())
}

fn each_letter_has_a_cause(case: &Case, history: &History) -> Check {
    let (mut in_doubt, mut good, mut ids) = (BTreeSet::new(), BTreeSet::new(), BTreeMap::new());
    for letter in &history.letters {
        let part = letter.item;
        let is_same = *ids.entry(part).or_insert(letter.id) == letter.id;
        ensure!(is_same, "the letters of {part} have two ids");
        let is_unanswered = |it: &Call| !it.is_answered && it.parts.contains(&part);
        match letter.verdict {
            Verdict::Permanent => {
                let is_too_costly = case.quota.is_some_and(|it| weight(&part) > it[1].into());
                ensure!(case.is_poison(part) || is_too_costly, "{part} is not bad");
            }
            Verdict::Unknown => {
                ensure!(case.write.is_some(), "{part} is in doubt, with no write");
                in_doubt.extend((!history.calls.iter().any(is_unanswered)).then_some(part));
            }
            _ if case.deadline.is_some() || case.is_poison(part) => {}
            // It has failed while others succeeded, as a bad item does, and then met the outage.
            _ if case.outage.is_some() && history.faults.contains_key(&part) => {}
            _ => _ = good.insert(part),
        }
    }
    ensure!(
        in_doubt.len() <= case.stops.len() * case.in_flight(),
        "{in_doubt:?} are in doubt"
    );
    // An outage, or an edge that gives up, may cost the one call for which nothing could bear witness.
    let gives_up = case.write == Some(Write::Edge) && case.faults.is_some();
    let (size, _) = case.batch.unwrap_or((1, 0));
    let excused = usize::from(case.outage.is_some() || gives_up) * history.results.len() * size;
    ensure!(good.len() <= excused, "{good:?} are set aside");
    Ok(())
}
