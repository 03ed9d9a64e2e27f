//! A sink that writes each row once. Each batch is one transaction.

use std::collections::BTreeMap;

use steadline::checkpoint::Place;
use steadline::{Context, Failure, Setup, Verdict, WritePolicy};

use super::places::Places;
use super::references::References;
use super::{Engine, Gives, Problem, attempts};
use crate::Error;

/// How many rows a batch has unless the node says.
pub(crate) const BATCH: usize = 5_000;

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
    places: Option<Places>,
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
        Ok(Self {
            db,
            table,
            is_obscured,
            at_least_once,
            places,
        })
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn writer(&self) -> &W {
        &self.table.writer
    }

    /// If it fails as `Permanent`, nothing was written, and the node halves the batch.
    pub(crate) async fn write(
        &self,
        batch: W::Rows,
        mut unfit: Unfit,
        cx: &Context,
    ) -> Result<(), Failure> {
        let places = Vec::from_iter(self.places.iter().flat_map(|_| cx.places()));
        let rows = match &self.places {
            Some(written) => written.unwritten(&batch, &places)?,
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
        let commit = |rows| self.commit(&batch, &unfit, &places, rows);
        match (commit(rows.clone()).await, &self.table.references) {
            (Err(error), Some(references))
                if error.verdict() == Verdict::Permanent && rows.len() > 1 =>
            {
                let mut failed = references.sift::<W, _>(&batch, rows, commit).await;
                let outcome = |row| failed.remove(&row).map_or(Ok(()), |it| Err(it.into()));
                Failure::per_item((0..batch.count()).map(outcome))
            }
            (result, _) => Ok(result?),
        }
    }

    /// For a job that has nothing left to write.
    pub(crate) async fn finish(&self) -> Result<(), Failure> {
        match &self.places {
            Some(places) => places.clear(&self.db).await,
            None => Ok(()),
        }
    }

    /// Writes some rows of a batch in one transaction. It is `Permanent` only if one of them is bad.
    async fn commit(
        &self,
        batch: &W::Rows,
        unfit: &Unfit,
        places: &[Place],
        rows: Vec<usize>,
    ) -> Result<(), Error> {
        let (db, writer) = (&self.db, &self.table.writer);
        if let Some(error) = rows.iter().find_map(|row| unfit.get(row)) {
            return Err(Self::unless_about_a_row(error.clone()));
        }
        let policy = &db.resilience().sink;
        // What keeps another run from writing these rows has been seen to already.
        let committed = attempts::commit(db, policy, WritePolicy::start_keyed, async |tx| {
            writer.write(tx, batch, &rows).await?;
            match &self.places {
                Some(written) => {
                    let record = written.record_of(batch, places, &rows);
                    written.store::<W::Engine>(tx, &record).await.map(Some)
                }
                None => Ok(None),
            }
        });
        let error = match committed.await.map_err(Self::unless_about_a_row) {
            Ok(number) => {
                if let Some((written, number)) = self.places.as_ref().zip(number) {
                    written.note_committed(number);
                }
                return Ok(());
            }
            Err(error) => error,
        };
        let blames_a_row = error.verdict() == Verdict::Permanent && rows.len() == 1;
        writer.rule_out_table(db, &error, blames_a_row).await?;
        Err(error)
    }

    /// A dropped table or a revoked right is no row's fault, and must not turn a node's input into
    /// dead letters.
    fn unless_about_a_row(error: Error) -> Error {
        match W::is_about_a_row(&error) || error.downcast_ref().is_some_and(Problem::is_a_rows) {
            true => error,
            false => attempts::never_an_items(error),
        }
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
