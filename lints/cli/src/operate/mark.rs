//! `cargo steadline mark`.

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::{Result, bail};
use steadline::Verdict;
use steadline_connectors::dead_letters::inspect::State;
use uuid::Uuid;

use super::args::{Effect, Mark};
use super::place::Place;
use super::status;
use super::text::count;
use crate::Outcome;

/// Nothing is marked unless everything can be.
pub(super) async fn run(place: &Place, args: &Mark, out: &mut impl Write) -> Result<Outcome> {
    let mut unseen = BTreeSet::from_iter(args.ids.iter().map(Uuid::as_u128));
    let (has_journal, has_letters) = place.holds();
    let (mut keys, mut letters, mut replayed) = (Vec::new(), Vec::new(), None);
    if has_journal && let Some((status, _)) = status::read(place).await? {
        let doubts = status.in_doubt.iter().map(|it| it.key);
        keys.extend(doubts.filter(|it| unseen.remove(&it.as_u128())));
    }
    if has_letters {
        let reading = place.letters(true, |found| {
            if let Ok(letter) = found
                && letter.details.verdict == Verdict::Unknown.name()
                && unseen.remove(&letter.id)
            {
                letters.push(letter.id);
                replayed = replayed.or((letter.state == State::Replayed).then_some(letter.id));
            }
            true
        });
        reading.await?;
    }
    if let Some(&id) = unseen.first() {
        bail!(
            "{place} has no write in doubt with the id {}",
            Uuid::from_u128(id)
        );
    } else if let Some(id) = replayed {
        bail!(
            "the letter {} has been replayed already",
            Uuid::from_u128(id)
        );
    }

    let is_applied = args.outcome == Effect::Applied;
    let (as_what, will) = match is_applied {
        true => ("applied", "will not"),
        false => ("not applied", "will"),
    };
    if !keys.is_empty() {
        place.mark_entries(&keys, is_applied).await?;
        let writes = count(keys.len() as u64, "write");
        writeln!(
            out,
            "marked as {as_what}: {writes}, which the next run {will} make"
        )?;
    }
    if !letters.is_empty() {
        place.mark_letters(&letters, is_applied).await?;
        let letters = count(letters.len() as u64, "letter");
        writeln!(
            out,
            "marked as {as_what}: {letters}, which the next replay {will} send"
        )?;
    }
    Ok(Outcome::Clean)
}
