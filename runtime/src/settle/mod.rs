//! Settlement: how a source learns that everything that came from an item is done.
//!
//! An item that its source tracks travels with a [`Claim`] on an entry in a book. Flattening adds
//! claims, batching gathers them into a group, and writing, skipping or filtering releases them.
//! When an entry's last claim is released, its token goes back to the source. A claim that is merely
//! dropped releases nothing, so no fault can settle an item early.

mod entries;
mod tokens;

use std::collections::HashMap;

use entries::Entries;
pub use tokens::Settlement;
pub(crate) use tokens::Tokens;

use crate::error::Unwritten;
use crate::identity::Identity;
use crate::sync::{Arc, Mutex, lock};

/// What travels beside an item that has an identity or is tracked.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ticket {
    pub(crate) identity: Option<Identity>,
    pub(crate) claim: Option<Claim>,
    /// Its source item's place in the job, if there is a checkpoint.
    pub(crate) ordinal: u64,
    /// The ordinal alone does not name this item.
    #[cfg_attr(not(feature = "checkpoint"), expect(dead_code))]
    pub(crate) derived: bool,
}

impl Ticket {
    /// The ticket of one of several items that come from this one.
    pub(crate) fn part(self, part: impl Into<Identity>) -> Self {
        Self {
            identity: self.identity.map(|whole| whole.and(part)),
            derived: true,
            ..self
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Claim {
    book: u32,
    pub(crate) entry: u32,
}

impl Claim {
    #[cfg(feature = "checkpoint")]
    pub(crate) fn in_journal(ordinal: u64) -> Self {
        let (book, entry) = (JOURNAL, ordinal as u32);
        Self { book, entry }
    }
}

pub(crate) fn claim_of(ticket: Option<Ticket>) -> Option<Claim> {
    ticket?.claim
}

pub(crate) fn claims_of(tickets: &[Option<Ticket>]) -> impl Iterator<Item = Claim> {
    tickets.iter().filter_map(|ticket| ticket.as_ref()?.claim)
}

/// The entries of one tracker, whatever its type of token.
pub(crate) trait Book: Send + Sync {
    fn hold(&self, claims: &[Claim]);
    fn release(&self, claims: &[Claim]);
    fn abandon(&self);

    /// The items will be written as one.
    fn tie(&self, _claims: &[Claim]) {}
}

/// Several claims that are released together.
struct Group {
    claims: Vec<Claim>,
    letter: Option<Unwritten>,
}

const GROUPS: u32 = 0;
const JOURNAL: u32 = u32::MAX;

/// Every book of one run.
pub(crate) struct Ledger {
    journal: Option<Arc<dyn Book>>,
    books: Mutex<Books>,
    groups: Mutex<Entries<Group>>,
}

#[derive(Default)]
struct Books {
    open: HashMap<u32, Arc<dyn Book>>,
    last: u32,
}

impl Ledger {
    pub(crate) fn new(journal: Option<Arc<dyn Book>>) -> Self {
        Self {
            journal,
            books: Mutex::default(),
            groups: Mutex::default(),
        }
    }

    pub(crate) fn open<K: Send + 'static>(&self) -> Arc<Tokens<K>> {
        let mut books = lock(&self.books);
        books.last += 1;
        let number = books.last;
        let tokens = Arc::new(Tokens::new(number));
        books.open.insert(number, tokens.clone());
        tokens
    }

    pub(crate) fn forget<K>(&self, tokens: &Tokens<K>) {
        lock(&self.books).open.remove(&tokens.number());
    }

    /// One claim that stands for all of `claims`.
    pub(crate) fn group(&self, claims: Vec<Claim>) -> Option<Claim> {
        match claims[..] {
            [] => None,
            [only] => Some(only),
            _ => {
                if let Some(journal) = &self.journal {
                    journal.tie(&self.positions(&claims));
                }
                Some(self.insert(claims, None))
            }
        }
    }

    /// The claims on positions among `claims`, and within the groups among them.
    fn positions(&self, claims: &[Claim]) -> Vec<Claim> {
        let (groups, mut unseen) = (lock(&self.groups), claims.to_vec());
        let mut positions = Vec::with_capacity(claims.len());
        while let Some(claim) = unseen.pop() {
            match claim.book {
                JOURNAL => positions.push(claim),
                GROUPS => unseen.extend(groups.get(claim.entry).iter().flat_map(|it| &it.claims)),
                _ => {}
            }
        }
        positions
    }

    /// Whether releasing `claim` can hand a token back to a source.
    pub(crate) fn holds_token(&self, claim: Claim) -> bool {
        let (groups, mut unseen) = (lock(&self.groups), vec![claim]);
        while let Some(claim) = unseen.pop() {
            match claim.book {
                JOURNAL => {}
                GROUPS => unseen.extend(groups.get(claim.entry).iter().flat_map(|it| &it.claims)),
                _ => return true,
            }
        }
        false
    }

    /// The claim of a dead letter. It remembers the failure, in case the letter cannot be written.
    pub(crate) fn letter(&self, item: Option<Claim>, letter: Unwritten) -> Claim {
        self.insert(item.into_iter().collect(), Some(letter))
    }

    pub(crate) fn unwritten(&self, claim: Claim) -> Option<Unwritten> {
        let groups = (claim.book == GROUPS).then(|| lock(&self.groups))?;
        groups.get(claim.entry)?.letter.clone()
    }

    fn insert(&self, claims: Vec<Claim>, letter: Option<Unwritten>) -> Claim {
        let entry = lock(&self.groups).insert(Group { claims, letter });
        let book = GROUPS;
        Claim { book, entry }
    }

    /// Makes a second copy of each claim valid. This must precede handing the copy on.
    pub(crate) fn hold(&self, claims: &[Claim]) {
        for claims in claims.chunk_by(|a, b| a.book == b.book) {
            if claims[0].book == GROUPS {
                lock(&self.groups).hold(claims);
            } else if let Some(book) = self.book(claims[0].book) {
                book.hold(claims);
            }
        }
    }

    pub(crate) fn release(&self, claims: &[Claim]) {
        let mut freed = Vec::new();
        for claims in claims.chunk_by(|a, b| a.book == b.book) {
            if claims[0].book == GROUPS {
                lock(&self.groups).release(claims, |group| freed.extend(group.claims));
            } else if let Some(book) = self.book(claims[0].book) {
                book.release(claims);
            }
        }
        if !freed.is_empty() {
            self.release(&freed);
        }
    }

    /// Hands back every token that is still out. No node is running by now.
    pub(crate) fn abandon(&self) {
        let books: Vec<_> = lock(&self.books).open.values().cloned().collect();
        books.iter().for_each(|book| book.abandon());
    }

    fn book(&self, number: u32) -> Option<Arc<dyn Book>> {
        match number {
            JOURNAL => self.journal.clone(),
            _ => lock(&self.books).open.get(&number).cloned(),
        }
    }
}
