//! The items of a batch that could not be encoded, and were left out of it.

use steadline::Failure;

use crate::Error;

/// Each with its place, in order.
#[derive(Default)]
pub(crate) struct Refused(Vec<(usize, Error)>);

impl Refused {
    #[cold]
    pub(crate) fn add(&mut self, place: usize, error: Error) {
        self.0.push((place, error));
    }

    pub(crate) fn first(&self) -> Option<usize> {
        self.0.first().map(|it| it.0)
    }

    pub(crate) fn leaves_any_of(&self, items: usize) -> bool {
        self.0.len() < items
    }

    /// The result of the batch, once the other items are written. Unless it `goes_on`, those after the
    /// first that was refused are not.
    pub(crate) fn outcome(self, items: usize, goes_on: bool) -> Result<(), Failure> {
        let Some((first, error)) = self.0.first().cloned() else {
            return Ok(());
        };
        let (mut refused, unwritten) = (self.0.into_iter().peekable(), Failure::from(error));
        Failure::per_item(
            (0..items).map(|place| match refused.next_if(|it| it.0 == place) {
                Some((_, error)) => Err(error.into()),
                None if place > first && !goes_on => Err(unwritten.clone()),
                None => Ok(()),
            }),
        )
    }
}
