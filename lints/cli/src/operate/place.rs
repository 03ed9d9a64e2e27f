//! Where a job keeps its state: in files, or in PostgreSQL.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use anyhow::{Context, Result, anyhow};
use steadline::checkpoint::inspect::{self, Contents, Status};
use steadline::store::{Files, Store};
use steadline::{Failure, Key};
use steadline_connectors::dead_letters::inspect::{Found, mark_file, read_file};
#[cfg(feature = "postgres")]
use steadline_connectors::postgres;

use super::args::At;

pub(super) enum Place {
    Path(PathBuf),
    #[cfg(feature = "postgres")]
    Postgres(postgres::Store),
}

impl Place {
    pub(super) fn of(At { path, postgres }: &At) -> Result<Self> {
        match postgres {
            None => Ok(Self::Path(path.clone())),
            #[cfg(feature = "postgres")]
            Some(url) => {
                // A job waits out an outage, and a person would rather be told.
                let once = postgres::Resilience::default().opens(|_| steadline::ReadPolicy::new());
                let db = postgres::Postgres::builder(url)
                    .resilience(once)
                    .build()
                    .map_err(worded)?;
                Ok(Self::Postgres(db.store(&path.to_string_lossy())))
            }
            #[cfg(not(feature = "postgres"))]
            Some(_) => Err(anyhow!(
                "this build cannot read PostgreSQL; install it again with `--features postgres`"
            )),
        }
    }

    /// Whether it may have a journal, and whether it may have letters.
    pub(super) fn holds(&self) -> (bool, bool) {
        match self {
            Self::Path(path) => {
                let is_store = ["lock", "journal"].map(|it| path.with_added_extension(it).exists());
                let is_store = is_store.contains(&true);
                (is_store, !is_store)
            }
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => (true, true),
        }
    }

    /// `None` if no job has kept a checkpoint or a journal there.
    pub(super) async fn status(&self) -> Result<Option<Status>> {
        let contents = match self {
            Self::Path(path) => Contents::of(&Files::new(path)).map_err(anyhow::Error::from),
            #[cfg(feature = "postgres")]
            Self::Postgres(store) => store.contents().await.map_err(worded),
        };
        let contents = contents.with_context(|| format!("{self} cannot be read"))?;
        // A run's advice to delete it would be wrong for a file that is no checkpoint at all.
        contents.map(Status::of).transpose().map_err(|problem| {
            match problem.starts_with("is damaged") {
                true => anyhow!("{self} is not a checkpoint, or is damaged"),
                false => anyhow!("{self} {problem}"),
            }
        })
    }

    /// Stops when `each` says so. `only_unknown` allows it to leave the others out.
    pub(super) async fn letters(
        &self,
        #[cfg_attr(not(feature = "postgres"), expect(unused_variables))] only_unknown: bool,
        each: impl FnMut(Found<'_>) -> bool,
    ) -> Result<()> {
        match self {
            Self::Path(path) => read_file(path, each).map_err(worded),
            #[cfg(feature = "postgres")]
            Self::Postgres(store) => store.read_letters(only_unknown, each).await.map_err(worded),
        }
    }

    pub(super) async fn mark_letters(&self, ids: &[u128], is_applied: bool) -> Result<()> {
        match self {
            Self::Path(path) => mark_file(path, ids, is_applied).map_err(worded),
            #[cfg(feature = "postgres")]
            Self::Postgres(store) => store.mark_letters(ids, is_applied).await.map_err(worded),
        }
    }

    pub(super) async fn mark_entries(&self, keys: &[Key], is_applied: bool) -> Result<()> {
        let marked = match self {
            Self::Path(path) => inspect::mark(&Files::new(path), keys, is_applied).await,
            #[cfg(feature = "postgres")]
            Self::Postgres(store) => inspect::mark(store, keys, is_applied).await,
        };
        marked.map_err(|failure| self.unchanged(&failure))
    }

    pub(super) async fn delete(&self) -> Result<()> {
        match self {
            Self::Path(path) => {
                let files = Files::new(path);
                let held = files.open(true).await.map_err(|it| self.unchanged(&it))?;
                let _held =
                    held.with_context(|| format!("a run is using {self}; stop that first"))?;
                // In this order, since a checkpoint that has lost its journal is refused.
                remove(path).and_then(|()| remove(&path.with_added_extension("journal")))
            }
            #[cfg(feature = "postgres")]
            Self::Postgres(store) => store.delete().await.map_err(worded),
        }
    }

    fn unchanged(&self, failure: &Failure) -> anyhow::Error {
        anyhow!("{self} cannot be changed: {failure:#}")
    }
}

/// Without the verdict among its causes, which means nothing here.
fn worded(error: steadline_connectors::Error) -> anyhow::Error {
    anyhow!("{:#}", Failure::from(error))
}

fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("{} cannot be deleted", path.display())),
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(f),
            #[cfg(feature = "postgres")]
            Self::Postgres(store) => f.write_str(&store.name()),
        }
    }
}
