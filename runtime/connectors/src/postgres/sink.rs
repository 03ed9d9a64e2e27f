//! The sink: each batch is one transaction.

use std::fmt;
use std::sync::{Arc, OnceLock};

use bytes::BytesMut;
use steadline::checkpoint::Place;
use steadline::{BatchSink, Context, Failure, Setup, Verdict, WritePolicy};
use tokio_postgres::error::SqlState;

use super::Postgres;
use super::error::{Judge, Problem};
use super::places::Places;
use super::references::References;
use super::rows::{Column, Encoder, Key, Mapping, Rows};
use super::writer::{Target, Writer};
use crate::Error;

/// The body of a sink made from a [`Table`](super::Table).
pub struct TableSink<T, const N: usize> {
    settings: Arc<Settings<T, N>>,
    /// As they were when the sink was first opened, to weigh items by.
    columns: Arc<OnceLock<Vec<Column>>>,
    open: Option<Arc<Open>>,
}

pub(super) struct Settings<T, const N: usize> {
    pub(super) db: Postgres,
    pub(super) target: Target,
    pub(super) mapping: Mapping<T, N>,
    pub(super) has_dotted_name: bool,
    pub(super) at_least_once: bool,
}

struct Open {
    db: Postgres,
    writer: Writer,
    references: Option<References>,
    /// The unique keys that keep out a row which is written again.
    keys: Vec<Key>,
    /// A resumed job would not know its rows by their places.
    is_obscured: bool,
    at_least_once: bool,
    places: Option<Places>,
}

impl<T, const N: usize> TableSink<T, N> {
    pub(super) fn new(settings: Settings<T, N>) -> Self {
        Self {
            settings: Arc::new(settings),
            columns: Arc::default(),
            open: None,
        }
    }
}

impl<T, const N: usize> Settings<T, N> {
    /// The server's words for `"public.orders"` read as if the table `orders` were missing.
    fn explain(&self, error: Error) -> Error {
        match error.sqlstate() == Some("42P01") && self.has_dotted_name {
            true => Problem::DottedTable(self.target.table.clone()).fatal(),
            false => error,
        }
    }
}

impl<T: Sync + 'static, const N: usize> BatchSink for TableSink<T, N> {
    type Item = T;

    const SPLIT: bool = true;

    async fn open(&mut self, setup: &Setup) -> Result<(), Failure> {
        let (settings, resume) = (&*self.settings, setup.resume());
        let (db, target) = (settings.db.clone(), &settings.target);
        if let Some(problem) = target.problem() {
            return Err(Error::setting(problem).into());
        }
        let at_least_once = settings.at_least_once || setup.is_at_least_once();
        let obscured_by = (resume.as_ref()).and_then(|it| it.places_obscured_by(setup.node()));
        let obscured_by = obscured_by.filter(|_| !at_least_once);
        let described = db.read_for_node(&db.shared.resilience.opens, async |tx| {
            let writer = Writer::new(tx, target).await?;
            let keys = target.keys_against_repeats(tx).await?;
            if let Some(node) = obscured_by.filter(|_| keys.is_empty()) {
                return Err(Problem::WouldRepeat(node.to_owned()).into());
            }
            Ok((writer, References::of(tx, target).await?, keys))
        });
        let (writer, references, keys) = described.await.map_err(|it| settings.explain(it))?;
        let is_obscured = obscured_by.is_some();
        let places = match resume {
            Some(resume) => Some(Places::load(&db, resume, setup.node(), at_least_once).await?),
            None => None,
        };
        self.columns.get_or_init(|| writer.columns.clone());
        self.open = Some(Arc::new(Open {
            db,
            writer,
            references,
            keys,
            is_obscured,
            at_least_once,
            places,
        }));
        Ok(())
    }

    fn scale(&self) -> impl FnMut(&T) -> usize + Send + use<T, N> + 'static {
        let (settings, columns) = (self.settings.clone(), self.columns.clone());
        let mut scratch = BytesMut::new();
        move |item| (columns.get()).map_or(0, |it| settings.mapping.bytes(item, it, &mut scratch))
    }

    async fn write(&mut self, items: &[T], cx: &Context) -> Result<(), Failure> {
        let open = self.open.as_deref().expect("a sink is opened first");
        let mut batch = Encoder::new(&open.writer.columns).encode(&self.settings.mapping, items);
        let places = Vec::from_iter(open.places.iter().flat_map(|_| cx.places()));
        let rows = match &open.places {
            Some(written) => written.unwritten(&batch, &places)?,
            None => Vec::from_iter(0..items.len()),
        };
        if rows.is_empty() {
            return Ok(());
        }
        if open.is_obscured || (cx.is_tracked() && !open.at_least_once) {
            match open.keys.is_empty() {
                true => cx.begin_write().await?,
                false => batch.require_one_of(&open.keys),
            }
        }
        let commit = |rows| open.commit(&batch, &places, rows);
        match (commit(rows.clone()).await, &open.references) {
            (Err(error), Some(references))
                if error.verdict() == Verdict::Permanent && rows.len() > 1 =>
            {
                let mut failed = references.sift(&batch, rows, commit).await;
                let outcome = |row| failed.remove(&row).map_or(Ok(()), |it| Err(it.into()));
                Failure::per_item((0..items.len()).map(outcome))
            }
            (result, _) => Ok(result?),
        }
    }

    fn fork(&self) -> Option<Self> {
        Some(Self {
            settings: self.settings.clone(),
            columns: self.columns.clone(),
            open: self.open.clone(),
        })
    }

    async fn close(&mut self, completed: bool) -> Result<(), Failure> {
        let open = self.open.take();
        match open.as_ref().and_then(|open| open.places.as_ref()) {
            Some(places) if completed => places.clear(&self.settings.db).await,
            _ => Ok(()),
        }
    }
}

impl Open {
    /// Writes some rows of a batch in one transaction. It is `Permanent` only if one of them is bad.
    async fn commit(
        &self,
        batch: &Rows<'_>,
        places: &[Place],
        rows: Vec<usize>,
    ) -> Result<(), Error> {
        let (db, resilience) = (&self.db, &self.db.shared.resilience);
        batch.check(&rows).map_err(Judge::unless_about_a_row)?;
        // What keeps another run from writing these rows has been seen to already.
        let committed = db.commit_under(&resilience.sink, WritePolicy::start_keyed, async |tx| {
            self.writer.write(tx, batch, &rows).await?;
            match &self.places {
                Some(written) => written.record(tx, batch, places, &rows).await.map(Some),
                None => Ok(None),
            }
        });
        let error = match committed.await.map_err(Judge::unless_about_a_row) {
            Ok(number) => {
                if let Some((written, number)) = self.places.as_ref().zip(number) {
                    written.note_committed(number);
                }
                return Ok(());
            }
            Err(error) => error,
        };
        // A column of another type refuses good rows too, so rule that out before one is blamed.
        let blames_a_row = error.verdict() == Verdict::Permanent && rows.len() == 1;
        if blames_a_row || error.code() == Some(SqlState::DATATYPE_MISMATCH.code()) {
            let policy = &resilience.opens;
            (db.read_for_node(policy, async |tx| self.writer.check_types(tx).await)).await?;
        }
        Err(error)
    }
}

impl<T, const N: usize> fmt::Debug for TableSink<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let table = &self.settings.target.table;
        f.debug_tuple("TableSink").field(table).finish()
    }
}
