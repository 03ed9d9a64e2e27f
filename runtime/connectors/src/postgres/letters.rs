//! A store's dead letters, each as the line that a file would have, and their replay.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use steadline::{BatchSink, BatchSinkNode, Context, DeadLetter, Failure, Node, Output};
use steadline::{Settlement, Setup, Source, SourceNode, Verdict};
use tokio::sync::Mutex;
use tokio_postgres::Client;

use super::error::Problem;
use super::lease::Lease;
use super::sql::OwnTable;
use super::{Error, Store};
use crate::dead_letters::Replay;
use crate::dead_letters::letter::{Line, short_name};
use crate::dead_letters::sieve::{Choice, Id, Past, Sieve, Unreadable, parse_id};
use crate::sql::rules::attempts::housekeep;
use crate::{json, survey};

const BATCH: usize = 1_000;
const LINGER: Duration = Duration::from_millis(10);

pub(super) const TABLES: [OwnTable; 3] = [
    // `json` keeps the digits as they were written, and takes an escaped NUL, which `jsonb` does not.
    OwnTable {
        name: "steadline_letters",
        columns: "store text, id uuid, PRIMARY KEY (store, id), verdict text NOT NULL, letter json NOT NULL,
            job text, ordinal bigint, number bigint GENERATED ALWAYS AS IDENTITY, written_at timestamptz NOT NULL DEFAULT now()",
        index: Some("(store, number)"),
    },
    OwnTable {
        name: "steadline_replayed",
        columns: "store text, id uuid, PRIMARY KEY (store, id), replayed_at timestamptz NOT NULL DEFAULT now()",
        index: None,
    },
    OwnTable {
        name: "steadline_marks",
        columns: "store text, id uuid, PRIMARY KEY (store, id), is_applied boolean NOT NULL,
            marked_at timestamptz NOT NULL DEFAULT now()",
        index: None,
    },
];

/// The first letter with an id stands, unless a later one knows that the item may have been written.
const WRITE: &str = "INSERT INTO steadline_letters AS old (store, id, verdict, letter, job, ordinal)
    SELECT $1, id::uuid, verdict, letter::json, $5::text, ordinal FROM (
        SELECT DISTINCT ON (id) * FROM unnest($2::text[], $3::text[], $4::text[], $6::bigint[]) WITH ORDINALITY
        AS it (id, verdict, letter, ordinal) ORDER BY id, verdict <> 'unknown', ordinality
    ) AS it ORDER BY ordinality
    ON CONFLICT (store, id) DO UPDATE SET verdict = excluded.verdict, letter = excluded.letter
    WHERE excluded.verdict = 'unknown' AND old.verdict <> 'unknown'";

/// Items that the checkpoint has not passed come again. One that then succeeds must leave no letter to replay.
const TAKE_BACK: &str = "DELETE FROM steadline_letters
    WHERE store = $1 AND job = $2 AND ordinal >= $3 AND verdict <> 'unknown'";

const LAST: &str = "SELECT coalesce(max(number), 0) FROM steadline_letters WHERE store = $1";

pub(super) const PAGE: &str = "SELECT number, letter::text FROM steadline_letters
    WHERE store = $1 AND number > $2 AND number <= $3 AND (verdict = 'unknown' OR NOT $4)
    ORDER BY number LIMIT $5";

const REPLAYED: &str = "SELECT id::text FROM steadline_replayed WHERE store = $1";

const MARKS: &str = "SELECT id::text, is_applied FROM steadline_marks WHERE store = $1";

const REMEMBER: &str =
    "INSERT INTO steadline_replayed SELECT $1, unnest($2::text[])::uuid ON CONFLICT DO NOTHING";

pub(super) async fn past(client: &Client, store: &str) -> Result<Past, Failure> {
    let mut past = Past::default();
    if TABLES[1].exists(client).await? {
        let replayed: Vec<String> = client.query_scalar(REPLAYED, &[&store]).await?;
        past.replayed.extend(replayed.iter().map(|it| parse_id(it)));
    }
    if TABLES[2].exists(client).await? {
        for row in client.query(MARKS, &[&store]).await? {
            past.marks
                .push((parse_id(row.try_get(0)?), row.try_get(1)?));
        }
    }
    Ok(past)
}

