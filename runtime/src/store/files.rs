//! The store in local files.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::spawn_blocking;

use super::disk::{create, if_found, replace};
use super::entries::Entries;
use super::log::Access;
use super::{Change, Connection, Entry, Store};
use crate::failure::Failure;
use crate::identity::Key;
use crate::sync::{Mutex, lock};

/// A store in local files, for one run at a time. Only their owner can read them.
///
/// The checkpoint is the file at the path itself. The journal is `PATH.journal`, which is made when
/// it is first needed, and `PATH.lock` is locked while a run uses them.
#[derive(Debug, Clone)]
pub struct Files {
    pub(super) path: PathBuf,
    keep: Duration,
}

impl Files {
    /// The store at `path`, whose folder must exist.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            keep: Duration::from_secs(60 * 60),
        }
    }

    /// How long an entry outlives the acknowledgement of its message; an hour unless set.
    #[must_use]
    pub fn keep(self, keep: Duration) -> Self {
        Self { keep, ..self }
    }

    pub(super) fn beside(&self, extension: &str) -> PathBuf {
        self.path.with_added_extension(extension)
    }
}

impl Store for Files {
    type Connection = OpenFiles;

    fn name(&self) -> String {
        self.path.display().to_string()
    }

    fn files(&self) -> Vec<PathBuf> {
        let beside = ["lock", "new", "journal", "journal.new"].map(|it| self.beside(it));
        [self.path.clone()].into_iter().chain(beside).collect()
    }

    async fn open(&self, _alone: bool) -> Result<Option<OpenFiles>, Failure> {
        let files = self.clone();
        on_thread(move || {
            let lock = create(&files.beside("lock"))?;
            match lock.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(None),
                locked => locked?,
            }
            let entries = Entries::open(files.beside("journal"), Access::Write)?;
            Ok(Some(OpenFiles(Arc::new(Mutex::new(Open {
                files,
                entries,
                lock,
            })))))
        })
        .await
    }
}

/// [`Files`], while a run uses them.
pub struct OpenFiles(Arc<Mutex<Open>>);

struct Open {
    files: Files,
    entries: Entries,
    /// The system releases it when the process ends, however that happens.
    lock: File,
}

impl Drop for Open {
    fn drop(&mut self) {
        // A child process that is just starting has a copy of the file, so closing is not enough.
        _ = self.lock.unlock();
    }
}

impl OpenFiles {
    /// The work keeps the lock until it has ended, even if the run is dropped.
    fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Open) -> io::Result<T> + Send + 'static,
    ) -> impl Future<Output = Result<T, Failure>> {
        let open = self.0.clone();
        on_thread(move || work(&mut lock(&open)))
    }
}

async fn on_thread<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, Failure> {
    (spawn_blocking(work).await?).map_err(|error| Failure::stated(error.to_string()))
}

impl Connection for OpenFiles {
    async fn load(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        self.with(|it| if_found(fs::read(&it.files.path))).await
    }

    async fn save(&mut self, checkpoint: Vec<u8>) -> Result<(), Failure> {
        self.with(move |it| replace(&it.files.path, |file| file.write_all(&checkpoint)))
            .await
    }

    async fn apply(&mut self, changes: Vec<(Key, Change)>) -> Result<Vec<Option<Entry>>, Failure> {
        self.with(|it| it.entries.apply(changes)).await
    }

    async fn trim(&mut self) -> Result<(), Failure> {
        self.with(|it| it.entries.trim(it.files.keep)).await
    }

    async fn clear(&mut self) -> Result<(), Failure> {
        self.with(|it| it.entries.clear()).await
    }

    async fn add(&mut self, key: Key, amount: i64) -> Result<i64, Failure> {
        self.with(move |it| it.entries.add(key, amount)).await
    }
}

impl std::fmt::Debug for OpenFiles {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("OpenFiles").finish_non_exhaustive()
    }
}
