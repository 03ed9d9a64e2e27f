//! A sink that writes each row once. Each batch is one transaction, unless it has bad rows.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::join;
use steadline::{Context, Failure, Setup, Verdict, WritePolicy};
use tokio::time::Instant;

use super::places::{Places, Record};
use super::references::References;
use super::search::{Failed, Refusal, Search};
use super::{Engine, Gives, Problem, attempts};
use crate::Error;

/// How many rows a batch has unless the node says.
pub(crate) const BATCH: usize = 5_000;

/// A transaction that looks for bad rows takes no further part after this long, so that it ends well
/// within its attempt's time.
const SEARCH_TIME: Duration = Duration::from_millis(250);

/// Nor after it has written this many. PostgreSQL slows every session while a transaction has over 64.
const SEARCH_PARTS: usize = 60;

/// The places of some of the columns that a sink writes.
pub(crate) type Key = Vec<usize>;

/// The rows of a batch that must not be sent, each with the reason.
pub(crate) type Unfit = BTreeMap<usize, Error>;

/// The rows of a batch, each known by its item's place in it.
pub(crate) trait Rows: Send + Sync + 'static {
    fn count(&self) -> usize;

    /// A digest of a row's values, which is the same in every run.
    fn digest(&self, row: usize) -> u64;

    /// What a row has in `key`, to compare. `None` if that holds a NULL, and so equals no other.
    fn value(&self, row: usize, key: &Key) -> Option<Vec<Vec<u8>>>;
}

/// Writes to one table.
pub(crate) trait Writer: Send + Sync + 'static {
    type Engine: Engine;
    type Rows: Rows;

    fn write(
        &self,
        tx: &<Self::Engine as Engine>::Tx,
        batch: &Self::Rows,
        rows: &[usize],
    ) -> impl Gives<Result<(), Failure>>;

    /// Comes before the first [`try_write`](Self::try_write) of a transaction.
    fn begin_tries(&self, _tx: &<Self::Engine as Engine>::Tx) -> impl Gives<Result<(), Failure>> {
        async { Ok(()) }
    }

    /// As [`write`](Self::write), but the transaction goes on after a refusal.
    fn try_write(
        &self,
        tx: &<Self::Engine as Engine>::Tx,
        batch: &Self::Rows,
        rows: &[usize],
    ) -> impl Gives<Result<Option<Refusal>, Failure>>;

    /// Which of the rows of a write `error` seems to be about, if it says.
    fn row_named_by(_error: &Error) -> Option<usize> {
        None
    }

    /// Whether one of the rows brought on `error`, so that others could succeed.
    fn is_about_a_row(error: &Error) -> bool;

    /// Whether a row refers to one that is not there.
    fn lacks_a_parent(error: &Error) -> bool;

    /// Fails if a change to the table explains `error`. With `blames_a_row`, a row fails otherwise.
    fn rule_out_table(
        &self,
        _db: &Self::Engine,
        _error: &Error,
        _blames_a_row: bool,
    ) -> impl Gives<Result<(), Error>> {
        async { Ok(()) }
    }
}

/// What a connector has found out about a table.
pub(crate) struct Described<W> {
    pub(crate) writer: W,
    pub(crate) references: Option<References>,
    /// The unique keys that keep out a row which is written again.
    pub(crate) keys: Vec<Key>,
}

pub(crate) struct OpenSink<W: Writer> {
    db: W::Engine,
    table: Described<W>,
    /// A resumed job would not know its rows by their places.
    is_obscured: bool,
    at_least_once: bool,
    /// The node goes on after a bad row. Otherwise no later row may be written.
    sets_aside: bool,
    places: Option<Places>,
}

/// One batch on its way to the table.
struct Batch<'a, W: Writer> {
    sink: &'a OpenSink<W>,
    rows: W::Rows,
    cx: &'a Context,
}

/// What becomes of a row whose key is in the table already.
#[derive(Debug, Clone)]
pub enum OnConflict {
    /// It fails.
    Fail,
    /// It is left out.
    Ignore,
    /// It updates the stored row. If it collides on another unique index, it fails.
    Update {
        /// The columns of a unique index.
        key: Vec<String>,
        /// A stored row that has a higher value in this column is kept. NULL is the lowest.
        version: Option<String>,
    },
}

impl OnConflict {
    pub(crate) fn check(&self, columns: &[String]) -> Result<(), Error> {
        let problem = match self {
            Self::Update { key, .. }
                if key.is_empty() || !key.iter().all(|it| columns.contains(it)) =>
            {
                "the key of an upsert must be one or more of its columns"
            }
            Self::Update {
                key,
                version: Some(it),
            } if !columns.contains(it) || key.contains(it) => {
                "the version of an upsert must be one of its columns, outside its key"
            }
            _ if columns.is_empty() => "a sink needs at least one column",
            _ => return Ok(()),
        };
        Err(Error::setting(problem))
    }
}