impl Store {
    /// A sink to give to a node's [`dead_letters`](Node::dead_letters). It writes to the table
    /// `steadline_letters`, once for each [id](DeadLetter::id).
    pub fn dead_letters<T: Serialize + Sync + 'static>(&self) -> BatchSinkNode<LetterSink<T>> {
        let sink = LetterSink {
            store: self.clone(),
            job: None,
            item: PhantomData,
        };
        Node::batch_sink(TABLES[0].name, BATCH, sink).linger(LINGER)
    }

    /// Begins a source of the items of its dead letters.
    pub fn replay(&self) -> Replay<Self> {
        Replay::of(self.clone())
    }
}

/// The body of a sink made by [`Store::dead_letters`].
pub struct LetterSink<T> {
    store: Store,
    /// Once it is open, the job whose checkpoint its letters follow, if there is one.
    job: Option<String>,
    item: PhantomData<fn(&T)>,
}

impl<T: Serialize + Sync + 'static> BatchSink for LetterSink<T> {
    type Item = DeadLetter<T>;

    // A letter that cannot be encoded is found before any of its batch is written.
    const SPLIT: bool = true;

    fn bytes(letter: &DeadLetter<T>) -> usize {
        survey::size(&letter.item)
    }

    async fn open(&mut self, setup: &Setup) -> Result<(), Failure> {
        let (Store { db, name, .. }, resume) = (&self.store, setup.resume());
        let job = resume.as_ref().map(|it| it.job().to_owned());
        let from = resume.map(|it| it.resumed_at().cast_signed());
        housekeep(db, async |tx| {
            TABLES[0].ensure(tx).await?;
            if let Some(from) = from {
                tx.execute(TAKE_BACK, &[name, &job, &from]).await?;
            }
            Ok(())
        })
        .await?;
        self.job = job;
        Ok(())
    }

    async fn write(&mut self, letters: &[DeadLetter<T>], cx: &Context) -> Result<(), Failure> {
        let (Store { db, name, .. }, type_name) = (&self.store, short_name::<T>());
        let ids = Vec::from_iter(letters.iter().map(|it| it.id.to_string()));
        let verdicts = Vec::from_iter(letters.iter().map(|it| it.verdict.name()));
        let (job, ordinals) = (
            &self.job,
            Vec::from_iter(cx.places().map(|it| it.ordinal.cast_signed())),
        );
        let line = |it| {
            Ok(String::from_utf8(json::to_vec_leniently(&Line::new(
                it, &type_name,
            ))?)?)
        };
        let lines = letters
            .iter()
            .map(line)
            .collect::<Result<Vec<_>, Failure>>()?;
        housekeep(db, async |tx| {
            Ok(tx
                .execute(WRITE, &[name, &ids, &verdicts, &lines, job, &ordinals])
                .await?)
        })
        .await?;
        Ok(())
    }
}

impl Replay<Store> {
    /// The node, which reads the letters that are there when the run starts. It rejects one whose item
    /// is no longer a valid `T`. It keeps its own progress, so its job has no checkpoint.
    pub fn source<T: DeserializeOwned + Send + 'static>(&self) -> SourceNode<LetterSource<T>> {
        let source = LetterSource {
            store: self.from.clone(),
            choice: self.choice::<T>(),
            open: None,
            item: PhantomData,
        };
        Node::source(TABLES[0].name, source)
    }
}

/// The body of a source made from a store's [`Replay`].
pub struct LetterSource<T> {
    store: Store,
    choice: Choice,
    open: Option<Open>,
    item: PhantomData<fn() -> T>,
}

struct Open {
    lease: Arc<Mutex<Lease>>,
    sieve: Sieve,
    /// The number of the last letter to read.
    last: i64,
}

