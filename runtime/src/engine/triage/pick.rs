//! Which item a free slot should take.

use tokio::time::Instant;

use super::{Triage, Troubled};
use crate::options::Fate;
use crate::time::Clock;

/// Whether an untried item could start.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::engine) enum Fresh {
    Ready,
    /// There is one, but the next node has no room yet.
    Blocked,
    /// There is none, or the window is full.
    None,
}

pub(in crate::engine) enum Pick {
    Fresh,
    Again(Place),
    /// Nothing can start, at least until this time.
    Wait(Option<Instant>),
}

#[derive(Clone, Copy)]
pub(in crate::engine) enum Place {
    BackingOff((Instant, u64)),
    Held(usize),
}

impl<T> Triage<T> {
    #[inline]
    pub(in crate::engine) fn pick(
        &mut self,
        fresh: Fresh,
        in_flight: usize,
        clock: &mut Clock,
    ) -> Pick {
        match fresh {
            _ if self.len > 0 => self.pick_among_troubled(fresh, in_flight, clock.now()),
            Fresh::Ready => Pick::Fresh,
            Fresh::Blocked | Fresh::None => Pick::Wait(None),
        }
    }

    fn pick_among_troubled(&mut self, fresh: Fresh, in_flight: usize, now: Instant) -> Pick {
        let config = &self.env.config;
        let strict_order = config.concurrency == 1 && config.on_item_failure == Fate::Fail;
        let fresh = if strict_order { Fresh::None } else { fresh };
        if !self.breaker.is_closed() && config.pause().is_some() {
            return self.pick_probe(fresh, now);
        }

        let next_due = self.backing_off.keys().next().copied();
        if let Some(key) = next_due.filter(|&(due, _)| due <= now) {
            return Pick::Again(Place::BackingOff(key));
        }
        // An outage must not be met with a storm of new items.
        let resting = self.backing_off.len() + self.deciding.len();
        if fresh == Fresh::Ready && resting < config.concurrency {
            return Pick::Fresh;
        }
        if resting > 0 || in_flight > 0 || fresh == Fresh::Blocked {
            return Pick::Wait(next_due.map(|(due, _)| due));
        }
        if self.held.is_empty() {
            self.decided.extend(self.condemned.drain(..));
        }
        longest_waiting(self.held_places(), now)
    }

    /// An untried item if there is one, since the items that have failed may be poison.
    fn pick_probe(&self, fresh: Fresh, now: Instant) -> Pick {
        if fresh == Fresh::Ready {
            return Pick::Fresh;
        }
        let backing_off = self.backing_off.iter();
        let backing_off = backing_off.map(|(&key, troubled)| (Place::BackingOff(key), troubled));
        longest_waiting(self.held_places().chain(backing_off), now)
    }

    fn held_places(&self) -> impl Iterator<Item = (Place, &Troubled<T>)> + Clone {
        (0..).map(Place::Held).zip(&self.held)
    }

    pub(in crate::engine) fn take(&mut self, place: Place) -> Option<Troubled<T>> {
        self.len -= 1;
        match place {
            Place::BackingOff(key) => self.backing_off.remove(&key),
            Place::Held(place) => self.held.remove(place),
        }
    }
}

/// Of the items whose backoff is over, the one that failed longest ago.
fn longest_waiting<'a, T: 'a>(
    items: impl Iterator<Item = (Place, &'a Troubled<T>)> + Clone,
    now: Instant,
) -> Pick {
    let due = items.clone().filter(|(_, troubled)| troubled.due <= now);
    match due.min_by_key(|(_, troubled)| troubled.history.last_failed) {
        Some((place, _)) => Pick::Again(place),
        None => Pick::Wait(items.map(|(_, troubled)| troubled.due).min()),
    }
}
