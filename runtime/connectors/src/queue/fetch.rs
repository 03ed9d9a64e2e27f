//! Keeps receives under way, as many as the pipeline can use, and rides out their failures.
//!
//! Each is a task of its own. What it brings is therefore held, and has its lease renewed, while the
//! pipeline is paused; and a stop, which drops the source's body, does not drop it.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use steadline::{Call, Verdict};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use super::held::{Fetched, Id, Lot};
use super::session::{Session, Trouble};
use super::{Error, Inbox};

/// A connection that is lost sooner than this, having brought nothing new, did not end the outage.
const HEALTHY: Duration = Duration::from_secs(2);

/// How long a source waits at its prefetch before it says so.
const STALL: Duration = Duration::from_secs(30);

struct Received {
    result: Result<Lot, Trouble>,
    room: usize,
    took: Duration,
    ended: Instant,
    /// How many failures had been counted when it began.
    failures: u64,
}

pub(super) struct Fetcher<A: Inbox> {
    session: Arc<Session<A>>,
    ready: VecDeque<Fetched>,
    /// Those that need only be acknowledged.
    done: Vec<Id>,
    receives: JoinSet<Received>,
    /// How many messages the receives may bring.
    asked: usize,
    /// How many receives there should be. It grows while they are well filled, and the pipeline takes them
    /// faster than they come.
    width: usize,
    /// The last message was a suspect, or there has been none. Each that is taken along with a message
    /// that ends the run comes nearer to the queue's limit, so they are taken singly.
    is_wary: bool,
    failures: u64,
    /// When the wait after the last failure ended.
    resumed: Instant,
}

impl<A: Inbox> Fetcher<A> {
    pub(super) fn new(session: Arc<Session<A>>) -> Self {
        Self {
            session,
            ready: VecDeque::new(),
            done: Vec::new(),
            receives: JoinSet::new(),
            asked: 0,
            width: 1,
            is_wary: true,
            failures: 0,
            resumed: Instant::now(),
        }
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<Fetched> {
        self.ready.pop_front()
    }

    /// Waits until there is something to [`pop`](Self::pop). It may be dropped at any point.
    pub(super) async fn fill<'a>(
        &mut self,
        session: &'a Session<A>,
        outage: &mut Call<'a>,
    ) -> Result<(), Error> {
        loop {
            if !self.done.is_empty() {
                session.acknowledge(self.done.clone()).await?;
                self.done.clear();
            }
            if !self.ready.is_empty() {
                return Ok(());
            }
            let trouble = session.lock().trouble.take();
            let trouble = match trouble {
                Some(trouble) => trouble,
                None => match self.next().await? {
                    Some(Received {
                        result: Ok(lot), ..
                    }) => {
                        let is_news = lot.size == 0 || lot.new.iter().any(|it| it.returns == 0);
                        if is_news || !A::ENDS_WITH_CONNECTION {
                            *outage = session.resilience.source.start();
                        }
                        self.take(lot);
                        continue;
                    }
                    // Receives that fail together are one failure.
                    Some(Received {
                        result: Err(trouble),
                        failures,
                        ..
                    }) if failures == self.failures => trouble,
                    _ => continue,
                },
            };
            (self.failures, self.width) = (self.failures + 1, 1);
            if A::ENDS_WITH_CONNECTION {
                self.receives.abort_all();
                self.gather().await;
                if trouble.age.min(self.resumed.elapsed()) >= HEALTHY {
                    *outage = session.resilience.source.start();
                }
            }
            let Err(error) = outage
                .attempt(ready(Err::<Infallible, _>(trouble.error)))
                .await;
            outage.retry(error).await?;
            self.resumed = Instant::now();
        }
    }

    /// The next receive to end, or `None` if something else has changed first.
    async fn next(&mut self) -> Result<Option<Received>, Error> {
        self.launch();
        if self.receives.is_empty() {
            if timeout(STALL, self.session.changed.notified())
                .await
                .is_err()
            {
                tracing::warn!(
                    prefetch = self.session.prefetch(),
                    "the pipeline holds the whole prefetch and settles none of it; if it is \
                     filling a window, raise `prefetch`"
                );
                self.session.changed.notified().await;
            }
            return Ok(None);
        }
        let joined = tokio::select! {
            biased;
            Some(joined) = self.receives.join_next() => joined,
            () = self.session.changed.notified() => return Ok(None),
        };
        let received = joined.map_err(|_| Error::new(Verdict::Fatal, "`receive` panicked"))?;
        self.asked -= received.room;
        let is_wanted = received.ended.elapsed() <= received.took;
        self.width = match &received.result {
            Ok(lot) if 2 * lot.size >= A::BATCH && is_wanted => (self.width + 1).min(A::CALLS),
            Ok(lot) if lot.size > 0 => (self.width - 1).max(1),
            _ => 1,
        };
        Ok(Some(received))
    }

    fn launch(&mut self) {
        let (width, batch) = match self.is_wary {
            true => (1, 1),
            false => (self.width, A::BATCH),
        };
        while self.receives.len() < width {
            let taken = self.session.lock().held.leased() + self.asked;
            let room = self.session.prefetch().saturating_sub(taken).min(batch);
            if room == 0 {
                return;
            }
            let (session, failures) = (self.session.clone(), self.failures);
            self.asked += room;
            self.receives.spawn(async move {
                let began = Instant::now();
                let (result, ended) = (session.receive(room).await, Instant::now());
                Received {
                    result,
                    room,
                    took: ended - began,
                    ended,
                    failures,
                }
            });
        }
    }

    fn take(&mut self, mut lot: Lot) {
        let suspect = self.session.lock().thresholds.suspect;
        if !lot.new.is_empty() {
            self.is_wary = (lot.new.iter()).any(|it| it.returns >= suspect || it.is_last_try);
        }
        // Where there is no order to keep, the likeliest to end the run goes last.
        if self.is_wary && lot.new.iter().all(|it| it.message.key.is_none()) {
            lot.new.sort_by_key(|it| it.returns);
        }
        self.ready.extend(lot.new);
        self.done.extend(lot.done);
        // A lone receive begins only once the pipeline has taken everything, which its client may rely on.
        if A::CALLS > 1 && !self.is_wary {
            self.launch();
        }
    }

    /// Waits for the receives that are under way.
    async fn gather(&mut self) {
        while let Some(joined) = self.receives.join_next().await {
            if let Ok(Received {
                result: Ok(lot), ..
            }) = joined
            {
                self.ready.extend(lot.new);
                self.done.extend(lot.done);
            }
        }
        self.asked = 0;
    }

    /// Ends the receives, and returns what was never passed on.
    pub(super) async fn stop(mut self) -> Result<Vec<Fetched>, Error> {
        if A::ENDS_WITH_CONNECTION {
            self.receives.abort_all();
        }
        self.gather().await;
        let ahead = self.session.drain().await;
        self.done.extend(ahead.done);
        self.session.acknowledge(self.done).await?;
        Ok(self.ready.into_iter().chain(ahead.new).collect())
    }
}
