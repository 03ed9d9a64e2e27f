//! A queue with leases, as plain data. It goes by tokio's clock.

use std::time::Duration;

use steadline_connectors::broker::Message;
use tokio::time::Instant;

#[derive(Default)]
pub(crate) struct Model {
    pub(crate) jobs: Vec<Job>,
    receipts: u64,
}

pub(crate) struct Job {
    pub(crate) message: Message,
    pub(crate) deliveries: u32,
    receipt: u64,
    hidden_until: Instant,
}

impl Model {
    pub(crate) fn send(&mut self, message: Message) {
        self.jobs.push(Job {
            message,
            deliveries: 0,
            receipt: 0,
            hidden_until: Instant::now(),
        });
    }

    /// Each message with its receipt, and how often it has come before. No message passes a hidden one
    /// that has its key.
    pub(crate) fn receive(&mut self, room: usize, lease: Duration) -> Vec<(u64, Message, u32)> {
        let (now, mut busy, mut lot) = (Instant::now(), Vec::new(), Vec::new());
        for job in &mut self.jobs {
            if job.hidden_until > now {
                busy.extend(job.message.key.clone());
            } else if lot.len() < room
                && !busy.iter().any(|it| Some(it) == job.message.key.as_ref())
            {
                self.receipts += 1;
                (job.receipt, job.hidden_until) = (self.receipts, now + lease);
                lot.push((job.receipt, job.message.clone(), job.deliveries));
                job.deliveries += 1;
            }
        }
        lot
    }

    pub(crate) fn delete(&mut self, receipts: &[u64]) {
        self.jobs.retain(|it| !receipts.contains(&it.receipt));
    }

    /// Has each lease end after `time`, unless it has ended already.
    pub(crate) fn hide(&mut self, receipts: &[u64], time: Duration) -> Vec<Option<Duration>> {
        let now = Instant::now();
        let hide = |receipt: &u64| {
            let is_leased = |it: &&mut Job| it.receipt == *receipt && it.hidden_until > now;
            self.jobs.iter_mut().find(is_leased)?.hidden_until = now + time;
            Some(time)
        };
        receipts.iter().map(hide).collect()
    }

    pub(crate) fn hidden(&self) -> usize {
        let hidden = self
            .jobs
            .iter()
            .filter(|it| it.hidden_until > Instant::now());
        hidden.count()
    }
}
