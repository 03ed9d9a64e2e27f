//! A batch write in which the items fared differently.

use std::any::Any;
use std::error::Error;
use std::sync::Mutex;
use std::{fmt, mem};

use super::{Failure, Stamp, Verdict};

/// Neighbours in a batch that share an outcome, and how many they are.
type Alike = (usize, Result<(), Failure>);

#[derive(Debug)]
struct Outcomes {
    runs: Vec<Alike>,
    /// A `Vec` of the outputs of the items that succeeded.
    outputs: Mutex<Box<dyn Any + Send>>,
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
        Self::unless_all(outcomes).map(drop)
    }

    /// As [`per_item`](Self::per_item), for items that each have an output.
    pub(crate) fn unless_all<T: Send + 'static>(
        outcomes: impl IntoIterator<Item = Result<T, Self>>,
    ) -> Result<Vec<T>, Self> {
        let (mut outcomes, mut first_failure) = (outcomes.into_iter(), None);
        let mut outputs = Vec::with_capacity(outcomes.size_hint().0);
        outputs.extend(
            outcomes
                .by_ref()
                .map_while(|outcome| (outcome.map_err(|it| first_failure = Some(it))).ok()),
        );
        let Some(first_failure) = first_failure else {
            return Ok(outputs);
        };
        let mut runs: Vec<Alike> = vec![(outputs.len(), Ok(())), (1, Err(first_failure))];
        runs.retain(|&(items, _)| items > 0);
        for outcome in outcomes {
            let outcome = outcome.map(|output| outputs.push(output));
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
        let worst = worst.expect("an item has failed").clone();
        let verdict = if runs.iter().any(|(_, outcome)| outcome.is_ok()) {
            Verdict::Unknown
        } else {
            worst.verdict()
        };
        let whole = Stamp::over(worst.into_verdict(verdict));
        let outputs = Mutex::new(Box::new(outputs) as Box<_>);
        Err(Self::with(
            Outcomes {
                runs,
                outputs,
                whole,
            },
            verdict,
        ))
    }

    /// What [`per_item`](Self::per_item) was given, if that was for a batch of this many items.
    pub(crate) fn outcomes(&self, items: usize) -> Option<&[Alike]> {
        let Outcomes { runs, .. } = self.as_ref().downcast_ref()?;
        (runs.iter().map(|(items, _)| items).sum::<usize>() == items).then_some(runs)
    }

    fn with_outputs<T: 'static, R>(
        &self,
        items: usize,
        with: impl FnOnce(&mut Vec<T>) -> R,
    ) -> Option<R> {
        self.outcomes(items)?;
        let Outcomes { outputs, .. } = self.as_ref().downcast_ref()?;
        outputs.lock().ok()?.downcast_mut().map(with)
    }

    /// Shows each item's outcome, and says whether it has those.
    pub(crate) fn for_each_item<T: 'static>(
        &self,
        items: usize,
        mut show: impl FnMut(Result<&T, &Self>),
    ) -> bool {
        let shown = self.with_outputs(items, |outputs| {
            let mut outputs = outputs.iter();
            for (count, outcome) in self.outcomes(items).unwrap_or_default() {
                match outcome {
                    Ok(()) => outputs.by_ref().take(*count).for_each(|it| show(Ok(it))),
                    Err(failure) => (0..*count).for_each(|_| show(Err(failure))),
                }
            }
        });
        shown.is_some()
    }

    /// Moves out the outputs of the items that succeeded. Without those it is one failure of them all.
    pub(crate) fn take_outputs<T: 'static>(self, items: usize, into: &mut impl Extend<T>) -> Self {
        let Some(runs) = self.outcomes(items) else {
            return self;
        };
        let successes = runs
            .iter()
            .filter(|it| it.1.is_ok())
            .map(|it| it.0)
            .sum::<usize>();
        let outputs = self.with_outputs(items, mem::take).unwrap_or_default();
        if outputs.len() != successes {
            let verdict = self.verdict();
            return Self::with(Stamp::over(self), verdict);
        }
        into.extend(outputs);
        self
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
