//! A batch write in which the items fared differently.

use std::error::Error;
use std::fmt;

use super::{Failure, Stamp, Verdict};

/// Neighbours in a batch that share an outcome, and how many they are.
type Alike = (usize, Result<(), Failure>);

#[derive(Debug)]
struct Outcomes {
    runs: Vec<Alike>,
    /// What they come to as one failure. It is a mark, so that it is found again after wrapping.
    whole: Stamp,
}

impl Failure {
    /// The result of a batch write that has an outcome for each of its items, in their order.
    ///
    /// When a sink returns it, the items that are `Ok` are settled, and each of the others meets
    /// `on_item_failure` with its own verdict. Neighbours that hold clones of one failure count as
    /// one failed write.
    ///
    /// Anywhere else, or if the outcomes are not as many as the items, it is one failure of the
    /// whole call. That is [`Verdict::Unknown`] if any item was written, so nothing repeats it.
    ///
    /// # Errors
    ///
    /// If any outcome is an error.
    pub fn per_item(outcomes: impl IntoIterator<Item = Result<(), Self>>) -> Result<(), Self> {
        let mut runs: Vec<Alike> = Vec::new();
        for outcome in outcomes {
            match (runs.last_mut(), &outcome) {
                (Some((items, Ok(()))), Ok(())) => *items += 1,
                (Some((items, Err(last))), Err(next)) if last.is_clone_of(next) => *items += 1,
                _ => runs.push((1, outcome)),
            }
        }
        let failures = runs.iter().filter_map(|(_, it)| it.as_ref().err());
        let worst = failures.min_by_key(|failure| match failure.verdict() {
            Verdict::Unknown => 0,
            Verdict::Fatal => 1,
            Verdict::Transient | Verdict::Exhausted | Verdict::Broken => 2,
            Verdict::Refused | Verdict::Throttled(_) => 3,
            Verdict::Unusable | Verdict::Permanent => 4,
        });
        let Some(worst) = worst.cloned() else {
            return Ok(());
        };
        let verdict = if runs.iter().any(|(_, outcome)| outcome.is_ok()) {
            Verdict::Unknown
        } else {
            worst.verdict()
        };
        let whole = Stamp::over(worst.into_verdict(verdict));
        Err(Self::with(Outcomes { runs, whole }, verdict))
    }

    /// What [`per_item`](Self::per_item) was given, if that was for a batch of this many items.
    pub(crate) fn outcomes(&self, items: usize) -> Option<&[Alike]> {
        let Outcomes { runs, .. } = self.as_ref().downcast_ref()?;
        (runs.iter().map(|(items, _)| items).sum::<usize>() == items).then_some(runs)
    }
}

impl fmt::Display for Outcomes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("some items of the batch were not written")
    }
}

impl Error for Outcomes {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.whole)
    }
}
