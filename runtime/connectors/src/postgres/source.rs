//! The source: a query, read in the order of a key.

use std::fmt;

use steadline::{Failure, Node, Output, Setup, Source, SourceNode};
use tokio_postgres::types::ToSql;

use super::frontier::{Frontier, settled_key};
use super::keyset::{Key, Keyset, Query, Range};
use super::{Postgres, Row};
use crate::Error;
use crate::sql::rules::attempts::read_for_node;
use crate::sql::rules::scan::{self, Convert};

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
            convert: scan::converter(convert),
            keyset: None,
            frontier: None,
            is_saved: false,
        };
        Node::source("scan", source)
    }
}

/// The body of a source made from a [`Scan`].
pub struct ScanSource<T> {
    scan: Scan,
    convert: Convert<Row, T>,
    keyset: Option<Keyset>,
    frontier: Option<Frontier>,
    is_saved: bool,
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
        scan::check(&query.key, query.page)?;
        if *only_new && resume.is_none() {
            let problem = "`only_new` needs the job to have a checkpoint, to keep its last key in";
            return Err(Error::setting(problem).into());
        }
        let policy = &db.shared.resilience.opens;
        let keyset = read_for_node(db, policy, async |tx| Keyset::new(tx, query).await);
        let keyset = keyset.await?;
        self.is_saved = resume.is_some();
        if let Some(resume) = resume {
            let key = scan::pin::<Postgres, _>(&resume, setup.node(), keyset.fingerprint.clone())?;
            self.frontier = Frontier::load(&resume, setup.node(), *only_new)?;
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
        if frontier.is_none() || until.is_some() {
            let range = Range {
                keyset,
                query,
                until,
            };
            let (convert, is_saved) = (&self.convert, self.is_saved);
            after = scan::read(db, &range, query.page, after, convert, is_saved, &mut out).await?;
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
