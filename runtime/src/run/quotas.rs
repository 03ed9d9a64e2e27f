//! Keeps a run's quotas in step with its store: what the job has spent, and how many copies share.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::Journal;
use super::shared::Run;
use crate::failure::Failure;
use crate::identity::Identity;
use crate::resilience::Quota;

/// A crash forgets what was spent in this long, at most.
const INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Account {
    quota: Quota,
    /// Names its counter in the store, after the first node that uses the quota.
    name: Identity,
    /// How much of what this process has spent the store has been told.
    told: u64,
}

impl Account {
    pub(super) fn all<'a>(nodes: impl Iterator<Item = (&'a Quota, &'a str)>) -> Vec<Self> {
        let mut accounts = Vec::<Self>::new();
        for (quota, node) in nodes {
            if !accounts.iter().any(|it| it.quota.is(quota)) {
                accounts.push(Self {
                    name: Identity::from("the budget of").and(node),
                    told: quota.spent_here(),
                    quota: quota.clone(),
                });
            }
        }
        accounts
    }

    pub(super) async fn update(&mut self, journal: &Journal) -> Result<(), Failure> {
        if journal.is_shared() {
            self.quota.share_among(journal.store.copies().await?);
        }
        if self.quota.has_budget() {
            let spent = self.quota.spent_here();
            let news = spent
                .wrapping_sub(std::mem::replace(&mut self.told, spent))
                .cast_signed();
            let total = journal.count(self.name, news).await?;
            self.quota
                .set_spent_elsewhere(total.saturating_sub_unsigned(spent));
        }
        Ok(())
    }
}

impl Run {
    pub(super) async fn update_quotas(&self) {
        if let Some(journal) = &self.journal {
            for account in &mut *self.accounts.lock().await {
                self.check_store(account.update(journal).await);
            }
        }
    }

    pub(super) async fn update_quotas_regularly(self: Arc<Self>) {
        loop {
            sleep(INTERVAL).await;
            self.update_quotas().await;
        }
    }
}
