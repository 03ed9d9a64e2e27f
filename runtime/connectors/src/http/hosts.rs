//! What is remembered about each host, for a bounded number of them.

use std::collections::HashMap;
use std::mem;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use super::Resilience;
use crate::kit::lock;

/// A host is remembered until at least this many others have been asked for since.
const GENERATION: usize = 1024;

/// No call sleeps longer than this. A longer wait is for the node whose request was told to make it,
/// and does not shut the host off for the life of the client.
const LONGEST_HOLD: Duration = Duration::from_secs(5 * 60);

pub(super) struct Host {
    authority: Arc<str>,
    pub(super) resilience: Resilience,
    held_until: Mutex<Option<Instant>>,
}

impl Host {
    /// Holds every request to this host back for `wait`.
    pub(super) fn hold(&self, wait: Duration) {
        if wait <= LONGEST_HOLD {
            let mut until = lock(&self.held_until);
            *until = until.max(Some(Instant::now() + wait));
        }
    }

    pub(super) fn held_until(&self) -> Option<Instant> {
        let mut until = lock(&self.held_until);
        until.take_if(|until| *until <= Instant::now());
        *until
    }
}

pub(super) struct Hosts {
    resilience: Resilience,
    generations: Mutex<Generations>,
}

/// A host that is asked for moves to `young`. When that is full, what is still `old` is dropped.
#[derive(Default)]
struct Generations {
    young: HashMap<Arc<str>, Arc<Host>>,
    old: HashMap<Arc<str>, Arc<Host>>,
    /// The one in `young` that was asked for last, which is found without hashing.
    latest: Option<Arc<Host>>,
}

impl Hosts {
    pub(super) fn new(resilience: Resilience) -> Self {
        Self {
            resilience,
            generations: Mutex::default(),
        }
    }

    pub(super) fn get(&self, authority: &str) -> Arc<Host> {
        let Generations { young, old, latest } = &mut *lock(&self.generations);
        if let Some(host) = latest.as_ref().filter(|it| *it.authority == *authority) {
            return host.clone();
        } else if let Some(host) = young.get(authority) {
            return latest.insert(host.clone()).clone();
        }
        let host = old.remove(authority).unwrap_or_else(|| {
            Arc::new(Host {
                authority: authority.into(),
                resilience: self.resilience.for_host(),
                held_until: Mutex::default(),
            })
        });
        if young.len() == GENERATION {
            *old = mem::take(young);
        }
        young.insert(host.authority.clone(), host.clone());
        latest.insert(host).clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_million_hosts_leave_a_bounded_map_that_still_knows_the_busy_one() {
        let hosts = Hosts::new(Resilience::default());
        let busy = hosts.get("busy");
        for number in 0..1_000_000 {
            hosts.get(&number.to_string());
            if number % 1000 == 0 {
                assert!(Arc::ptr_eq(&hosts.get("busy"), &busy));
            }
        }
        let Generations { young, old, .. } = &*lock(&hosts.generations);
        assert!(young.len() + old.len() <= 2 * GENERATION);
    }
}