impl<W: Writer> OpenSink<W> {
    pub(crate) async fn new(
        db: W::Engine,
        table: Described<W>,
        setup: &Setup,
        at_least_once: bool,
    ) -> Result<Self, Failure> {
        let (resume, at_least_once) = (setup.resume(), at_least_once || setup.is_at_least_once());
        let obscured_by = (resume.as_ref()).and_then(|it| it.places_obscured_by(setup.node()));
        let obscured_by = obscured_by.filter(|_| !at_least_once);
        if let Some(node) = obscured_by.filter(|_| table.keys.is_empty()) {
            return Err(Problem::WouldRepeat(node.to_owned()).fatal().into());
        }
        let is_obscured = obscured_by.is_some();
        let places = match resume {
            Some(resume) => Some(Places::load(&db, resume, setup.node(), at_least_once).await?),
            None => None,
        };
        if let Some(places) = places.as_ref().filter(|_| !at_least_once) {
            setup.recognise(places.recogniser());
        }
        Ok(Self {
            db,
            table,
            is_obscured,
            at_least_once,
            sets_aside: setup.sets_items_aside(),
            places,
        })
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn writer(&self) -> &W {
        &self.table.writer
    }

    /// No row is written after a bad one, unless the node sets items aside or rows may refer to later ones.
    pub(crate) async fn write(
        &self,
        batch: W::Rows,
        mut unfit: Unfit,
        cx: &Context,
    ) -> Result<(), Failure> {
        let mut rows = match &self.places {
            Some(written) => written.unwritten(&batch, cx)?,
            None => Vec::from_iter(0..batch.count()),
        };
        if rows.is_empty() {
            return Ok(());
        }
        if self.is_obscured || (cx.is_tracked() && !self.at_least_once) {
            match &self.table.keys[..] {
                [] => cx.begin_write().await?,
                keys => require_one_of(keys, &batch, &mut unfit),
            }
        }
        let goes_on = self.sets_aside || self.table.references.is_some();
        let mut failed = Failed::new();
        for (row, error) in unfit {
            let Ok(place) = rows.binary_search(&row) else {
                continue;
            };
            let error = unless_about_a_row::<W>(error);
            if error.verdict() != Verdict::Permanent {
                return Err(error.into());
            }
            failed.insert(row, error.clone().into());
            if !goes_on {
                let unwritten = Failure::from(error);
                failed.extend(rows.drain(place + 1..).map(|row| (row, unwritten.clone())));
            }
        }
        rows.retain(|row| !failed.contains_key(row));
        let (count, sink) = (batch.count(), self);
        let batch = Batch {
            sink,
            rows: batch,
            cx,
        };
        match batch.commit(&rows).await {
            Ok(()) if failed.is_empty() => return Ok(()),
            Ok(()) => {}
            Err(error) if error.verdict() == Verdict::Permanent => {
                failed.extend(Box::pin(batch.sift(rows, error)).await);
            }
            Err(error) if failed.is_empty() => return Err(error.into()),
            Err(error) => {
                let failure = Failure::from(error);
                failed.extend(rows.into_iter().map(|row| (row, failure.clone())));
            }
        }
        Failure::per_item((0..count).map(|row| failed.remove(&row).map_or(Ok(()), Err)))
    }

    /// For a job that has nothing left to write.
    pub(crate) async fn finish(&self) -> Result<(), Failure> {
        match &self.places {
            Some(places) => places.clear(&self.db).await,
            None => Ok(()),
        }
    }
}

impl<W: Writer> Batch<'_, W> {
    /// Writes some of the rows in one transaction. It is `Permanent` only if one of them is bad.
    async fn commit(&self, rows: &[usize]) -> Result<(), Error> {
        let (db, writer) = (&self.sink.db, &self.sink.table.writer);
        if rows.is_empty() {
            return Ok(());
        }
        let policy = &db.resilience().sink;
        // What keeps another run from writing these rows has been seen to already.
        let committed = attempts::commit(db, policy, WritePolicy::start_keyed, async |tx| {
            let (written, record) =
                join(writer.write(tx, &self.rows, rows), self.record(rows)).await;
            written?;
            self.store(tx, record).await
        });
        // Unboxed, a driver's futures bring the node's close to the compiler's recursion limit.
        let error = match Box::pin(committed).await.map_err(unless_about_a_row::<W>) {
            Ok(number) => {
                self.note_committed(number);
                return Ok(());
            }
            Err(error) => error,
        };
        let blames_a_row = error.verdict() == Verdict::Permanent && rows.len() == 1;
        writer.rule_out_table(db, &error, blames_a_row).await?;
        Err(error)
    }

