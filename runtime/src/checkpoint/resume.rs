//! A checkpoint that a run is using: what it found there, and its saves.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, RwLock, TryLockError};
use std::time::Duration;
use std::{fmt, io};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use super::Checkpoint;
use super::file::{CheckpointFile, Phase, Saved, SavedSource};
use super::watermark::Watermark;
use crate::failure::Failure;
use crate::run::{BoxFuture, CheckpointStore, Found, Moment, Outline, Run};
use crate::settle::AckTracker;
use crate::sync::{AtomicBool, AtomicU64, Mutex, Ordering, lock};

type Saver = Box<dyn FnMut(u64) -> io::Result<Box<RawValue>> + Send>;

/// A run that is dropped keeps its lock until its thread has finished with the file. The next run
/// in this process waits here for that, and does not find the checkpoint in use.
static FILE_WORK: RwLock<()> = RwLock::new(());

/// The checkpoint of the running job, from [`Setup::resume`](crate::Setup::resume).
#[derive(Clone)]
pub struct Resume(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub(super) found: Saved,
    pub(super) outline: Outline,
    pub(super) watermark: Arc<Watermark>,
    file: CheckpointFile,
    interval: Duration,
    savers: Mutex<BTreeMap<String, Saver>>,
    carried: Mutex<BTreeSet<String>>,
    /// What is on disk. It is locked for the whole of a save.
    written: Mutex<Option<Saved>>,
    on_disk: AtomicU64,
    /// The run has ended, or was dropped.
    released: AtomicBool,
}

impl Resume {
    pub(super) async fn load(
        checkpoint: Checkpoint,
        outline: Outline,
    ) -> Result<Arc<dyn CheckpointStore>, Failure> {
        let (sender, loaded) = oneshot::channel();
        spawn_blocking(move || {
            let _alone = FILE_WORK.write();
            let file = CheckpointFile::lock(checkpoint.path);
            drop(sender.send(file.and_then(|file| Ok((file.read()?, file)))));
        });
        let (mut written, file) = loaded.await??;
        let found = match written.take_if(|it| it.has_next_job()) {
            Some(finished) => finished.into_next_job(),
            None => (written.clone()).unwrap_or_else(|| Saved::new_job(outline.ends.clone())),
        };
        if found.ends != outline.ends {
            let [then, now] = [&found.ends, &outline.ends].map(|ends| ends.join(", "));
            return Err(file.refusal(&format!(
                "was made by a job with other nodes ({then}) than this one ({now}); delete it to start again"
            )));
        }
        Ok(Arc::new(Shared {
            watermark: Arc::new(Watermark::new(found.watermark)),
            on_disk: AtomicU64::new(found.watermark),
            released: AtomicBool::new(false),
            found,
            outline,
            file,
            interval: checkpoint.interval,
            savers: Mutex::default(),
            carried: Mutex::default(),
            written: Mutex::new(written),
        }))
    }

    pub(super) fn of(run: &Run) -> Option<Self> {
        let checkpoint: Arc<dyn Any + Send + Sync> = run.checkpoint.clone()?;
        checkpoint.downcast().ok().map(Self)
    }

    /// Names this job: a UUID, the same in each of its runs, and new once the checkpoint is deleted.
    pub fn job(&self) -> &str {
        &self.0.found.job
    }

    /// The files that the checkpoint writes, so that a sink can refuse to write to one of them.
    pub fn files(&self) -> Vec<PathBuf> {
        self.0.file.paths()
    }

    /// The watermark from which this run began; 0 if nothing had been settled.
    pub fn resumed_at(&self) -> u64 {
        self.0.found.watermark
    }

    /// The watermark now. No later save will be given a lower one.
    pub fn watermark(&self) -> u64 {
        lock(&self.0.watermark.0).watermark
    }

    /// The watermark that is now on disk. No later run will read an item below it.
    pub fn saved_watermark(&self) -> u64 {
        self.0.on_disk.load(Ordering::Acquire)
    }

    /// The node, if any, that keeps a later run from recognising the items of `node` by their
    /// [places](super::Place): a `.batch` before it, which may cut elsewhere the second time, or an
    /// aggregate, a join or a `take` anywhere in the job.
    pub fn places_obscured_by(&self, node: &str) -> Option<&str> {
        let mut obscured = self.0.outline.obscured.iter();
        obscured.find_map(|(name, cause)| (**name == *node).then_some(&**cause))
    }

    /// What an earlier run saved under `key`.
    pub fn saved<S: DeserializeOwned>(&self, key: &str) -> Result<Option<S>, Failure> {
        let state = self.0.found.state.get(key);
        state.map(|state| self.parse(key, state)).transpose()
    }

    /// Has `state` called before each save, and what it returns saved under `key`. It replaces any
    /// function that was given for that key.
    ///
    /// It is given the watermark, and runs on a thread that may block, while the nodes go on working.
    /// By the time it returns, what was written for the items below the watermark must be durable.
    /// Its error fails the run. The first save comes before any item is read.
    pub fn on_save<S: Serialize>(
        &self,
        key: impl Into<String>,
        mut state: impl FnMut(u64) -> io::Result<S> + Send + 'static,
    ) {
        let saver = Box::new(move |watermark| Ok(to_raw_value(&state(watermark)?)?));
        lock(&self.0.savers).insert(key.into(), saver);
    }

