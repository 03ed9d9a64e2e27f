//! Finds the ordinal below which every item is settled, and each source's position there.

use std::collections::VecDeque;
use std::sync::Arc;

use serde_json::value::RawValue;

use crate::run::Counters;
use crate::settle::{AckTracker, Claim};
use crate::sync::{Mutex, lock};

/// How far the sources may read past an item that is not settled. It bounds the positions in memory.
pub(super) const MAX_AHEAD: usize = 1 << 20;

/// One source's positions, from the watermark on.
pub(super) trait Positions: Send + Sync {
    /// The watermark has passed this many more of its items.
    fn advance(&self, items: usize);

    /// The position of an item that comes this many after the watermark, as JSON.
    fn ahead(&self, items: usize) -> Option<String>;

    /// How many of its items come after the watermark.
    fn open(&self) -> usize;

    /// Its position at the watermark, if that has moved in this run.
    fn position(&self) -> Option<serde_json::Result<Box<RawValue>>>;
}

pub(super) struct Source {
    pub(super) name: String,
    /// How many of its items are below the watermark.
    pub(super) items: u64,
    pub(super) positions: Arc<dyn Positions>,
    pub(super) counters: Arc<Counters>,
}

impl Source {
    /// About how much of its input is below the watermark, if it says how much it has sent.
    pub(super) fn share(&self) -> Option<f32> {
        let (done, total) = (
            self.counters.input_done.get(),
            self.counters.input_total.get(),
        );
        let sent = self.items + self.positions.open() as u64;
        let share = (done as f32 / total as f32) * (self.items as f32 / sent as f32);
        share.is_finite().then_some(share.min(1.0))
    }
}

pub(super) struct Watermark(pub(super) Mutex<Open>);

/// The items from the watermark on.
pub(super) struct Open {
    pub(super) watermark: u64,
    pub(super) sources: Vec<Source>,
    entries: VecDeque<Entry>,
    /// How many of the first entries are known to be settled.
    settled: usize,
    /// Batches that overlap have left the watermark nowhere to stop, so the sources wait.
    draining: bool,
    /// The first unsettled ordinal at the last save, and for how many saves it has been that.
    stuck_at: (u64, u32),
    /// How many of those a drain waits for. It grows, since items may just be slow.
    patience: u32,
}

#[derive(Clone)]
struct Entry {
    claims: u32,
    source: u16,
    /// It was written together with an earlier item, so the watermark cannot stop just before it.
    tied: bool,
}

impl Watermark {
    pub(super) fn new(watermark: u64) -> Self {
        Self(Mutex::new(Open {
            watermark,
            sources: Vec::new(),
            entries: VecDeque::new(),
            settled: 0,
            draining: false,
            stuck_at: (watermark, 0),
            patience: 1,
        }))
    }
}

impl Open {
    /// The first of the next `count` ordinals.
    #[inline]
    pub(super) fn issue(&mut self, source: u16, count: usize) -> u64 {
        let entry = Entry {
            claims: 1,
            source,
            tied: false,
        };
        let first = self.end();
        self.entries.extend(std::iter::repeat_n(entry, count));
        first
    }

    #[inline]
    pub(super) fn end(&self) -> u64 {
        self.watermark + self.entries.len() as u64
    }

    /// Whether a source should wait before it sends more.
    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.draining || self.entries.len() >= MAX_AHEAD
    }

    /// For a save that finds the watermark where it was. Drains while items are being settled and
    /// only their ties hold it. If one slow item holds it, a drain would only stop the others.
    pub(super) fn drain_if_tied(&mut self) -> bool {
        let (first, (before, saves)) = (self.watermark + self.settled as u64, self.stuck_at);
        self.stuck_at = (first, if first == before { saves + 1 } else { 0 });
        if first != before {
            self.draining |= self.settled > 0;
        } else if self.draining && saves + 1 >= self.patience {
            (self.draining, self.patience) = (false, self.patience.saturating_mul(2));
        }
        self.draining
    }

    pub(super) fn position_of(&self, ordinal: u64) -> Option<String> {
        let mut place = usize::try_from(ordinal.checked_sub(self.watermark)?).ok()?;
        let source = self.entries.get(place)?.source;
        if self.sources.len() > 1 {
            place = self
                .entries
                .range(..place)
                .filter(|it| it.source == source)
                .count();
        }
        self.sources[usize::from(source)].positions.ahead(place)
    }

    /// A claim carries the low half of its ordinal, which is enough to find it among so few.
    fn place(&self, claim: &Claim) -> usize {
        claim.entry.wrapping_sub(self.watermark as u32) as usize
    }

    fn advance(&mut self) {
        let mut passed = 0;
        while self
            .entries
            .get(self.settled)
            .is_some_and(|it| it.claims == 0)
        {
            self.settled += 1;
            if !self.entries.get(self.settled).is_some_and(|next| next.tied) {
                passed = self.settled;
            }
        }
        self.settled -= passed;
        if passed > 0 {
            (self.draining, self.patience) = (false, 1);
        }
        self.watermark += passed as u64;
        let mut passed = self.entries.drain(..passed).map(|it| it.source).peekable();
        while let Some(number) = passed.next() {
            let items = 1 + std::iter::from_fn(|| passed.next_if_eq(&number)).count();
            let source = &mut self.sources[usize::from(number)];
            source.items += items as u64;
            source.positions.advance(items);
        }
    }
}

impl AckTracker for Watermark {
    fn hold(&self, claims: &[Claim]) {
        let open = &mut *lock(&self.0);
        for claim in claims {
            let place = open.place(claim);
            open.entries[place].claims += 1;
        }
    }

    fn release(&self, claims: &[Claim]) {
        let open = &mut *lock(&self.0);
        for claim in claims {
            let place = open.place(claim);
            open.entries[place].claims -= 1;
        }
        open.advance();
    }

    fn tie(&self, claims: &[Claim]) {
        let open = &mut *lock(&self.0);
        let places = || claims.iter().map(|claim| open.place(claim));
        if let Some((first, last)) = places().min().zip(places().max()) {
            let later = open.entries.range_mut(first + 1..last + 1);
            later.for_each(|entry| entry.tied = true);
        }
    }
}
