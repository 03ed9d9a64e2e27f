//! An item whose write an earlier call has left in doubt.

use super::queue::History;
use super::{Action, Failed, Scheduler};
use crate::failure::Fault;
use crate::options::FailureAction;
use crate::run::RunErrorKind;
use crate::time::Clock;

impl Scheduler {
    /// The doubt says nothing of the service or the item, so no breaker or `max_failures` hears of it.
    pub(crate) fn found_in_doubt(&mut self, failed: Failed, clock: &mut Clock) {
        if let Some(Fault::Applied) = failed.failure.downcast_ref() {
            return (self.actions).push_back(Action::SetAside(failed, FailureAction::Skip));
        }
        self.in_doubt += 1;
        let action = self.config.on_item_failure;
        if self.config.permits(action, failed.failure.verdict()) {
            return self.actions.push_back(Action::SetAside(failed, action));
        }
        self.fail(failed.error(RunErrorKind::InDoubt), clock);
        self.queue.push(History::new(failed));
    }
}