    /// Hands the state that is [saved](Self::on_save) under `key` on to a next job.
    ///
    /// Once this job has finished, running it again then begins a new [job](Self::job), which finds
    /// this state and no other. A source uses it to read only what is new.
    pub fn carry_over(&self, key: impl Into<String>) {
        lock(&self.0.carried).insert(key.into());
    }

    pub(super) fn parse<S: DeserializeOwned>(
        &self,
        key: &str,
        state: &RawValue,
    ) -> Result<S, Failure> {
        serde_json::from_str(state.get()).map_err(|_| {
            self.0.file.refusal(&format!(
                "holds another kind of state for `{key}` than this job keeps; delete it to start again"
            ))
        })
    }
}

impl Shared {
    /// A save that is under way must end before another run begins, so it comes here afterwards.
    fn unlock_if_released(&self) {
        if self.released.load(Ordering::SeqCst)
            && !matches!(self.written.try_lock(), Err(TryLockError::WouldBlock))
        {
            // A saver may hold a `Resume`, and so keep all of this alive.
            lock(&self.savers).clear();
            self.file.unlock();
        }
    }

    fn save(&self, moment: Moment) -> Result<(), Failure> {
        let mut written = lock(&self.written);
        if self.released.load(Ordering::Acquire) {
            return Ok(());
        }
        let mut saved = match (&*written, moment) {
            (Some(written), _) => written.clone(),
            (None, Moment::Start) => self.found.clone(),
            // A run that never started leaves no trace.
            (None, _) => return Ok(()),
        };
        match (saved.phase, moment) {
            (Phase::Closing, Moment::Closed) => saved.phase = Phase::Finished,
            (Phase::Reading, _) => {
                let before = saved.watermark;
                self.note_progress(&mut saved, moment == Moment::AllSettled)?;
                if moment == Moment::Progress && saved.watermark == before {
                    return Ok(());
                }
                for (key, saver) in &mut *lock(&self.savers) {
                    saved.state.insert(key.clone(), saver(saved.watermark)?);
                }
                saved.carried.clone_from(&lock(&self.carried));
            }
            (Phase::Closing | Phase::Finished, _) => return Ok(()),
        }
        self.file.write(&saved)?;
        self.on_disk.store(saved.watermark, Ordering::Release);
        *written = Some(saved);
        Ok(())
    }

    fn note_progress(&self, saved: &mut Saved, all_settled: bool) -> Result<(), Failure> {
        let open = lock(&self.watermark.0);
        saved.watermark = open.watermark;
        if all_settled {
            saved.phase = Phase::Closing;
            saved.watermark = open.end() + u64::from(self.outline.stateful);
        }
        for source in &open.sources {
            if let Some(position) = source.positions.position().transpose()? {
                let items = source.items;
                saved
                    .sources
                    .insert(source.name.clone(), SavedSource { items, position });
            }
        }
        Ok(())
    }
}

impl CheckpointStore for Shared {
    fn tracker(&self) -> Arc<dyn AckTracker> {
        self.watermark.clone()
    }

    fn interval(&self) -> Duration {
        self.interval
    }

    fn found(&self) -> Found {
        Found {
            items: self.found.sources.values().map(|source| source.items).sum(),
            read_all: self.found.phase != Phase::Reading,
            finished: self.found.phase == Phase::Finished,
        }
    }

    fn record(self: Arc<Self>, moment: Moment) -> BoxFuture<Result<(), Failure>> {
        let save = move || {
            let _working = FILE_WORK.read();
            let saved = self.save(moment);
            self.unlock_if_released();
            saved
        };
        Box::pin(async move { spawn_blocking(save).await? })
    }

    fn keep_counts(
        &self,
        key: String,
        mut counts: Box<dyn FnMut(u64) -> [u64; 2] + Send>,
    ) -> [u64; 2] {
        let saved = self
            .found
            .state
            .get(&key)
            .and_then(|it| serde_json::from_str(it.get()).ok());
        let earlier: [u64; 2] = saved.unwrap_or_default();
        let saver = move |watermark| {
            let now = counts(watermark);
            Ok(to_raw_value(&[earlier[0] + now[0], earlier[1] + now[1]])?)
        };
        lock(&self.savers).insert(key, Box::new(saver));
        earlier
    }

    fn drain_if_stuck(&self) -> bool {
        let mut open = lock(&self.watermark.0);
        open.watermark == self.on_disk.load(Ordering::Acquire) && open.drain_if_tied()
    }

    fn is_full(&self) -> bool {
        lock(&self.watermark.0).is_full()
    }

    fn release(&self) {
        self.released.store(true, Ordering::SeqCst);
        self.unlock_if_released();
    }
}

impl fmt::Debug for Resume {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Resume").field(&self.job()).finish()
    }
}
