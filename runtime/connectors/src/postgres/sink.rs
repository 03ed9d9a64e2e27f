//! The sink: each batch is one transaction.

use std::fmt;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use steadline::{BatchSink, Context, Drafter, Failure, Setup};
use tokio::time::Instant;

use super::error::Problem;
use super::rows::{Column, Encoder, Mapping};
use super::writer::{Target, Writer};
use super::{Postgres, lock};
use crate::Error;
use crate::kit::BATCH_BYTES;
use crate::sql::rules::attempts::read_for_node;
use crate::sql::rules::sink::{BATCH, OpenSink};

/// A commit costs as much as thousands of rows, so a batch grows from [`BATCH`] rows to this many, as
/// long as it can be written in [`WRITE_TIME`].
pub(super) const MAX_BATCH: usize = 100_000;
const WRITE_TIME: Duration = Duration::from_millis(250);

/// The body of a sink made from a [`Table`](super::Table).
pub struct TableSink<T, const N: usize> {
    settings: Arc<Settings<T, N>>,
    /// As they were when the sink was last opened.
    columns: Arc<Mutex<Arc<[Column]>>>,
    /// How many rows the next batch may have.
    rows: Arc<AtomicUsize>,
    open: Option<Arc<OpenSink<Writer>>>,
}

pub(super) struct Settings<T, const N: usize> {
    pub(super) db: Postgres,
    pub(super) target: Target,
    pub(super) mapping: Mapping<T, N>,
    pub(super) has_dotted_name: bool,
    pub(super) at_least_once: bool,
}

impl<T, const N: usize> TableSink<T, N> {
    pub(super) fn new(settings: Settings<T, N>) -> Self {
        Self {
            settings: Arc::new(settings),
            columns: Arc::default(),
            rows: Arc::new(BATCH.into()),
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

    async fn open(&mut self, setup: &Setup) -> Result<(), Failure> {
        let settings = &*self.settings;
        let (db, target) = (&settings.db, &settings.target);
        target.on_conflict.check(&target.columns)?;
        let policy = &db.shared.resilience.opens;
        let table = read_for_node(db, policy, async |tx| target.describe(tx).await);
        let table = table.await.map_err(|it| settings.explain(it))?;
        let open = OpenSink::new(db.clone(), table, setup, settings.at_least_once).await?;
        *lock(&self.columns) = open.writer().columns.clone();
        self.open = Some(Arc::new(open));
        Ok(())
    }

    fn drafter(&self) -> Option<Drafter<T>> {
        let (settings, columns) = (self.settings.clone(), self.columns.clone());
        let (begin, size) = (
            move || Encoder::new(lock(&columns).clone()),
            self.rows.clone(),
        );
        let add = move |rows: &mut Encoder, items: &[T]| {
            let least = BATCH_BYTES.div_ceil(size.load(Relaxed)) * items.len();
            rows.add(&settings.mapping, items).max(least)
        };
        Some(Drafter::new(begin, add).replacing_items())
    }

    async fn write(&mut self, items: &[T], cx: &Context) -> Result<(), Failure> {
        let open = self.open.as_deref().expect("a sink is opened first");
        let (mut rows, columns) = (cx.draft::<Encoder>(), &open.writer().columns);
        // The draft was begun before a restart, which may have found the table changed.
        if !rows.is_for(columns) {
            assert!(!items.is_empty(), "a node that restarts keeps its items");
            rows = Encoder::new(columns.clone());
            rows.add(&self.settings.mapping, items);
        }
        let (batch, unfit) = rows.finish();
        let (count, began) = (cx.places().len(), Instant::now());
        let written = open.write(batch, unfit, cx).await;
        let fit = count as f64 * WRITE_TIME.div_duration_f64(began.elapsed());
        self.rows
            .store((fit as usize).clamp(BATCH, MAX_BATCH), Relaxed);
        written
    }

    fn fork(&self) -> Option<Self> {
        Some(Self {
            settings: self.settings.clone(),
            columns: self.columns.clone(),
            rows: self.rows.clone(),
            open: self.open.clone(),
        })
    }

    async fn close(&mut self, completed: bool) -> Result<(), Failure> {
        match self.open.take() {
            Some(open) if completed => open.finish().await,
            _ => Ok(()),
        }
    }
}

impl<T, const N: usize> fmt::Debug for TableSink<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let table = &self.settings.target.table;
        f.debug_tuple("TableSink").field(table).finish()
    }
}