impl Open {
    /// The letters that come after the number `after`, which then is that of the last of them.
    async fn page(
        &self,
        store: &str,
        after: &mut i64,
        only_unknown: bool,
    ) -> Result<Vec<String>, Failure> {
        let (mut lease, from, last) = (self.lease.lock().await, *after, self.last);
        let page = lease.run(async |it| {
            Ok(it
                .session
                .client
                .query(PAGE, &[&store, &from, &last, &only_unknown, &64_i64])
                .await?)
        });
        let letter = |row: tokio_postgres::Row| {
            *after = row.try_get(0)?;
            Ok(row.try_get(1)?)
        };
        page.await?.into_iter().map(letter).collect()
    }
}

impl<T: DeserializeOwned + Send + 'static> Source for LetterSource<T> {
    type Item = T;
    type Raw = String;

    async fn open(&mut self, _: &Setup) -> Result<(), Failure> {
        let (Store { db, name, .. }, remembers) = (&self.store, !self.choice.at_least_once);
        let lock = format!(
            "{name}: a {} {}",
            if remembers { "replay of" } else { "look at" },
            self.choice.name()
        );
        self.open = None;
        let lease = Lease::take_soon(db, &lock, remembers, &TABLES).await?;
        let mut lease = lease.ok_or_else(|| Problem::BeingReplayed.fatal())?;
        let found = lease.run(async |it| {
            let client = &it.session.client;
            Ok((
                past(client, name).await?,
                client.query_one_scalar(LAST, &[name]).await?,
            ))
        });
        let (past, last) = found.await?;
        let past = if remembers { past } else { Past::default() };
        let mut open = Open {
            lease: Arc::new(lease.into()),
            sieve: Sieve::new(self.choice.clone(), past).start(),
            last,
        };
        let mut after = 0;
        while let page @ [_, ..] = &open.page(name, &mut after, true).await?[..] {
            page.iter()
                .for_each(|it| open.sieve.look_ahead(it.as_bytes()));
        }
        self.open = Some(open);
        Ok(())
    }

    async fn read(&mut self, out: &mut Output<T>) -> Result<(), Failure> {
        let (open, name) = (
            self.open.as_mut().expect("a source is opened first"),
            &self.store.name,
        );
        let (lease, store) = (open.lease.clone(), Arc::<str>::from(name.as_str()));
        let remembers = !self.choice.at_least_once;
        let mut out = out.track(move |ids: Vec<Option<Id>>, settlement| {
            let (lease, store) = (lease.clone(), store.clone());
            let ids = Vec::from_iter(ids.iter().flatten().map(|it| format!("{it:032x}")));
            async move {
                if remembers && settlement == Settlement::Settled {
                    let (mut lease, store) = (lease.lock().await, &*store);
                    (lease.run(async |it| {
                        Ok(it.session.client.execute(REMEMBER, &[&store, &ids]).await?)
                    }))
                    .await?;
                }
                Ok::<_, Error>(())
            }
        });
        let mut after = 0;
        loop {
            let page = open.page(name, &mut after, false).await?;
            if page.is_empty() {
                return Ok(());
            }
            for letter in page {
                match open.sieve.sift::<T>(letter.as_bytes()) {
                    Ok(items) => {
                        for (item, id) in items {
                            out.send(item, &id.to_le_bytes(), Some(id)).await?;
                        }
                    }
                    Err(Unreadable::Version(it)) => {
                        return Err(Problem::LetterVersion(it).fatal().into());
                    }
                    Err(Unreadable::Damaged(why)) => {
                        out.reject(letter, Error::of(Verdict::Permanent, why), None)
                            .await?
                    }
                }
            }
        }
    }

    async fn close(&mut self, _: bool) -> Result<(), Failure> {
        self.choice.warn_of_unknown();
        self.open = None;
        Ok(())
    }
}

impl<T> fmt::Debug for LetterSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LetterSink").field(&self.store.name).finish()
    }
}

impl<T> fmt::Debug for LetterSource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LetterSource")
            .field(&self.store.name)
            .finish()
    }
}
