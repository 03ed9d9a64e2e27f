//! The source: a query, read in the order of a key.

use std::fmt;

use steadline::{Failure, Node, Output, Setup, Source, SourceNode};
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use super::Postgres;
use super::error::{Error, Problem};
use super::keyset::{Fingerprint, Key, Keyset, Query, identity, key_text};

/// A query, on its way to being a source. Made by [`Postgres::scan`].
///
/// Each page is a read of its own, so a lost connection costs one page, and no transaction stays
/// open while the pipeline is slow. Each page also sees the data as it is then: a row that is added
/// behind the last key is not read, and one whose key changes may be missed or read twice.
///
/// ```no_run
/// # use steadline::Pipeline;
/// # use steadline_connectors::postgres::Postgres;
/// # async fn example(db: Postgres) -> Result<(), steadline::RunError> {
/// let names = db
///     .scan("SELECT id, name FROM cities WHERE country = $1", &["id"])
///     .bind("NZ")
///     .source(|row| Ok(row.try_get::<_, String>("name")?));
/// let names = Pipeline::new(names).collect().await?;
/// # Ok(())
/// # }
/// ```
#[must_use]
pub struct Scan {
    db: Postgres,
    query: Query,
}

impl Scan {
    pub(super) fn new(db: &Postgres, query: &str, key: &[&str]) -> Self {
        let query = Query {
            text: query.to_owned(),
            key: key.iter().map(|&name| name.to_owned()).collect(),
            parameters: Vec::new(),
            page: 1_000,
        };
        let db = db.clone();
        Self { db, query }
    }

    /// Gives the query's next parameter its value.
    pub fn bind(mut self, value: impl ToSql + Send + Sync + 'static) -> Self {
        self.query.parameters.push(Box::new(value));
        self
    }

    /// How many rows are fetched at a time; 1,000 unless set.
    pub fn page(mut self, rows: usize) -> Self {
        self.query.page = rows;
        self
    }

    /// Sends what `convert` makes of each row, which has two columns of ours after the query's.
    ///
    /// A row that `convert` fails on is rejected, with its key as the raw text. Asking for a column
    /// by a wrong name or type fails the run.
    pub fn source<T: Send + 'static>(
        self,
        convert: impl Fn(&Row) -> Result<T, Failure> + Send + Sync + 'static,
    ) -> SourceNode<ScanSource<T>> {
        let source = ScanSource {
            scan: self,
            convert: Box::new(convert),
            keyset: None,
        };
        Node::source("scan", source)
    }
}

type Convert<T> = Box<dyn Fn(&Row) -> Result<T, Failure> + Send + Sync>;

/// The body of a source made from a [`Scan`].
pub struct ScanSource<T> {
    scan: Scan,
    convert: Convert<T>,
    keyset: Option<Keyset>,
}

impl<T: Send + 'static> Source for ScanSource<T> {
    type Item = T;
    type Raw = String;

    async fn open(&mut self, setup: &Setup) -> Result<(), Failure> {
        let Scan { db, query } = &self.scan;
        let refuse = |problem: Problem| Err(Error::new(problem).into());
        if query.key.is_empty() {
            return refuse(Problem::Setting("a scan's key needs at least one column"));
        } else if !(1..=10_000_000).contains(&query.page) {
            return refuse(Problem::Setting(
                "a scan's `page` must be from 1 to 10,000,000 rows",
            ));
        }
        let keyset = db.read(async |tx| Keyset::new(tx, query).await).await?;
        if let Some(resume) = setup.resume() {
            let (key, now) = (
                format!("postgres source {}", setup.node()),
                keyset.fingerprint.clone(),
            );
            if resume
                .saved::<Fingerprint>(&key)?
                .is_some_and(|then| then != now)
            {
                return refuse(Problem::ScanChanged);
            }
            resume.on_save(key, move |_| Ok(now.clone()));
        }
        self.keyset = Some(keyset);
        Ok(())
    }

    async fn read(&mut self, out: &mut Output<T>) -> Result<(), Failure> {
        let Scan { db, query } = &self.scan;
        let keyset = self.keyset.as_ref().expect("a source is opened first");
        let mut out = out.positions::<Key>()?;
        let mut after = out.resume_after().cloned();
        loop {
            let page = db.read_under(&db.shared.resilience.pages, async |tx| {
                keyset.page(tx, query, after.as_ref()).await
            });
            let page = page.await?;
            after = page.rows.last().map(|(_, key)| key.clone());
            for (row, key) in page.rows {
                match (self.convert)(&row).map_err(Error::new) {
                    Ok(item) => out.send_as(item, identity(&key), key).await?,
                    Err(error) if error.is_wrong_column() => return Err(error.into()),
                    Err(error) => out.reject(key_text(&row)?, error, key).await?,
                }
            }
            if page.is_last {
                return Ok(());
            }
        }
    }
}

impl fmt::Debug for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut scan = f.debug_struct("Scan");
        scan.field("key", &self.query.key).finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for ScanSource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.scan.fmt(f)
    }
}
