//! Which offset may be committed for each partition. It does no I/O.
//!
//! Offsets have gaps, so nothing here counts them: a partition may be committed up to its first
//! message in flight, or past its last if none is.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

/// Stands for a message in flight. No two are alike, so one from before a partition was revoked
/// matches nothing once it is assigned again.
pub(super) struct Token {
    pub(super) partition: i32,
    serial: u64,
}

/// Where a message came from.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub(super) partition: i32,
    pub(super) offset: i64,
    /// How many assignments there had been when it was fetched.
    pub(super) assignments: u64,
}

#[derive(Default)]
pub(super) struct Offsets {
    owned: BTreeMap<i32, Partition>,
    serial: u64,
}

struct Partition {
    /// The number of the assignment that brought it.
    since: u64,
    is_leaving: bool,
    in_flight: InFlight,
    /// The offset after all that was sent, if that is known.
    next: Option<i64>,
    committed: Option<i64>,
}

impl Offsets {
    pub(super) fn assign(
        &mut self,
        partition: i32,
        assignment: u64,
        start: Option<i64>,
        committed: Option<i64>,
    ) {
        let state = Partition {
            since: assignment,
            is_leaving: false,
            in_flight: InFlight::default(),
            next: start,
            committed,
        };
        self.owned.insert(partition, state);
    }

    /// Puts a message in flight, unless its partition has been given up since it was fetched.
    pub(super) fn issue(&mut self, origin: Origin) -> Option<Token> {
        let state = self.owned.get_mut(&origin.partition)?;
        if state.is_leaving || state.since > origin.assignments {
            return None;
        }
        self.serial += 1;
        state.in_flight.push(self.serial, origin.offset);
        state.next = Some(origin.offset + 1);
        let (partition, serial) = (origin.partition, self.serial);
        Some(Token { partition, serial })
    }

    pub(super) fn settle(&mut self, tokens: &[Token]) {
        for tokens in tokens.chunk_by(|a, b| a.partition == b.partition) {
            if let Some(state) = self.owned.get_mut(&tokens[0].partition) {
                tokens
                    .iter()
                    .for_each(|it| state.in_flight.remove(it.serial));
            }
        }
    }

    /// Notes that there is no message from `gap.start` until `gap.end`.
    pub(super) fn pass(&mut self, partition: i32, gap: Range<i64>) {
        if let Some(state) = self.owned.get_mut(&partition)
            && state.next == Some(gap.start)
        {
            state.next = Some(gap.end);
        }
    }

    /// Sends no more from these partitions.
    pub(super) fn begin_to_leave(&mut self, partitions: &[i32]) {
        for partition in partitions {
            if let Some(state) = self.owned.get_mut(partition) {
                state.is_leaving = true;
            }
        }
    }

    pub(super) fn is_ready_to_leave(&self) -> bool {
        (self.owned.values()).all(|it| !it.is_leaving || it.in_flight.first().is_none())
    }

    /// Forgets the partitions that are leaving, and says whether all they had settled was committed.
    pub(super) fn leave(&mut self) -> bool {
        let is_clean = (self.owned.values()).all(|it| !it.is_leaving || !it.is_due());
        self.owned.retain(|_, it| !it.is_leaving);
        is_clean
    }

    /// What may be committed, or nothing if none of it is new.
    ///
    /// It is every partition or none, since the client calls a commit good if any part of it was.
    pub(super) fn due(&self) -> Vec<(i32, i64)> {
        if !self.owned.values().any(Partition::is_due) {
            return Vec::new();
        }
        let settled = |(&partition, it): (_, &Partition)| Some((partition, it.settled()?));
        self.owned.iter().filter_map(settled).collect()
    }

    pub(super) fn note_committed(&mut self, offsets: &[(i32, i64)]) {
        for (partition, offset) in offsets {
            if let Some(state) = self.owned.get_mut(partition) {
                state.committed = Some(*offset);
            }
        }
    }
}

impl Partition {
    /// The offset below which every message is settled.
    fn settled(&self) -> Option<i64> {
        self.in_flight.first().or(self.next)
    }

    fn is_due(&self) -> bool {
        self.settled() != self.committed
    }
}

/// The offsets of one partition's messages in flight, in the order of their serial numbers.
///
/// Most are settled from the front. Any other leaves a hole, and the holes are swept out once they
/// are the greater part, so one stuck message does not make it grow.
#[derive(Default)]
struct InFlight {
    /// The first is never a hole.
    entries: VecDeque<(u64, Option<i64>)>,
    holes: usize,
}

impl InFlight {
    fn push(&mut self, serial: u64, offset: i64) {
        self.entries.push_back((serial, Some(offset)));
    }

    fn first(&self) -> Option<i64> {
        self.entries.front()?.1
    }

    fn remove(&mut self, serial: u64) {
        if self.entries.pop_front_if(|it| it.0 == serial).is_some() {
            while self.entries.pop_front_if(|it| it.1.is_none()).is_some() {
                self.holes -= 1;
            }
        } else if let Ok(place) = self.entries.binary_search_by_key(&serial, |it| it.0) {
            self.entries[place].1 = None;
            self.holes += 1;
            if self.holes > self.entries.len() / 2 {
                self.entries.retain(|it| it.1.is_some());
                self.holes = 0;
            }
        }
    }
}
