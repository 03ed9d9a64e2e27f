//! The user's own verdicts, which a policy asks before any other.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use crate::failure::{Failure, Verdict};

type Rule = Arc<dyn Fn(&Failure) -> Option<Verdict> + Send + Sync>;

#[derive(Clone)]
pub(super) struct Rules {
    /// Shared, so that cloning a policy allocates nothing.
    newest_last: Option<Arc<Vec<Rule>>>,
    /// What none of them knows is not repeated.
    pub(super) exclusive: bool,
}

impl Rules {
    pub(super) const fn new(exclusive: bool) -> Self {
        Self {
            newest_last: None,
            exclusive,
        }
    }

    pub(super) fn add<E: Error + 'static>(
        &mut self,
        rule: impl Fn(&E) -> Option<Verdict> + Send + Sync + 'static,
    ) {
        let rules = Arc::make_mut(self.newest_last.get_or_insert_default());
        rules.push(Arc::new(move |failure| rule(failure.downcast_ref()?)));
    }

    pub(super) fn ask(&self, failure: &Failure) -> Option<Verdict> {
        if matches!(failure.verdict(), Verdict::Exhausted | Verdict::Unknown) {
            return None;
        }
        self.newest_last
            .as_ref()?
            .iter()
            .rev()
            .find_map(|rule| rule(failure))
    }
}

impl fmt::Debug for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rules").finish_non_exhaustive()
    }
}
