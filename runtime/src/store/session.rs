//! A run's use of its store. One task owns the connection, and makes one group of all the changes
//! that were asked for while it was busy with the last.

use std::future::poll_fn;
use std::mem;
use std::path::PathBuf;
use std::pin::{Pin, pin};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use foldhash::HashSet;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::sleep;

use super::{Change, Connection, Entry, Store};
use crate::failure::{Failure, catch_panic};
use crate::identity::Key;
use crate::sync::{Mutex, lock};

/// A run that has just been dropped or killed may hold its lock for a moment longer.
const LOCK_WAIT: (u32, Duration) = (40, Duration::from_millis(50));

type Opening = Pin<Box<dyn Future<Output = Result<Session, Failure>> + Send>>;

/// A [`Store`] of any type.
#[derive(Clone)]
pub(crate) struct Opener(Arc<dyn Fn(bool) -> Opening + Send + Sync>);

impl Opener {
    pub(crate) fn new(store: impl Store) -> Self {
        let store = Arc::new(store);
        Self(Arc::new(move |alone| {
            Box::pin(Session::open(store.clone(), alone))
        }))
    }

    pub(crate) fn open(&self, alone: bool) -> Opening {
        self.0(alone)
    }
}

pub(crate) struct Session {
    health: Arc<Health>,
    #[cfg_attr(not(feature = "checkpoint"), expect(dead_code))]
    pub(crate) files: Vec<PathBuf>,
    line: Mutex<Option<Line>>,
}

/// The way to the task that owns the connection. The store stays open, and locked, while one exists.
#[derive(Clone)]
pub(crate) struct Line {
    requests: mpsc::UnboundedSender<Request>,
    _open: watch::Receiver<()>,
}

type Answer<T> = oneshot::Sender<Result<T, Failure>>;

#[cfg_attr(not(feature = "checkpoint"), expect(dead_code))]
enum Request {
    Apply(Vec<(Key, Change)>, Answer<Vec<Option<Entry>>>),
    Load(Answer<Option<Vec<u8>>>),
    Save(Vec<u8>, Answer<()>),
    Trim(Answer<()>),
    Clear(Answer<()>),
    Add(Key, i64, Answer<i64>),
    Copies(Answer<u32>),
    End(Answer<()>),
}

/// The answer to a request, which is carried out whether or not this is awaited. Only an entry that
/// is [begun](Change::Begin) for nobody is taken back.
pub(crate) struct Reply<T>(oneshot::Receiver<Result<T, Failure>>);

impl<T> Future for Reply<T> {
    type Output = Result<T, Failure>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let closed = |_| Err(Failure::stated("the store has been closed"));
        (Pin::new(&mut self.0).poll(cx)).map(|reply| reply.unwrap_or_else(closed))
    }
}

impl Session {
    async fn open(store: Arc<impl Store>, alone: bool) -> Result<Self, Failure> {
        let kind = if alone { "checkpoint" } else { "store" };
        let name = format!("the {kind} {}", store.name());
        let mut waits = 0..LOCK_WAIT.0;
        let connection = loop {
            let opened = store.open(alone).await;
            match opened.map_err(|it| it.explain(&format!("{name} cannot be opened")))? {
                Some(connection) => break connection,
                None if waits.next().is_some() => sleep(LOCK_WAIT.1).await,
                None => return Err(Failure::stated(format!("{name} is in use by another run"))),
            }
        };
        let ((requests, queue), (open, _open)) = (mpsc::unbounded_channel(), watch::channel(()));
        let failure = OnceLock::new();
        let health = Arc::new(Health { name, failure });
        let server = Server {
            connection,
            health: health.clone(),
        };
        tokio::spawn(async move {
            let (mut serving, mut unwanted) = (pin!(server.serve(queue)), pin!(open.closed()));
            poll_fn(|cx| match unwanted.as_mut().poll(cx) {
                Poll::Pending => serving.as_mut().poll(cx),
                ready => ready,
            })
            .await;
        });
        Ok(Self {
            health,
            files: store.files(),
            line: Mutex::new(Some(Line { requests, _open })),
        })
    }

    /// The error with which the store has failed, if it has.
    pub(crate) fn check(&self) -> Result<(), Failure> {
        self.health.check()
    }

    pub(crate) fn refusal(&self, problem: &str) -> Failure {
        Failure::stated(format!("{} {problem}", self.health.name))
    }

    fn ask<T>(&self, request: impl FnOnce(Answer<T>) -> Request) -> Reply<T> {
        let (answer, reply) = oneshot::channel();
        if let Some(line) = &*lock(&self.line) {
            _ = line.requests.send(request(answer));
        }
        Reply(reply)
    }

    pub(crate) fn apply(&self, changes: Vec<(Key, Change)>) -> Reply<Vec<Option<Entry>>> {
        self.ask(|answer| Request::Apply(changes, answer))
    }

    pub(crate) fn trim(&self) -> Reply<()> {
        self.ask(Request::Trim)
    }

    pub(crate) fn clear(&self) -> Reply<()> {
        self.ask(Request::Clear)
    }

