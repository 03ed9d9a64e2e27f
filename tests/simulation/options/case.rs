//! What a case draws. Times are in milliseconds.

use std::ops::Range;

use fastrand::Rng;

#[derive(Debug, Clone)]
pub(super) struct Case {
    pub(super) seed: u64,
    pub(super) items: u64,
    /// The node is within `each_part`.
    pub(super) has_parts: bool,
    pub(super) input: Input,
    pub(super) sync_time: u64,
    pub(super) concurrency: usize,
    pub(super) window: Option<usize>,
    pub(super) ordered: bool,
    /// The size and the linger.
    pub(super) batch: Option<(usize, u64)>,
    pub(super) keys: Option<u64>,
    pub(super) max_bytes: Option<u64>,
    /// Calls and units in a second.
    pub(super) quota: Option<[u32; 2]>,
    /// That of each run but the last.
    pub(super) budget: Option<u64>,
    pub(super) deadline: Option<u64>,
    pub(super) timeout: Option<u64>,
    pub(super) remember: bool,
    pub(super) write: Option<Write>,
    /// One in so many items is always turned down, and one in so many calls has a fault.
    pub(super) poison: Option<u64>,
    pub(super) faults: Option<u64>,
    pub(super) outage: Option<Range<u64>>,
    /// How each run but the last is ended.
    pub(super) stops: Vec<Stop>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Input {
    Checkpoint,
    /// Each copy receives every message that is not acknowledged.
    Queue {
        copies: usize,
    },
}

/// How the node makes known that its calls must not be made twice.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Write {
    Declared,
    Edge,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Stop {
    PowerCut { at: u64 },
    Signal { at: u64, grace: u64 },
    FullDisk { syncs: u32 },
}

/// No call that is answered takes longer.
pub(super) const LATENCY: u64 = 30;

/// A part's size, and its cost.
pub(super) fn weight(part: &u64) -> u64 {
    1 + part * 7919 % 41
}

fn maybe<T>(random: &mut Rng, one_in: u8, draw: impl FnOnce(&mut Rng) -> T) -> Option<T> {
    (random.u8(..one_in) == 0).then(|| draw(random))
}

fn any<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

impl Case {
    pub(super) fn new(seed: u64) -> Self {
        let it = &mut Rng::with_seed(seed);
        let stop = |it: &mut Rng| {
            let longest = any(it, &[50, 400, 3000]);
            let (at, grace, syncs) = (it.u64(..longest), any(it, &[0, 20, 9000]), it.u32(1..40));
            let stops = [
                Stop::PowerCut { at },
                Stop::Signal { at, grace },
                Stop::FullDisk { syncs },
            ];
            any(it, &stops)
        };
        let [alone, shared] = [1, 2].map(|copies| Input::Queue { copies });
        Self {
            seed,
            items: it.u64(1..50),
            has_parts: it.u8(..3) == 0,
            input: any(it, &[Input::Checkpoint, Input::Checkpoint, alone, shared]),
            sync_time: any(it, &[0, 2, 2, 15, 80]),
            concurrency: any(it, &[1, 2, 3, 8]),
            window: maybe(it, 3, |it| it.usize(8..20)),
            ordered: it.bool(),
            batch: maybe(it, 2, |it| (it.usize(1..8), any(it, &[0, 10, 500]))),
            keys: maybe(it, 2, |it| any(it, &[1, 3, 7, 1000])),
            max_bytes: maybe(it, 4, |it| it.u64(1..200)),
            quota: maybe(it, 3, |it| [it.u32(2..100), any(it, &[38, 100, 2000])]),
            budget: maybe(it, 5, |it| it.u64(..600)),
            deadline: maybe(it, 5, |it| it.u64(20..2000)),
            timeout: maybe(it, 3, |it| it.u64(LATENCY + 10..200)),
            remember: it.u8(..3) == 0,
            write: any(it, &[None, Some(Write::Declared), Some(Write::Edge)]),
            poison: maybe(it, 2, |it| it.u64(5..20)),
            faults: maybe(it, 2, |it| it.u64(3..20)),
            outage: maybe(it, 5, |it| {
                let from = it.u64(..500);
                from..from + it.u64(..20_000)
            }),
            stops: Vec::from_iter((0..it.u8(..4)).map(|_| stop(it))),
        }
    }

    /// What the node is given for an item: for item 2, the parts 20 and 21.
    pub(super) fn parts(&self, item: u64) -> Vec<u64> {
        let count = if self.has_parts { item % 4 } else { 1 };
        Vec::from_iter((0..count).map(|part| item * 10 + part))
    }

    pub(super) fn key(&self, part: u64) -> Option<u64> {
        self.keys.map(|keys| part * 31 / 7 % keys)
    }

    pub(super) fn is_poison(&self, part: u64) -> bool {
        let mut random = Rng::with_seed(self.seed ^ part << 40);
        self.poison.is_some_and(|it| random.u64(..it) == 0)
    }

    pub(super) fn copies(&self) -> usize {
        match self.input {
            Input::Checkpoint => 1,
            Input::Queue { copies } => copies,
        }
    }

    /// The most parts that can be in calls at once.
    pub(super) fn in_flight(&self) -> usize {
        self.copies() * self.concurrency * self.batch.map_or(1, |it| it.0)
    }
}
