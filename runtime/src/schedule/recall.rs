//! An item that an earlier call has left in doubt, or set aside.

use super::queue::History;
use super::{Action, Failed, Scheduler};
use crate::failure::{Fault, Verdict};
use crate::options::FailureAction;
use crate::run::RunErrorKind;
use crate::time::Clock;

impl Scheduler {
    /// That says nothing new of the service or the item, so no breaker or `max_failures` hears of it.
    pub(crate) fn found_in_doubt(&mut self, failed: Failed, clock: &mut Clock) {
        if let Some(Fault::Applied) = failed.failure.downcast_ref() {
            return (self.actions).push_back(Action::SetAside(failed, FailureAction::Skip));
        }
        self.in_doubt += u64::from(failed.failure.verdict() == Verdict::Unknown);
        let action = self.config.on_item_failure;
        if self.config.permits(action, failed.failure.verdict()) {
            return self.actions.push_back(Action::SetAside(failed, action));
        }
        self.fail(failed.error(RunErrorKind::InDoubt), clock);
        self.queue.push(History::new(failed));
    }
}
