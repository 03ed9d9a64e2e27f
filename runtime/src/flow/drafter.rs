//! Encodes a batch while it is being gathered.

use std::any::Any;
use std::fmt;

use super::MAX_BYTES;
use crate::run::Draft;

type Add<T> = Box<dyn FnMut(&mut Draft, &[T]) -> usize + Send>;

/// Encodes the items of a batch as they arrive, while the batch before it is being written. A sink gives
/// one from [`BatchSink::drafter`](crate::BatchSink::drafter), and takes each result from
/// [`Context::draft`](crate::Context::draft).
pub struct Drafter<T> {
    pub(crate) add: Add<T>,
    pub(crate) terms: Terms,
}

/// How a draft's batch is gathered.
pub struct Terms {
    pub(crate) replaces_items: bool,
    pub(crate) max_bytes: usize,
    pub(crate) max_items: Box<dyn Fn() -> usize + Send>,
}

impl<T> Drafter<T> {
    /// `begin` makes an empty draft. `add` puts the next few items in it, and says how many
    /// [bytes](crate::BatchSink::bytes) they take. A batch that is split or sent again gets a new draft.
    pub fn new<D: Send + 'static>(
        mut begin: impl FnMut() -> D + Send + 'static,
        mut add: impl FnMut(&mut D, &[T]) -> usize + Send + 'static,
    ) -> Self {
        let add = move |draft: &mut Draft, items: &[T]| {
            let draft: &mut dyn Any = &mut **draft.get_or_insert_with(|| Box::new(begin()));
            add(draft.downcast_mut().expect("`begin` has made it"), items)
        };
        Self {
            add: Box::new(add),
            terms: Terms {
                replaces_items: false,
                max_bytes: MAX_BYTES,
                max_items: Box::new(|| usize::MAX),
            },
        }
    }

    /// Drops each item once it is in the draft, unless an option such as dead letters may need it again.
    /// That saves time and memory in a large batch. The sink's `write` may then be given an empty slice,
    /// and must not ask for an item to be sent again.
    #[must_use]
    pub fn replacing_items(mut self) -> Self {
        self.terms.replaces_items = true;
        self
    }

    /// Closes a batch once its draft has this many bytes. The default is 8 MiB.
    #[must_use]
    pub fn max_bytes(mut self, bytes: usize) -> Self {
        self.terms.max_bytes = bytes.max(1);
        self
    }

    /// Closes a batch at as many items as `items` says at the time, if that is less than the node's
    /// `batch`. It suits a sink that learns how many its service can take.
    #[must_use]
    pub fn max_items(mut self, items: impl Fn() -> usize + Send + 'static) -> Self {
        self.terms.max_items = Box::new(move || items().max(1));
        self
    }
}

impl<T> fmt::Debug for Drafter<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Drafter").finish_non_exhaustive()
    }
}
