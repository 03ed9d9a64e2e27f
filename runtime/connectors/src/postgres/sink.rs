//! The sink: each batch is one transaction.

use std::fmt;
use std::sync::{Arc, Mutex};

use steadline::{BatchSink, Context, Drafter, Failure, Setup};

use super::error::Problem;
use super::rows::{Column, Encoder, Mapping};
use super::writer::{Target, Writer};
use super::{Postgres, lock};
use crate::Error;
use crate::sql::rules::attempts::read_for_node;
use crate::sql::rules::sink::OpenSink;

/// The body of a sink made from a [`Table`](super::Table).
pub struct TableSink<T, const N: usize> {
    settings: Arc<Settings<T, N>>,
    /// As they were when the sink was last opened.
    columns: Arc<Mutex<Arc<[Column]>>>,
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
        let begin = move || Encoder::new(lock(&columns).clone());
        Some(Drafter::new(begin, move |rows, items| {
            rows.add(&settings.mapping, items)
        }))
    }

    async fn write(&mut self, items: &[T], cx: &Context) -> Result<(), Failure> {
        let open = self.open.as_deref().expect("a sink is opened first");
        let (mut rows, columns) = (cx.draft::<Encoder>(), &open.writer().columns);
        // The draft was begun before a restart, which may have found the table changed.
        if !rows.is_for(columns) {
            rows = Encoder::new(columns.clone());
            rows.add(&self.settings.mapping, items);
        }
        let (batch, unfit) = rows.finish();
        open.write(batch, unfit, cx).await
    }

    fn fork(&self) -> Option<Self> {
        Some(Self {
            settings: self.settings.clone(),
            columns: self.columns.clone(),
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
