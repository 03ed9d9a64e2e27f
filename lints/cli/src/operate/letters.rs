//! `cargo steadline letters`.

use std::io::Write;

use anyhow::{Result, bail};
use serde::Serialize;
use serde_json::value::RawValue;
use steadline_connectors::dead_letters::inspect::{Letter, State};
use uuid::Uuid;

use super::args::{Format, Letters};
use super::place::Place;
use super::summary::{Summary, is_left, words};
use super::text::{count, json_line, plain};
use crate::Outcome;

pub(super) async fn run(place: &Place, args: &Letters, out: &mut impl Write) -> Result<Outcome> {
    let (mut summary, mut printed) = (Summary::default(), Ok(()));
    let (mut read, mut damaged, mut first_damage) = (0, 0, None);
    let reason = args.reason.as_ref().map(|it| it.to_lowercase());
    let reading = place.letters(false, |found| {
        match found {
            Ok(letter) => {
                read += 1;
                match is_chosen(&letter, args, reason.as_deref()) {
                    true if args.show => printed = show(&letter, args.format, out),
                    true => summary.add(letter),
                    false => {}
                }
            }
            Err(damage) => {
                damaged += 1;
                first_damage.get_or_insert(damage);
            }
        }
        printed.is_ok()
    });
    reading.await?;
    printed?;
    match &first_damage {
        Some((line, why)) if read == 0 => bail!("{place} has no dead letters: line {line}: {why}"),
        None if read == 0 && place.holds().0 && place.status().await?.is_none() => {
            bail!("there is no store {place}");
        }
        _ if args.show => {}
        _ => summary.print(args.format, out)?,
    }
    let Some((line, why)) = first_damage else {
        return Ok(Outcome::Clean);
    };
    let damage = format!(
        "{} of {place} cannot be read; the first is line {line}: {why}",
        count(damaged, "line")
    );
    eprintln!("warning: {}", plain(&damage));
    Ok(Outcome::Errors)
}

fn is_chosen(letter: &Letter<'_>, args: &Letters, reason: Option<&str>) -> bool {
    let details = &letter.details;
    let mut texts = [&details.error].into_iter().chain(&details.reply);
    args.node.as_ref().is_none_or(|it| *it == details.node)
        && args
            .verdict
            .as_ref()
            .is_none_or(|it| *it == details.verdict)
        && (!args.left || is_left(letter.state))
        && reason.is_none_or(|reason| texts.any(|it| it.to_lowercase().contains(reason)))
}

fn show(letter: &Letter<'_>, format: Format, out: &mut impl Write) -> Result<()> {
    #[derive(Serialize)]
    struct Shown<'a> {
        id: String,
        state: State,
        letter: &'a RawValue,
    }

    let (id, state, it) = (
        Uuid::from_u128(letter.id).to_string(),
        letter.state,
        &letter.details,
    );
    if format == Format::Json {
        let text = String::from_utf8_lossy(letter.line);
        let letter = serde_json::from_str(&text)?;
        return json_line(&Shown { id, state, letter }, out);
    }
    writeln!(out, "{id}  {}", words(state))?;
    let failed = format!(
        "{}, {} after {}",
        it.time,
        it.verdict,
        count(it.attempts.into(), "attempt")
    );
    for (label, text) in [
        ("node", Some(&*it.node)),
        ("failed", Some(&failed)),
        ("error", Some(&it.error)),
        ("reply", it.reply.as_deref()),
        ("key", it.key.as_deref()),
        ("item", Some(it.item.get())),
    ] {
        if let Some(text) = text {
            writeln!(out, "  {label:<8}{}", plain(text))?;
        }
    }
    Ok(())
}
