//! The sink: items into rows, for the [rules](super::rules::sink) to write once.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use steadline::{BatchSink, Context, Failure, Setup, Verdict};
use twox_hash::XxHash3_64;

use super::backend::{Database, Description, OnConflict, Storage, Target, Value, Values};
use super::rules::attempts::{as_it_says, never_an_items, repeat};
use super::rules::references::References;
use super::rules::sink::{self, Described, Key, OpenSink, Unfit};
use super::rules::{Engine, Problem};
use super::table::{Computed, Lend};
use super::{Client, Param, Transaction, own_tables};
use crate::Error;

/// The body of a sink made from a [`Table`](super::Table).
pub struct TableSink<D: Database, T, const N: usize> {
    settings: Arc<Settings<D, T, N>>,
    open: Option<Arc<OpenSink<Writer<D>>>>,
}

pub(super) struct Settings<D: Database, T, const N: usize> {
    pub(super) db: Client<D>,
    pub(super) target: Arc<Target>,
    pub(super) lend: Lend<D, T, N>,
    pub(super) computed: Computed<D, T>,
    pub(super) at_least_once: bool,
}

impl<D: Database, T, const N: usize> TableSink<D, T, N> {
    pub(super) fn new(settings: Settings<D, T, N>) -> Self {
        Self {
            settings: Arc::new(settings),
            open: None,
        }
    }
}

impl<D: Database, T, const N: usize> Settings<D, T, N> {
    /// Hands `take` each value of `item`, with the place of its column.
    #[inline]
    fn each(&self, item: &T, mut take: impl FnMut(usize, &dyn Param<D>)) {
        for (column, value) in (self.lend)(item).into_iter().enumerate() {
            take(column, value);
        }
        for (column, (_, compute)) in (N..).zip(&self.computed.0) {
            compute(item, &mut |value| take(column, value));
        }
    }
}

