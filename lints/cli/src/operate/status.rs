//! `cargo steadline status`, and `reset`.

use std::collections::HashSet;
use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use steadline::checkpoint::inspect::{Source, Status};
use steadline_connectors::dead_letters::inspect::State;

use super::args::Format;
use super::place::Place;
use super::text::{count, json_line, plain, start};
use crate::Outcome;

#[derive(Serialize)]
struct Shown<'a> {
    state: &'static str,
    runs: u64,
    saved_at: Option<String>,
    sources: &'a [Source],
    in_flight: u64,
    in_doubt: Vec<Doubt<'a>>,
    letters_in_doubt: Option<u64>,
}

#[derive(Serialize)]
struct Doubt<'a> {
    key: String,
    node: Option<&'a str>,
    source: Option<&'a str>,
    item: Option<u64>,
}

/// With the number of letters in doubt, if the store has the letters too.
pub(super) async fn read(place: &Place) -> Result<Option<(Status, Option<u64>)>> {
    let Some(mut status) = place.status().await? else {
        return Ok(None);
    };
    if place.holds() != (true, true) {
        return Ok(Some((status, None)));
    }
    let (mut keys, mut letters) = (HashSet::new(), 0);
    let read = place.letters(true, |found| {
        if let Ok(letter) = found {
            letters += u64::from(letter.state == State::InDoubt);
            keys.extend(letter.details.key);
        }
        true
    });
    read.await?;
    // A write that has its letter is dealt with there. To clear both would have it made twice.
    status
        .in_doubt
        .retain(|it| !keys.contains(&it.key.to_string()));
    Ok(Some((status, Some(letters))))
}

async fn existing(place: &Place) -> Result<(Status, Option<u64>)> {
    (read(place).await?).with_context(|| format!("there is no checkpoint or store {place}"))
}

pub(super) async fn run(place: &Place, format: Format, out: &mut impl Write) -> Result<Outcome> {
    let (status, letters_in_doubt) = existing(place).await?;
    let in_doubt = status.in_doubt.iter().map(|it| Doubt {
        key: it.key.to_string(),
        node: it.origin.as_ref().map(|it| &*it.0),
        source: it.origin.as_ref().map(|it| &*it.1),
        item: it.origin.as_ref().map(|it| it.2),
    });
    let shown = Shown {
        state: match status.runs {
            0 if status.is_finished => "finished",
            0 => "stopped",
            _ => "running",
        },
        runs: status.runs,
        saved_at: (status.saved_at).map(|it| humantime::format_rfc3339_seconds(it).to_string()),
        sources: &status.sources,
        in_flight: status.in_flight,
        in_doubt: in_doubt.collect(),
        letters_in_doubt,
    };
    match format {
        Format::Json => json_line(&shown, out)?,
        Format::Human => print(&shown, &status, out)?,
    }
    Ok(Outcome::Clean)
}

fn print(shown: &Shown<'_>, status: &Status, out: &mut impl Write) -> Result<()> {
    let mut line = |label, text: String| writeln!(out, "{label:<10}{text}");
    line(
        "state",
        match shown.runs {
            0 | 1 => shown.state.to_owned(),
            runs => format!("running, {runs} copies"),
        },
    )?;
    line(
        "saved",
        match status.saved_at.zip(shown.saved_at.as_ref()) {
            Some((time, text)) => {
                let age = Duration::from_secs(time.elapsed().unwrap_or_default().as_secs());
                format!("{text}, {} ago", humantime::format_duration(age))
            }
            None if status.has_checkpoint => {
                "at a time that the checkpoint does not say".to_owned()
            }
            None => "never: there is no checkpoint".to_owned(),
        },
    )?;
    if status.has_checkpoint && status.sources.is_empty() {
        line("done", "no item".to_owned())?;
    }
    for source in shown.sources {
        let mut text = format!("{} of {}", count(source.items, "item"), plain(&source.name));
        if !status.is_finished {
            if let Some(share) = source.share {
                text += &format!(", about {:.0}%", (share * 100.0).min(99.0));
            }
            text += &format!(", up to position {}", start(source.position.get(), 80));
        }
        line("done", text)?;
    }
    if shown.in_flight > 0 {
        line("in flight", count(shown.in_flight, "write"))?;
    }
    if let Some(letters @ 1..) = shown.letters_in_doubt {
        line(
            "in doubt",
            format!(
                "{}; see `letters --verdict unknown --left --show`",
                count(letters, "dead letter")
            ),
        )?;
    } else if shown.in_doubt.is_empty() {
        line("in doubt", "no write in the journal".to_owned())?;
    }
    for doubt in &status.in_doubt {
        let origin = (doubt.origin.as_ref())
            .map(|(node, source, item)| plain(&format!("  `{node}`, item {item} of {source}")));
        line(
            "in doubt",
            format!("{}{}", doubt.key, origin.unwrap_or_default()),
        )?;
    }
    Ok(())
}

pub(super) async fn reset(place: &Place, is_meant: bool, out: &mut impl Write) -> Result<Outcome> {
    let (status, _) = existing(place).await?;
    ensure!(status.runs == 0, "a run is using {place}; stop that first");
    let items = count(status.sources.iter().map(|it| it.items).sum(), "item");
    let forgotten = match status.has_checkpoint {
        true => format!("the {items} that it has done"),
        false => "any that come again".to_owned(),
    };
    ensure!(
        is_meant,
        "the job would repeat the writes of {forgotten}; add --yes if that is meant"
    );
    place.delete().await?;
    writeln!(out, "the next run starts from the beginning")?;
    Ok(Outcome::Clean)
}
