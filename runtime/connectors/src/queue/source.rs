//! The source: a queue's messages, through any number of connections.

use std::sync::Arc;
use std::{fmt, mem};

use steadline::{Failure, Output, Settlement, Setup, Source};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::fetch::Fetcher;
use super::intake::{Intake, Seen};
use super::session::{Limits, Session};
use super::{Error, Inbox, Resilience, WIND_UP};
use crate::broker::{Decoder, Message};

/// The body of a source made from a [`Queue`](super::Queue).
pub struct QueueSource<A: Inbox, T> {
    session: Arc<Session<A>>,
    fetcher: Fetcher<A>,
    decoder: Decoder<T>,
    /// It outlives `read`, since the pipeline holds messages for a while after that.
    keeper: JoinSet<()>,
}

impl<A: Inbox, T> QueueSource<A, T> {
    pub(super) fn new(
        inbox: A,
        resilience: Resilience,
        limits: Limits,
        decoder: Decoder<T>,
    ) -> Self {
        let session = Arc::new(Session::new(inbox, resilience, limits));
        Self {
            fetcher: Fetcher::new(session.clone()),
            session,
            decoder,
            keeper: JoinSet::new(),
        }
    }
}

impl<A: Inbox, T: Send + 'static> Source for QueueSource<A, T> {
    type Item = T;
    type Raw = Message;

    async fn open(&mut self, _: &Setup) -> Result<(), Failure> {
        Ok(self.session.open().await?)
    }

    async fn read(&mut self, out: &mut Output<T, Message>) -> Result<(), Failure> {
        let shared = self.session.clone();
        let out = out.track(move |ids, settlement| {
            let session = shared.clone();
            async move {
                if settlement == Settlement::Settled {
                    return session.acknowledge(ids).await;
                }
                session.lock().held.abandon(&ids);
                session.changed.notify_one();
                Ok(())
            }
        });
        let session = &*self.session;
        session.lock().held.revoker = Some(out.revoker());
        self.keeper.spawn(self.session.clone().keep_leases());
        let mut intake = Intake {
            session,
            fetcher: &mut self.fetcher,
            decoder: &self.decoder,
            out: out.limited_to(session.prefetch()),
            outage: session.resilience.source.start(),
            seen: Seen::default(),
        };
        intake.run().await
    }

    async fn close(&mut self, _: bool) -> Result<(), Failure> {
        let session = &*self.session;
        let fetcher = mem::replace(&mut self.fetcher, Fetcher::new(self.session.clone()));
        // A return counts against a message that was never looked at, too.
        let worn = session.lock().thresholds.worn;
        let stop = async {
            for it in fetcher.stop().await?.iter().filter(|it| it.returns >= worn) {
                session.put_back(it, false).await?;
                session.acknowledge(vec![it.id]).await?;
            }
            Ok::<_, Error>(())
        };
        let _ = timeout(WIND_UP, stop).await;
        self.keeper.shutdown().await;
        let _ = timeout(WIND_UP, session.release()).await;
        let _ = timeout(WIND_UP, session.close()).await;
        Ok(())
    }
}

impl<A: Inbox, T> fmt::Debug for QueueSource<A, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QueueSource").finish_non_exhaustive()
    }
}