impl<D: Database, T: Sync + 'static, const N: usize> BatchSink for TableSink<D, T, N> {
    type Item = T;

    const SPLIT: bool = true;

    async fn open(&mut self, setup: &Setup) -> Result<(), Failure> {
        let Settings {
            db,
            target,
            at_least_once,
            ..
        } = &*self.settings;
        target.on_conflict.check(&target.columns)?;
        let resumes = setup.resume().is_some();
        let attempt = || prepare(db, target, resumes);
        let found = repeat(db.resilience().opens.start(), attempt, as_it_says);
        let table = Writer::new(target, &found.await.map_err(never_an_items)?)?;
        let open = OpenSink::new(db.clone(), table, setup, *at_least_once).await?;
        self.open = Some(Arc::new(open));
        Ok(())
    }

    fn scale(&self) -> impl FnMut(&T) -> usize + Send + use<D, T, N> + 'static {
        let settings = self.settings.clone();
        move |item| {
            let mut size = 0;
            settings.each(item, |_, value| size += value.size());
            size
        }
    }

    async fn write(&mut self, items: &[T], cx: &Context) -> Result<(), Failure> {
        let open = self.open.as_deref().expect("a sink is opened first");
        let Writer {
            target, numbers, ..
        } = open.writer();
        let width = target.columns.len();
        let (mut values, mut unfit) = (Values::with_capacity(items.len() * width), Unfit::new());
        for (row, item) in items.iter().enumerate() {
            let mut fail = |column: usize, error| {
                let problem = Problem::Unfit(target.columns[column].clone(), error);
                unfit
                    .entry(row)
                    .or_insert(problem.error(Verdict::Permanent));
            };
            self.settings.each(item, |column, value| {
                if let Err(error) = value.push_to(&mut values) {
                    values.push(Value::Null);
                    fail(column, error);
                }
            });
            for &(column, storage) in numbers {
                if let Some(change) = storage.change_to(values.get(row * width + column)) {
                    fail(column, Error::new(Verdict::Permanent, change));
                }
            }
        }
        open.write(
            Rows {
                values: Arc::new(values),
                width,
            },
            unfit,
            cx,
        )
        .await
    }

    fn fork(&self) -> Option<Self> {
        Some(Self {
            settings: self.settings.clone(),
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

/// Looks at the table and makes our own, so that what is amiss shows before any item is read.
async fn prepare<D: Database>(
    db: &Client<D>,
    target: &Arc<Target>,
    resumes: bool,
) -> Result<Description, Error> {
    let tx = db.connection().await?;
    let description = tx.describe(target).await?;
    if db.uses_tokens {
        own_tables::prepare_tokens(&tx).await?;
    }
    if resumes {
        own_tables::prepare_places(&tx).await?;
    }
    Ok(description)
}

struct Rows {
    values: Arc<Values>,
    width: usize,
}

impl Rows {
    fn range(&self, row: usize) -> Range<usize> {
        row * self.width..(row + 1) * self.width
    }
}

impl sink::Rows for Rows {
    fn count(&self) -> usize {
        self.values.count() / self.width
    }

    fn digest(&self, row: usize) -> u64 {
        XxHash3_64::oneshot(self.values.encoded(self.range(row)))
    }

    fn value(&self, row: usize, key: &Key) -> Option<Vec<Vec<u8>>> {
        let comparable = |column: &usize| match self.values.get(row * self.width + column) {
            Value::Null => None,
            Value::Text(bytes) | Value::Blob(bytes) => Some(bytes.to_vec()),
            number => Some(number.to_string().into()),
        };
        key.iter().map(comparable).collect()
    }
}

struct Writer<D> {
    target: Arc<Target>,
    /// The places of the columns that store numbers.
    numbers: Vec<(usize, Storage)>,
    database: PhantomData<fn() -> D>,
}

impl<D> Writer<D> {
    fn new(target: &Arc<Target>, table: &Description) -> Result<Described<Self>, Error> {
        let place = |name: &String| {
            let name = name.to_lowercase();
            target
                .columns
                .iter()
                .position(|it| it.to_lowercase() == name)
        };
        let sorted = |names: &Vec<String>| {
            let mut key = names.iter().map(place).collect::<Option<Key>>()?;
            key.sort_unstable();
            Some(key)
        };
        let mut keys = Vec::from_iter(table.unique.iter().filter_map(sorted));
        let mut upsert_key = None;
        match &target.on_conflict {
            OnConflict::Fail => keys.clear(),
            OnConflict::Ignore => {}
            OnConflict::Update { key, .. } => {
                upsert_key = sorted(key);
                keys.retain(|it| Some(it) == upsert_key.as_ref());
                if keys.is_empty() {
                    let problem = "the key of an upsert must be the columns of a unique index";
                    return Err(Error::setting(problem));
                }
            }
        }
        let foreign_key = |pairs: &Vec<(String, String)>| {
            pairs
                .iter()
                .map(|(own, other)| place(own).zip(place(other)))
                .collect()
        };
        let foreign_keys = table.references.iter().filter_map(foreign_key).collect();
        let writer = Self {
            target: target.clone(),
            numbers: Vec::from_iter(
                (table.numbers.iter()).filter_map(|(name, it)| Some((place(name)?, *it))),
            ),
            database: PhantomData,
        };
        Ok(Described {
            writer,
            references: References::new(foreign_keys, upsert_key),
            keys,
        })
    }
}

impl<D: Database> sink::Writer for Writer<D> {
    type Engine = Client<D>;
    type Rows = Rows;

    async fn write(
        &self,
        tx: &Transaction<D>,
        batch: &Rows,
        rows: &[usize],
    ) -> Result<(), Failure> {
        let values = match rows.iter().copied().eq(0..sink::Rows::count(batch)) {
            true => batch.values.clone(),
            false => Arc::new(
                rows.iter()
                    .flat_map(|&it| batch.values.slice(batch.range(it)))
                    .collect(),
            ),
        };
        Ok(tx.insert(&self.target, values).await?)
    }

    fn is_about_a_row(error: &Error) -> bool {
        D::is_about_a_row(error)
    }

    fn lacks_a_parent(error: &Error) -> bool {
        D::lacks_a_parent(error)
    }
}

impl<D: Database, T, const N: usize> fmt::Debug for TableSink<D, T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TableSink")
            .field(&self.settings.target.table)
            .finish()
    }
}
