//! The source: a query, read in the order of a key.

use std::fmt;

use steadline::{Failure, Node, Output, Setup, Source, SourceNode, Verdict};
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use super::Postgres;
use super::error::{Judge, Problem, error};
use super::frontier::{Frontier, settled_key};
use super::keyset::{Fingerprint, Key, Keyset, Query, identity, key_text};
use crate::Error;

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
///     .scan("SELECT id, name FROM cities WHERE country = $1", ["id"])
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
    only_new: bool,
}

impl Scan {
    pub(super) fn new(db: &Postgres, query: &str, key: &[&str]) -> Self {
        let query = Query {
            text: query.to_owned(),
            key: key.iter().map(|&name| name.to_owned()).collect(),
            parameters: Vec::new(),
            page: 1_000,
        };
        Self {
            db: db.clone(),
            query,
            only_new: false,
        }
    }

    /// Gives the query's next parameter its value.
    pub fn bind(mut self, value: impl ToSql + Send + Sync + 'static) -> Self {
        self.query.parameters.push(Box::new(value));
        self
    }

    /// Reads only the rows whose key is higher than the last that the job's previous run read.
    ///
    /// The job needs a checkpoint, which holds that key. Each run after one that has finished is a
    /// new job. The key must begin with a value that the database gives and that only grows, such
    /// as a serial id or `now()`.
    ///
    /// A run first waits for the transactions that could still add a row below the highest key, and
    /// reads up to that key. So a row that is committed late is not passed over.
    pub fn only_new(mut self) -> Self {
        self.only_new = true;
        self
    }

    /// How many rows are fetched at a time, unless they come to 8 MiB first; 1,000 unless set.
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
            frontier: None,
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
    frontier: Option<Frontier>,
}

impl<T: Send + 'static> Source for ScanSource<T> {
    type Item = T;
    type Raw = String;

    async fn open(&mut self, setup: &Setup) -> Result<(), Failure> {
        let (
            Scan {
                db,
                query,
                only_new,
            },
            resume,
        ) = (&self.scan, setup.resume());
        let refuse = |problem| Err(Error::setting(problem).into());
        if query.key.is_empty() {
            return refuse("a scan's key needs at least one column");
        } else if !(1..=10_000_000).contains(&query.page) {
            return refuse("a scan's `page` must be from 1 to 10,000,000 rows");
        } else if *only_new && resume.is_none() {
            return refuse(
                "`only_new` needs the job to have a checkpoint, to keep its last key in",
            );
        }
        let policy = &db.shared.resilience.opens;
        let keyset = db.read_for_node(policy, async |tx| Keyset::new(tx, query).await);
        let keyset = keyset.await?;
        if let Some(resume) = resume {
            let key = format!("postgres source {}", setup.node());
            let now = keyset.fingerprint.clone();
            if (resume.saved::<Fingerprint>(&key)?).is_some_and(|then| then != now) {
                return Err(Problem::ScanChanged.fatal().into());
            }
            self.frontier = Frontier::load(&resume, setup.node(), *only_new)?;
            resume.on_save(&key, move |_| Ok(now.clone()));
            if *only_new {
                resume.carry_over(key);
            }
        }
        self.keyset = Some(keyset);
        Ok(())
    }

    async fn read(&mut self, out: &mut Output<T>) -> Result<(), Failure> {
        let (Scan { db, query, .. }, frontier) = (&self.scan, self.frontier.as_ref());
        let keyset = self.keyset.as_ref().expect("a source is opened first");
        let mut out = out.positions::<Key>()?;
        let mut after = out.resume_after().cloned().or_else(|| frontier?.start());
        let until = match frontier {
            Some(_) => settled_key(db, keyset, query).await?,
            None => None,
        };
        let mut size = Some(query.page).filter(|_| frontier.is_none() || until.is_some());
        while let Some(rows) = size {
            let page = db.read_for_node(&db.shared.resilience.source, async |tx| {
                (keyset.page(tx, query, after.as_ref(), until.as_ref(), rows)).await
            });
            let page = page.await?;
            after = (page.rows.last().map(|(_, key)| key.clone())).or(after);
            size = page.next_size;
            for (row, key) in page.rows {
                match (self.convert)(&row).map_err(error) {
                    Ok(item) => out.send_as(item, identity(&key), key).await?,
                    Err(error) if error.is_wrong_column() => {
                        return Err(error.with_verdict(Verdict::Fatal).into());
                    }
                    Err(error) => out.reject(key_text(&row)?, error, key).await?,
                }
            }
        }
        if let Some(frontier) = frontier {
            frontier.end_at(after);
        }
        Ok(())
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
