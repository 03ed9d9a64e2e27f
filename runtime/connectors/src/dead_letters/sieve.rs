//! What a replay makes of each letter.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use steadline::{Summary, Verdict};
use twox_hash::XxHash3_128;

use super::inspect::State;
use super::letter::{Contents, Envelope, VERSION};
use crate::json::{self, Original};

/// Names a letter or an original.
pub(crate) type Id = u128;

#[derive(Debug, Clone, Default)]
pub(crate) struct Choice {
    pub(super) type_name: Option<String>,
    pub(super) node: Option<String>,
    pub(super) originals: bool,
    pub(super) takes_unknown: bool,
    pub(crate) at_least_once: bool,
    pub(super) tally: Arc<Tally>,
}

#[derive(Debug, Default)]
pub(super) struct Tally {
    pub(super) unknown: AtomicU64,
    pub(super) others: AtomicU64,
    pub(super) replayed: AtomicU64,
}

impl Choice {
    /// Two replays whose choices have one name must not run at once.
    pub(crate) fn name(&self) -> String {
        let kind = (self.type_name.as_deref()).filter(|_| !self.originals);
        let parts = [kind.or(Some("originals")), self.node.as_deref()];
        Vec::from_iter(parts.into_iter().flatten()).join(" of ")
    }

    pub(crate) fn warn_of_unknown(&self) {
        let unknown = self.tally.unknown.load(Relaxed);
        if unknown > 0 {
            tracing::warn!(
                unknown,
                "left out dead letters whose write may have been applied"
            );
        }
    }
}

pub(crate) enum Unreadable {
    /// No other letter is likely to do better.
    Version(u32),
    Damaged(Summary),
}

/// What has become of letters since they were written.
#[derive(Default)]
pub(crate) struct Past {
    pub(crate) replayed: HashSet<Id>,
    /// Whether the write of an `Unknown` letter was applied, in the order in which operators said so.
    pub(crate) marks: Vec<(Id, bool)>,
}

#[derive(Clone)]
pub(crate) struct Sieve {
    choice: Choice,
    /// What has been replayed, by this run too.
    done: HashSet<Id>,
    /// What any letter says may have been written. Another about the same item may not say so.
    in_doubt: HashSet<Id>,
    /// The same, for what is known to have been written.
    applied: HashSet<Id>,
    pub(super) marks: HashMap<Id, bool>,
}

impl Sieve {
    pub(crate) fn new(choice: Choice, past: Past) -> Self {
        Self {
            choice,
            done: past.replayed,
            in_doubt: HashSet::new(),
            applied: HashSet::new(),
            marks: past.marks.into_iter().collect(),
        }
    }

    /// Must be given every letter that is `Unknown` before any is [sifted](Self::sift).
    pub(crate) fn look_ahead(&mut self, line: &[u8]) {
        if let Ok((letter, id)) = open(line)
            && letter.verdict == Verdict::Unknown.name()
        {
            let ids = letter
                .originals
                .iter()
                .map(|it| parse_id(&it.id))
                .chain([id]);
            match self.marks.get(&id) {
                None => self.in_doubt.extend(ids),
                Some(true) => self.applied.extend(ids),
                Some(false) => {}
            }
        }
    }

    /// What has become of a letter, whichever replay asks.
    pub(super) fn state(&self, letter: &Envelope<'_>, id: Id) -> State {
        let is_done = |it: &Original<'_>| self.done.contains(&parse_id(&it.id));
        let are_done = !letter.originals.is_empty() && letter.originals.iter().all(is_done);
        let is_unknown = letter.verdict == Verdict::Unknown.name() || self.in_doubt.contains(&id);
        match self.marks.get(&id) {
            _ if self.done.contains(&id) || are_done => State::Replayed,
            Some(true) => State::Applied,
            None if is_unknown => State::InDoubt,
            _ => State::Waiting,
        }
    }

    /// Begins the count of what is left out.
    pub(crate) fn start(self) -> Self {
        let Tally {
            unknown,
            others,
            replayed,
        } = &*self.choice.tally;
        [unknown, others, replayed]
            .iter()
            .for_each(|it| it.store(0, Relaxed));
        self
    }

    /// The items to send for a letter. If there is none, the letter is counted.
    pub(crate) fn sift<T: DeserializeOwned>(
        &mut self,
        line: &[u8],
    ) -> Result<Vec<(T, Id)>, Unreadable> {
        let ((letter, id), choice) = (open(line)?, &self.choice);
        let differs = |wanted: &Option<String>, it| wanted.as_ref().is_some_and(|want| want != it);
        let is_other = differs(&choice.node, &letter.node)
            || match choice.originals {
                true => letter.originals.is_empty(),
                false => differs(&choice.type_name, &letter.r#type),
            };
        let is_unknown = |id| {
            self.applied.contains(&id) || (!choice.takes_unknown && self.in_doubt.contains(&id))
        };
        let originals = letter
            .originals
            .iter()
            .map(|it| (parse_id(&it.id), it.item));
        let left = Vec::from_iter(originals.filter(|(id, _)| !self.done.contains(id)));

        let state = self.state(&letter, id);
        let left_out = if is_other {
            &choice.tally.others
        } else if matches!(state, State::Replayed | State::Applied) {
            &choice.tally.replayed
        } else if (state == State::InDoubt && !choice.takes_unknown)
            || (choice.originals && left.iter().all(|it| is_unknown(it.0)))
        {
            &choice.tally.unknown
        } else {
            let items: Vec<_> = match choice.originals {
                false => vec![(parse::<Contents<T>>(line)?.item, id)],
                true => (left.into_iter().filter(|it| !is_unknown(it.0)))
                    .map(|(id, item)| Ok((parse(item.get().as_bytes())?, id)))
                    .collect::<Result<_, _>>()?,
            };
            return Ok(items
                .into_iter()
                .filter(|(_, id)| self.done.insert(*id))
                .collect());
        };
        left_out.fetch_add(1, Relaxed);
        Ok(Vec::new())
    }
}

pub(super) fn parse<'a, T: Deserialize<'a>>(text: &'a [u8]) -> Result<T, Unreadable> {
    json::parse("the letter", text).map_err(Unreadable::Damaged)
}

pub(super) fn open(line: &[u8]) -> Result<(Envelope<'_>, Id), Unreadable> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }

    let letter: Envelope<'_> = match parse(line)? {
        Versioned { version: VERSION } => parse(line)?,
        Versioned { version } => return Err(Unreadable::Version(version)),
    };
    let id = (letter.id.as_deref()).map_or_else(|| XxHash3_128::oneshot(line), parse_id);
    Ok((letter, id))
}

/// It is a UUID, unless somebody has edited it.
pub(crate) fn parse_id(text: &str) -> Id {
    let id = Id::from_str_radix(&text.replace('-', ""), 16);
    id.unwrap_or_else(|_| XxHash3_128::oneshot(text.as_bytes()))
}
