//! Counts letters by node, verdict and reason.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use serde::Serialize;
use steadline_connectors::dead_letters::inspect::{Letter, State};

use super::args::Format;
use super::text::{count, json_line, plain, start};

/// How much a person is shown.
const GROUPS: usize = 20;
const REPLIES: usize = 3;
const WIDTH: usize = 160;

#[derive(Default)]
pub(super) struct Summary {
    states: BTreeMap<State, u64>,
    /// By node, verdict and the pattern of the error.
    groups: BTreeMap<[String; 3], Group>,
}

#[derive(Default)]
struct Group {
    errors: Alike,
    left: u64,
    replies: BTreeMap<String, Alike>,
}

/// Texts with one pattern.
#[derive(Default, Serialize)]
struct Alike {
    letters: u64,
    /// What they all say, or else the pattern.
    text: String,
}

#[derive(Serialize)]
struct Row {
    node: String,
    verdict: String,
    reason: String,
    letters: u64,
    left: u64,
    replies: Vec<Alike>,
}

pub(super) fn is_left(state: State) -> bool {
    matches!(state, State::Waiting | State::InDoubt)
}

pub(super) fn words(state: State) -> &'static str {
    match state {
        State::Waiting => "waiting for a replay",
        State::InDoubt => "in doubt",
        State::Replayed => "replayed",
        State::Applied => "marked as applied",
    }
}

/// With `#` for each word that has a digit, such as a line's number or an id. A code that says what
/// went wrong stays.
fn pattern(text: &str) -> String {
    let mut pattern = String::with_capacity(text.len());
    for piece in text.split_inclusive(|it: char| !it.is_alphanumeric()) {
        let word = piece.trim_end_matches(|it: char| !it.is_alphanumeric());
        let is_code = ["HTTP ", "SQLSTATE "]
            .iter()
            .any(|it| pattern.ends_with(it));
        match word.contains(|it: char| it.is_ascii_digit()) && !is_code {
            // The groups of a UUID, or the parts of a time, may or may not have a digit each.
            true if pattern.ends_with("#-") => _ = pattern.pop(),
            true => pattern.push('#'),
            false if pattern.ends_with("#-") && word.chars().all(|it| it.is_ascii_hexdigit()) => {
                _ = pattern.pop()
            }
            false => pattern += word,
        }
        pattern += &piece[word.len()..];
    }
    pattern
}

impl Alike {
    fn add(&mut self, text: String, pattern: &str) {
        self.letters += 1;
        if self.letters == 1 {
            self.text = text;
        } else if self.text != text {
            pattern.clone_into(&mut self.text);
        }
    }
}

impl Summary {
    pub(super) fn add(&mut self, Letter { state, details, .. }: Letter<'_>) {
        *self.states.entry(state).or_default() += 1;
        let reason = pattern(&details.error);
        let group = self
            .groups
            .entry([details.node, details.verdict, reason.clone()])
            .or_default();
        group.errors.add(details.error, &reason);
        group.left += u64::from(is_left(state));
        if let Some(reply) = details.reply {
            let pattern = pattern(&reply);
            group
                .replies
                .entry(pattern.clone())
                .or_default()
                .add(reply, &pattern);
        }
    }

    pub(super) fn print(self, format: Format, out: &mut impl Write) -> Result<()> {
        #[derive(Serialize)]
        struct Shown {
            letters: u64,
            states: BTreeMap<State, u64>,
            groups: Vec<Row>,
        }

        let mut rows =
            Vec::from_iter(self.groups.into_iter().map(|([node, verdict, _], group)| {
                let mut replies = Vec::from_iter(group.replies.into_values());
                replies.sort_by_key(|it| Reverse(it.letters));
                Row {
                    node,
                    verdict,
                    reason: group.errors.text,
                    letters: group.errors.letters,
                    left: group.left,
                    replies,
                }
            }));
        rows.sort_by_key(|it| Reverse((it.left, it.letters)));
        let (letters, mut states) = (self.states.values().sum(), self.states);
        if format == Format::Json {
            for state in [
                State::Waiting,
                State::InDoubt,
                State::Replayed,
                State::Applied,
            ] {
                states.entry(state).or_default();
            }
            return json_line(
                &Shown {
                    letters,
                    states,
                    groups: rows,
                },
                out,
            );
        }
        table(&rows, out)?;
        let states = states
            .iter()
            .map(|(&state, letters)| format!("{letters} {}", words(state)));
        let states = Vec::from_iter(states).join(", ");
        let colon = if letters == 0 { "" } else { ": " };
        Ok(writeln!(
            out,
            "{}{colon}{states}",
            count(letters, "letter")
        )?)
    }
}

fn table(all: &[Row], out: &mut impl Write) -> Result<()> {
    let (rows, others) = all.split_at(all.len().min(GROUPS));
    let Some(width) = rows
        .iter()
        .map(|it| plain(&it.node).chars().count().clamp(4, WIDTH))
        .max()
    else {
        return Ok(());
    };
    let mut line = |[letters, left, node, verdict, reason]: [&str; 5]| {
        writeln!(
            out,
            "{letters:>7}  {left:>7}  {node:<width$}  {verdict:<9}  {reason}"
        )
    };
    line(["letters", "left", "node", "verdict", "reason"])?;
    for row in rows {
        let [node, verdict, reason] =
            [&row.node, &row.verdict, &row.reason].map(|it| start(it, WIDTH));
        line([
            &row.letters.to_string(),
            &row.left.to_string(),
            &node,
            &verdict,
            &reason,
        ])?;
        for reply in row.replies.iter().take(REPLIES) {
            line([
                "",
                "",
                "",
                "",
                &format!("  {} × {}", reply.letters, start(&reply.text, WIDTH)),
            ])?;
        }
        if let more @ 1.. = row.replies.len().saturating_sub(REPLIES) {
            line([
                "",
                "",
                "",
                "",
                &format!("  and {}", count(more as u64, "other kind")),
            ])?;
        }
    }
    if !others.is_empty() {
        let sum = |of: fn(&Row) -> u64| others.iter().map(of).sum::<u64>().to_string();
        let reasons = count(others.len() as u64, "other reason");
        line([&sum(|it| it.letters), &sum(|it| it.left), "", "", &reasons])?;
    }
    Ok(())
}
