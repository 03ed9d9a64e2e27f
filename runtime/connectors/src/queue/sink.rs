//! The sink: each message of a batch has an outcome of its own, and only what is safe is repeated.

use std::fmt;
use std::sync::Arc;

use steadline::{BatchSink, Context, Failure, Marked, Setup, Verdict};
use tokio::time::{Instant, timeout};

use super::{Entry, Error, Outbox, Resilience, WIND_UP, cause, is_throttle};
use crate::broker::{Encoder, Ids};

/// The body of a sink made from a [`Queue`](super::Queue).
pub struct QueueSink<A: Outbox, T> {
    outbox: Arc<A>,
    resilience: Arc<Resilience>,
    encoder: Encoder<T>,
    duplicates: bool,
    connection: Option<A::Connection>,
}

type Outcomes = [Result<(), Failure>];

impl<A: Outbox, T> QueueSink<A, T> {
    pub(super) fn new(outbox: A, resilience: Resilience, encoder: Encoder<T>) -> Self {
        Self {
            outbox: Arc::new(outbox),
            resilience: Arc::new(resilience),
            encoder,
            duplicates: false,
            connection: None,
        }
    }

    /// Makes calls until one leaves a message to be sent again, which the rest must not overtake.
    ///
    /// `sent` counts the entries that have been handed over. The connection is held here meanwhile, so
    /// an attempt that is cut off takes it along.
    async fn attempt(
        &mut self,
        entries: &mut [Entry<A::Prepared>],
        sent: &mut usize,
    ) -> Result<(), Error> {
        let outbox = &*self.outbox;
        while *sent < entries.len() {
            let mut connection = match self.connection.take().filter(|it| outbox.is_open(it)) {
                Some(connection) => connection,
                None => outbox.connect().await?,
            };
            let rest = &mut entries[*sent..];
            let count = outbox.fit(rest).clamp(1, rest.len());
            *sent += count;
            let result = outbox.send(&mut connection, &mut rest[..count]).await;
            if result.as_ref().err().is_none_or(is_throttle) {
                self.connection = Some(connection);
            }
            result?;
            let mut trouble = None;
            for entry in &mut rest[..count] {
                match entry.outcome.get_or_insert(Ok(())) {
                    Err(error) if may_pass(error) => trouble = trouble.or(Some(error.clone())),
                    _ => {}
                }
            }
            trouble.map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    async fn deliver(&mut self, mut entries: Vec<Entry<A::Prepared>>, outcomes: &mut Outcomes) {
        let resilience = self.resilience.clone();
        // Keyed, since what may be repeated is decided here, for each message.
        let start = || resilience.sink.start_keyed();
        let mut call = start();
        while !entries.is_empty() {
            let (began, mut sent) = (Instant::now(), 0);
            let result = call.attempt(self.attempt(&mut entries, &mut sent)).await;
            let trouble = result.as_ref().err().map(cause);
            for entry in &mut entries[..sent] {
                entry.outcome = entry.outcome.take().or_else(|| trouble.clone().map(Err));
            }
            let progressed = entries.iter().any(|it| matches!(it.outcome, Some(Ok(()))));
            entries.retain_mut(|entry| match entry.outcome.take() {
                Some(Err(error)) if may_pass(&error) => {
                    if error.verdict() == Verdict::Transient {
                        entry.in_doubt_since.get_or_insert(began);
                    }
                    self.may_send(entry, &error, outcomes)
                }
                Some(outcome) => {
                    outcomes[entry.place] = outcome.map_err(Failure::from);
                    false
                }
                None => true,
            });

            let (Err(error), Some(trouble), false) = (result, trouble, entries.is_empty()) else {
                return;
            };
            // The call's own error may have been the last word on its entries, and says nothing of the rest.
            if sent > 0 && trouble.verdict() == Verdict::Permanent {
                call = start();
                continue;
            }
            call.nothing_landed();
            if let Err(error) = call.retry(error).await {
                let unsent = Failure::from(error);
                for entry in entries {
                    outcomes[entry.place] = Err(match entry.is_repeat() {
                        true => in_doubt(&trouble),
                        false => unsent.clone(),
                    });
                }
                return;
            } else if progressed {
                call = start();
            }
            entries.retain(|entry| self.may_send(entry, &trouble, outcomes));
        }
    }

    /// Whether sending it would do no harm. If it could, it is given its outcome.
    fn may_send(&self, entry: &Entry<A::Prepared>, why: &Error, outcomes: &mut Outcomes) -> bool {
        // The attempt to come must end within the queue's memory too.
        let memory = self.outbox.drops_repeats_for().mul_f32(0.8);
        let is_safe =
            self.duplicates || entry.in_doubt_since.is_none_or(|it| it.elapsed() < memory);
        if !is_safe {
            outcomes[entry.place] = Err(in_doubt(why));
        }
        is_safe
    }
}

fn may_pass(error: &Error) -> bool {
    matches!(
        error.verdict(),
        Verdict::Refused | Verdict::Throttled(_) | Verdict::Transient
    )
}

/// Each message gets a failure of its own, since clones of one count once against `max_failures`.
fn in_doubt(cause: &Error) -> Failure {
    match cause.verdict() {
        Verdict::Fatal => cause.clone().into(),
        _ => Marked::new(cause.clone(), Verdict::Unknown).into(),
    }
}

impl<A: Outbox, T: Sync + 'static> BatchSink for QueueSink<A, T> {
    type Item = T;

    async fn open(&mut self, setup: &Setup) -> Result<(), Failure> {
        self.resilience.check()?;
        // A letter that is in doubt would fail the run, and the next run would send it again.
        self.duplicates = setup.is_at_least_once() || self.encoder.is_for_letters;
        let outbox = &*self.outbox;
        self.connection = Some(self.resilience.opens.call(|| outbox.connect()).await?);
        Ok(())
    }

    fn scale(&self) -> impl FnMut(&T) -> usize + Send + use<A, T> + 'static {
        self.encoder.scale()
    }

    async fn write(&mut self, batch: &[T], cx: &Context) -> Result<(), Failure> {
        let mut outcomes = vec![Ok(()); batch.len()];
        let (mut entries, mut ids) = (Vec::with_capacity(batch.len()), Ids::new(cx));
        for (place, item) in batch.iter().enumerate() {
            let message = self.encoder.encode(item).map(|it| ids.give(place, it));
            match message.and_then(|it| Ok(self.outbox.prepare(it)?)) {
                Ok(message) => entries.push(Entry::new(place, message)),
                Err(failure) => outcomes[place] = Err(failure),
            }
        }
        self.deliver(entries, &mut outcomes).await;
        Failure::per_item(outcomes)
    }

    fn fork(&self) -> Option<Self> {
        Some(Self {
            outbox: self.outbox.clone(),
            resilience: self.resilience.clone(),
            encoder: self.encoder.clone(),
            duplicates: self.duplicates,
            connection: None,
        })
    }

    async fn close(&mut self, _: bool) -> Result<(), Failure> {
        if let Some(connection) = self.connection.take() {
            let _ = timeout(WIND_UP, self.outbox.close(connection)).await;
        }
        Ok(())
    }
}

impl<A: Outbox, T> fmt::Debug for QueueSink<A, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QueueSink").finish_non_exhaustive()
    }
}