    pub(crate) fn add(&self, key: Key, amount: i64) -> Reply<i64> {
        self.ask(|answer| Request::Add(key, amount, answer))
    }

    pub(crate) fn copies(&self) -> Reply<u32> {
        self.ask(Request::Copies)
    }

    /// Closes the store once it has done what was asked of it.
    pub(crate) fn end(&self) -> Reply<()> {
        self.ask(Request::End)
    }

    /// Closes the store, whatever it is doing.
    pub(crate) fn abandon(&self) {
        lock(&self.line).take();
    }
}

#[cfg(feature = "checkpoint")]
impl Session {
    pub(crate) fn load(&self) -> Reply<Option<Vec<u8>>> {
        self.ask(Request::Load)
    }

    pub(crate) fn save(&self, checkpoint: Vec<u8>) -> Reply<()> {
        self.ask(|answer| Request::Save(checkpoint, answer))
    }

    /// Keeps other runs out, unless the store is closed already.
    pub(crate) fn hold(&self) -> Option<Line> {
        lock(&self.line).clone()
    }
}

struct Server<C> {
    connection: C,
    health: Arc<Health>,
}

struct Health {
    /// What messages call the store, as in "the checkpoint job.checkpoint".
    name: String,
    /// After an error nobody knows what the store holds, so it is asked nothing more.
    failure: OnceLock<Failure>,
}

impl<C: Connection> Server<C> {
    async fn serve(mut self, mut queue: mpsc::UnboundedReceiver<Request>) {
        let (mut requests, mut changes, mut askers) = (Vec::new(), Vec::new(), Vec::new());
        while queue.recv_many(&mut requests, usize::MAX).await > 0 {
            for request in requests.drain(..) {
                if !matches!(request, Request::Apply(..)) {
                    self.answer(&mut changes, &mut askers).await;
                }
                let (it, health) = (&mut self.connection, &self.health);
                match request {
                    Request::Apply(more, answer) => {
                        askers.push((more.len(), answer));
                        changes.extend(more);
                    }
                    Request::Load(to) => _ = to.send(health.guard("read", it.load()).await),
                    Request::Save(new, to) => {
                        _ = to.send(health.guard("written", it.save(new)).await)
                    }
                    Request::Trim(to) => _ = to.send(health.guard("written", it.trim()).await),
                    Request::Clear(to) => _ = to.send(health.guard("written", it.clear()).await),
                    Request::Add(key, amount, to) => {
                        _ = to.send(health.guard("written", it.add(key, amount)).await)
                    }
                    Request::Copies(to) => _ = to.send(health.guard("read", it.copies()).await),
                    Request::End(to) => {
                        drop(self.connection);
                        return drop(to.send(self.health.check()));
                    }
                }
            }
            self.answer(&mut changes, &mut askers).await;
        }
    }

    async fn answer(
        &mut self,
        changes: &mut Vec<(Key, Change)>,
        askers: &mut Vec<(usize, Answer<Vec<Option<Entry>>>)>,
    ) {
        let begins = |(key, change): &(Key, Change)| (*change == Change::Begin).then_some(*key);
        let (begun, mut first) = (Vec::from_iter(changes.iter().map(begins)), 0);
        let applied = apply(&mut self.connection, mem::take(changes));
        let found = self.health.guard("written", applied).await;
        let mut found = found.map(Vec::into_iter);
        for (count, answer) in askers.drain(..) {
            let own = found.as_mut().map(|all| all.take(count).collect());
            // A call that was cut off before it heard this has made no write, and never will.
            if let Err(Ok(unheard)) = answer.send(own.map_err(|failure| failure.clone())) {
                let made = (begun[first..].iter().zip(unheard)).filter(|(_, it)| it.is_none());
                changes.extend(made.filter_map(|(&key, _)| Some((key?, Change::Remove))));
            }
            first += count;
        }
        let taken_back = apply(&mut self.connection, mem::take(changes));
        _ = self.health.guard("written", taken_back).await;
    }
}

impl Health {
    fn check(&self) -> Result<(), Failure> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Makes `call` unless the store has failed. `verb` completes "the store cannot be …".
    async fn guard<T>(
        &self,
        verb: &str,
        call: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        self.check()?;
        catch_panic(call).await.flatten().map_err(|failure| {
            let failure = failure.explain(&format!("{} cannot be {verb}", self.name));
            self.failure.get_or_init(|| failure).clone()
        })
    }
}

/// A group ends before a key that it has already.
async fn apply(
    connection: &mut impl Connection,
    changes: Vec<(Key, Change)>,
) -> Result<Vec<Option<Entry>>, Failure> {
    let (mut found, mut changes) = (Vec::new(), changes.into_iter().peekable());
    while changes.peek().is_some() {
        let mut keys = HashSet::with_capacity_and_hasher(changes.len(), Default::default());
        let group = std::iter::from_fn(|| changes.next_if(|(key, _)| keys.insert(*key))).collect();
        let answers = connection.apply(group).await?;
        if answers.len() != keys.len() {
            return Err(Failure::stated("it did not answer each change once"));
        }
        found.extend(answers);
    }
    Ok(found)
}
