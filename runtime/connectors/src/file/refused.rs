//! The items of a batch that could not be encoded, and were left out of it.

use steadline::Failure;

use crate::Error;

/// Each with its place, in order.
#[derive(Default)]
pub(crate) struct Refused(Vec<(usize, Failure)>);

impl Refused {
    #[cold]
    pub(crate) fn add(&mut self, place: usize, error: Error) {
        self.0.push((place, error.into()));
    }

    pub(crate) fn leaves_any_of(&self, items: usize) -> bool {
        self.0.len() < items
    }

    /// The result of the batch, once the other items are written.
    pub(crate) fn outcome(self, items: usize) -> Result<(), Failure> {
        if self.0.is_empty() {
            return Ok(());
        }
        let mut refused = self.0.into_iter().peekable();
        let mut failure = |place| refused.next_if(|it| it.0 == place);
        Failure::per_item((0..items).map(|it| failure(it).map_or(Ok(()), |it| Err(it.1))))
    }
}