    /// Commits the good ones among `rows`, which have failed together with `error`, and gives the others.
    async fn sift(&self, rows: Vec<usize>, error: Error) -> Failed {
        if let Some(references) = &self.sink.table.references {
            let write = |rows: Vec<usize>, cuts: Vec<usize>| async move {
                self.search(Search::new(&rows, &cuts, true)).await
            };
            return references.sift::<W, _>(&self.rows, rows, write).await;
        }
        let mut search = Search::new(&rows, &[], self.sink.sets_aside);
        note_refused::<W>(
            &mut search,
            Refusal {
                rows: 0..rows.len(),
                error,
            },
        );
        self.search(search).await
    }

    async fn search(&self, mut search: Search<'_>) -> Failed {
        // Until a row fails a whole transaction, as it does by a constraint that is deferred.
        let mut shares_transactions = true;
        while let Some(part) = search.part() {
            let sent = AtomicUsize::new(search.done + part.len());
            let result = match shares_transactions {
                true => (self.commit_parts(&search, &sent).await).map(|it| search = it),
                false => (self.commit(part).await).map(|()| search.note_written(part.len())),
            };
            let Err(error) = result else { continue };
            match error.verdict() {
                Verdict::Permanent if shares_transactions => shares_transactions = false,
                Verdict::Permanent => {
                    note_refused::<W>(
                        &mut search,
                        Refusal {
                            rows: 0..part.len(),
                            error,
                        },
                    );
                }
                Verdict::Unknown => search.give_up(sent.into_inner(), error),
                _ => search.give_up(usize::MAX, error),
            }
        }
        search.failed
    }

    /// Takes the search further in one transaction. `sent` is raised to how far any attempt has got.
    async fn commit_parts<'a>(
        &self,
        from: &Search<'a>,
        sent: &AtomicUsize,
    ) -> Result<Search<'a>, Error> {
        let (db, until) = (&self.sink.db, Instant::now() + SEARCH_TIME);
        let policy = &db.resilience().sink;
        let committed = attempts::commit(db, policy, WritePolicy::start_keyed, async |tx| {
            self.write_parts(tx, from, sent, until).await
        });
        let (search, number) = Box::pin(committed).await.map_err(unless_about_a_row::<W>)?;
        self.note_committed(number);
        Ok(search)
    }

    async fn write_parts<'a>(
        &self,
        tx: &<W::Engine as Engine>::Tx,
        from: &Search<'a>,
        sent: &AtomicUsize,
        until: Instant,
    ) -> Result<(Search<'a>, Option<i64>), Failure> {
        let (writer, mut search, mut parts) = (&self.sink.table.writer, from.clone(), 0);
        writer.begin_tries(tx).await?;
        while let Some(part) = search.part() {
            sent.fetch_max(search.done + part.len(), Relaxed);
            match writer.try_write(tx, &self.rows, part).await? {
                Some(refusal) => note_refused::<W>(&mut search, refusal),
                None => {
                    search.note_written(part.len());
                    parts += 1;
                }
            }
            if parts == SEARCH_PARTS || Instant::now() >= until {
                break;
            }
        }
        let record = self.record(&search.written_since(from)).await;
        let number = self.store(tx, record).await?;
        Ok((search, number))
    }

    async fn record(&self, rows: &[usize]) -> Option<Record> {
        let written = self.sink.places.as_ref().filter(|_| !rows.is_empty())?;
        Some(written.record_of(&self.rows, self.cx, rows).await)
    }

    /// Stores the record of the rows that `tx` has written, and gives its number.
    async fn store(
        &self,
        tx: &<W::Engine as Engine>::Tx,
        record: Option<Record>,
    ) -> Result<Option<i64>, Failure> {
        match self.sink.places.as_ref().zip(record) {
            Some((written, record)) => written.store::<W::Engine>(tx, &record).await.map(Some),
            None => Ok(None),
        }
    }

    fn note_committed(&self, number: Option<i64>) {
        if let Some((written, number)) = self.sink.places.as_ref().zip(number) {
            written.note_committed(number);
        }
    }
}

fn note_refused<W: Writer>(search: &mut Search<'_>, refusal: Refusal) {
    let named = W::row_named_by(&refusal.error);
    search.note_refused(refusal, named);
}

/// A dropped table or a revoked right is no row's fault, and must not turn a node's input into dead
/// letters.
fn unless_about_a_row<W: Writer>(error: Error) -> Error {
    match W::is_about_a_row(&error) || error.downcast_ref().is_some_and(Problem::is_a_rows) {
        true => error,
        false => attempts::never_an_items(error),
    }
}

/// Fails each row that has a NULL in every one of `keys`.
fn require_one_of(keys: &[Key], batch: &impl Rows, unfit: &mut Unfit) {
    for row in 0..batch.count() {
        if keys.iter().all(|key| batch.value(row, key).is_none()) {
            let error = || Problem::NullWouldRepeat.error(Verdict::Permanent);
            unfit.entry(row).or_insert_with(error);
        }
    }
}
