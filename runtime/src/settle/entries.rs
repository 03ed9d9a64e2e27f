//! Values that are kept until the last claim on them is released.

use super::Claim;

pub(super) struct Entries<T> {
    entries: Vec<Entry<T>>,
    free: Vec<u32>,
    issued: u64,
}

struct Entry<T> {
    value: Option<T>,
    claims: u64,
    order: u64,
}

impl<T> Entries<T> {
    pub(super) fn insert(&mut self, value: T) -> u32 {
        self.issued += 1;
        let entry = Entry {
            value: Some(value),
            claims: 1,
            order: self.issued,
        };
        if let Some(place) = self.free.pop() {
            self.entries[place as usize] = entry;
            return place;
        }
        self.entries.push(entry);
        u32::try_from(self.entries.len() - 1).expect("fewer than 2^32 unsettled items")
    }

    pub(super) fn get(&self, entry: u32) -> Option<&T> {
        self.entries.get(entry as usize)?.value.as_ref()
    }

    pub(super) fn get_mut(&mut self, entry: u32) -> Option<&mut T> {
        self.entries.get_mut(entry as usize)?.value.as_mut()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        ((0..).zip(&self.entries)).filter_map(|(entry, it)| Some((entry, it.value.as_ref()?)))
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len() - self.free.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(super) fn hold(&mut self, claims: &[Claim]) {
        for claim in claims {
            self.entries[claim.entry as usize].claims += 1;
        }
    }

    pub(super) fn release(&mut self, claims: &[Claim], mut freed: impl FnMut(u32, T)) {
        for claim in claims {
            let entry = &mut self.entries[claim.entry as usize];
            entry.claims -= 1;
            if let Some(value) = entry.value.take_if(|_| entry.claims == 0) {
                self.free.push(claim.entry);
                freed(claim.entry, value);
            }
        }
    }

    /// What is left, oldest first.
    pub(super) fn into_values(mut self) -> Vec<T> {
        self.entries.sort_unstable_by_key(|entry| entry.order);
        let values = self.entries.into_iter().filter_map(|entry| entry.value);
        values.collect()
    }
}

impl<T> Default for Entries<T> {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            free: Vec::new(),
            issued: 0,
        }
    }
}
