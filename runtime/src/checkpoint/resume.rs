//! A checkpoint that a run is using: what it found there, and its saves.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, TryLockError};
use std::time::{Duration, SystemTime};
use std::{fmt, io};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};
use tokio::task::spawn_blocking;

use super::saved::{Phase, Saved, SavedSource};
use super::watermark::Watermark;
use crate::failure::Failure;
use crate::identity::Identity;
use crate::run::{BoxFuture, CheckpointStore, Found, Moment, Outline, Run};
use crate::settle::AckTracker;
use crate::store::{Reply, Session};
use crate::sync::{AtomicU64, Mutex, Ordering, lock};

type Saver = Box<dyn FnMut(u64) -> io::Result<Box<RawValue>> + Send>;

/// The checkpoint of the running job, from [`Setup::resume`](crate::Setup::resume).
#[derive(Clone)]
pub struct Resume(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub(super) found: Saved,
    pub(super) outline: Outline,
    pub(super) watermark: Arc<Watermark>,
    store: Arc<Session>,
    interval: Duration,
    savers: Mutex<BTreeMap<String, Saver>>,
    carried: Mutex<BTreeSet<String>>,
    outputs: Mutex<BTreeSet<String>>,
    /// What the store was last given. It is locked while the next is put together.
    written: Mutex<Option<Saved>>,
    on_disk: AtomicU64,
}

impl Resume {
    pub(super) async fn load(
        store: Arc<Session>,
        interval: Duration,
        outline: Outline,
    ) -> Result<Arc<dyn CheckpointStore>, Failure> {
        let written = store.load().await?.as_deref().map(Saved::decode);
        let mut written = written.transpose().map_err(|it| store.refusal(&it))?;
        let found = match written.take_if(|it| it.has_next_job()) {
            Some(finished) => finished.into_next_job(),
            None => (written.clone()).unwrap_or_else(|| Saved::new_job(outline.ends.clone())),
        };
        if let Some(problem) = found.mismatch(&outline) {
            return Err(store.refusal(&problem));
        }
        Ok(Arc::new(Shared {
            watermark: Arc::new(Watermark::new(found.watermark)),
            on_disk: AtomicU64::new(found.watermark),
            found,
            outline,
            store,
            interval,
            savers: Mutex::default(),
            carried: Mutex::default(),
            outputs: Mutex::default(),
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
        self.0.store.files.clone()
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

    /// Names a file that the finished job leaves. If that is gone when the job is run again, the run
    /// says so, and not just that it has finished.
    pub fn expect_file(&self, path: &Path) {
        lock(&self.0.outputs).extend(path.to_str().map(str::to_owned));
    }

    pub(super) fn parse<S: DeserializeOwned>(
        &self,
        key: &str,
        state: &RawValue,
    ) -> Result<S, Failure> {
        serde_json::from_str(state.get()).map_err(|_| {
            self.0.store.refusal(&format!(
                "holds another kind of state for `{key}` than this job keeps; delete it to start again"
            ))
        })
    }
}

impl Shared {
    /// A saver may hold a `Resume`, and so keep all of this alive. A save that is under way has the
    /// savers, and comes here afterwards.
    fn release_if_closed(&self) {
        if self.store.hold().is_none()
            && !matches!(self.written.try_lock(), Err(TryLockError::WouldBlock))
        {
            lock(&self.savers).clear();
        }
    }

    /// Hands the store a checkpoint, unless nothing has changed, and says what its watermark is.
    fn save(&self, moment: Moment, has_journal: bool) -> Result<Option<(Reply<()>, u64)>, Failure> {
        let mut written = lock(&self.written);
        // A saver may write, so even if the run is dropped, no other begins before this has ended.
        let Some(_held) = self.store.hold() else {
            return Ok(None);
        };
        let mut saved = match (&*written, moment) {
            (Some(written), _) => written.clone(),
            (None, Moment::Start) => self.found.clone(),
            // A run that never started leaves no trace.
            (None, _) => return Ok(None),
        };
        match (saved.phase, moment) {
            (Phase::Closing, Moment::Closed) => saved.phase = Phase::Finished,
            (Phase::Reading, _) => {
                self.note_progress(&mut saved, moment == Moment::AllSettled)?;
                let before = self.on_disk.load(Ordering::Acquire);
                if moment == Moment::Progress
                    && saved.watermark == before
                    && saved.has_journal == has_journal
                {
                    return Ok(None);
                }
                for (key, saver) in &mut *lock(&self.savers) {
                    saved.state.insert(key.clone(), saver(saved.watermark)?);
                }
                saved.carried.clone_from(&lock(&self.carried));
                saved.keyed.clone_from(&self.outline.keyed);
                saved.outputs.clone_from(&lock(&self.outputs));
                saved.has_journal = has_journal;
            }
            (Phase::Closing | Phase::Finished, _) => return Ok(None),
        }
        // A job that is started again and again, and gets nowhere, should not look fresh.
        if moment != Moment::Start || saved.saved_at.is_none() {
            saved.saved_at = SystemTime::UNIX_EPOCH.elapsed().ok().map(|it| it.as_secs());
        }
        let saving = (self.store.save(saved.encode()?), saved.watermark);
        *written = Some(saved);
        Ok(Some(saving))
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
                let (items, share) = (source.items, source.share());
                saved.sources.insert(
                    source.name.clone(),
                    SavedSource {
                        items,
                        position,
                        share,
                    },
                );
            }
        }
        Ok(())
    }
}

impl CheckpointStore for Shared {
    fn tracker(&self) -> Arc<dyn AckTracker> {
        self.watermark.clone()
    }

    fn position_of(&self, ordinal: u64) -> Option<String> {
        lock(&self.watermark.0).position_of(ordinal)
    }

    fn interval(&self) -> Duration {
        self.interval
    }

    fn found(&self) -> Found {
        Found {
            items: self.found.sources.values().map(|source| source.items).sum(),
            job: Identity::from(&self.found.job).low_bits(),
            watermark: self.found.watermark,
            has_journal: self.found.has_journal,
            read_all: self.found.phase != Phase::Reading,
            finished: self.found.phase == Phase::Finished,
        }
    }

    fn record(
        self: Arc<Self>,
        moment: Moment,
        has_journal: bool,
    ) -> BoxFuture<Result<u64, Failure>> {
        let shared = self.clone();
        let save = move || {
            let saving = shared.save(moment, has_journal);
            shared.release_if_closed();
            saving
        };
        Box::pin(async move {
            if let Some((saved, watermark)) = spawn_blocking(save).await?? {
                saved.await?;
                self.on_disk.fetch_max(watermark, Ordering::AcqRel);
            }
            Ok(self.on_disk.load(Ordering::Acquire))
        })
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
        self.store.abandon();
        self.release_if_closed();
    }
}

impl fmt::Debug for Resume {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Resume").field(&self.job()).finish()
    }
}
