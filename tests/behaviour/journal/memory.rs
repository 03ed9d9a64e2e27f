//! A store whose changes take time to become durable, and are lost if the run ends before then.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use steadline::store::{Change, Connection, Entry, Store};
use steadline::{Failure, Key};
use tokio::time::{Duration, sleep};

#[derive(Clone, Default)]
pub(crate) struct Memory(Arc<Mutex<Disk>>);

#[derive(Default)]
pub(crate) struct Disk {
    pub(crate) checkpoint: Option<Vec<u8>>,
    /// Each with the connection that made it, and whether it is settled.
    pub(crate) entries: HashMap<Key, (Entry, u32, bool)>,
    counters: HashMap<Key, i64>,
    pub(crate) most_entries: usize,
    pub(crate) syncs: u32,
    /// Every sync from this one on fails.
    pub(crate) full_at: Option<u32>,
    pub(crate) sync_time: Option<Duration>,
    open: BTreeSet<u32>,
    opened: u32,
}

impl Memory {
    pub(crate) fn disk(&self) -> MutexGuard<'_, Disk> {
        self.0.lock().unwrap()
    }
}

pub(crate) struct Open(Memory, u32);

impl Store for Memory {
    type Connection = Open;

    fn name(&self) -> String {
        "in memory".to_owned()
    }

    async fn open(&self, alone: bool) -> Result<Option<Open>, Failure> {
        let disk = &mut *self.disk();
        if alone && !disk.open.is_empty() {
            return Ok(None);
        }
        disk.opened += 1;
        disk.open.insert(disk.opened);
        Ok(Some(Open(self.clone(), disk.opened)))
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.0.disk().open.remove(&self.1);
    }
}

impl Open {
    async fn sync(&self) -> io::Result<()> {
        let time = self.0.disk().sync_time.unwrap_or(Duration::from_millis(2));
        sleep(time).await;
        let disk = &mut *self.0.disk();
        disk.syncs += 1;
        match disk.full_at.is_some_and(|it| disk.syncs >= it) {
            true => Err(io::ErrorKind::StorageFull.into()),
            false => Ok(()),
        }
    }
}

impl Connection for Open {
    async fn load(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        Ok(self.0.disk().checkpoint.clone())
    }

    async fn save(&mut self, checkpoint: Vec<u8>) -> Result<(), Failure> {
        self.sync().await?;
        self.0.disk().checkpoint = Some(checkpoint);
        Ok(())
    }

    async fn apply(&mut self, changes: Vec<(Key, Change)>) -> Result<Vec<Option<Entry>>, Failure> {
        if changes.iter().any(|(_, it)| *it != Change::Read) {
            self.sync().await?;
        }
        let (disk, me) = (&mut *self.0.disk(), self.1);
        let found = Vec::from_iter(changes.into_iter().map(|(key, change)| {
            let found = disk.entries.get(&key).map(|(entry, owner, _)| match entry {
                Entry::Running if !disk.open.contains(owner) => Entry::InDoubt,
                entry => entry.clone(),
            });
            let mut put = |entry| _ = disk.entries.insert(key, (entry, me, false));
            match change {
                Change::Begin if found.is_none() => put(Entry::Running),
                Change::Read | Change::Begin => {}
                Change::Doubt => put(Entry::InDoubt),
                Change::Finish(result) => put(Entry::Done(result)),
                Change::Remove => _ = disk.entries.remove(&key),
                Change::Settle => _ = disk.entries.entry(key).and_modify(|it| it.2 = true),
            }
            found
        }));
        disk.most_entries = disk.most_entries.max(disk.entries.len());
        Ok(found)
    }

    async fn trim(&mut self) -> Result<(), Failure> {
        Ok(())
    }

    async fn clear(&mut self) -> Result<(), Failure> {
        self.sync().await?;
        let disk = &mut *self.0.disk();
        disk.entries.clear();
        disk.counters.clear();
        Ok(())
    }

    async fn add(&mut self, key: Key, amount: i64) -> Result<i64, Failure> {
        self.sync().await?;
        let disk = &mut *self.0.disk();
        Ok(*disk
            .counters
            .entry(key)
            .and_modify(|it| *it += amount)
            .or_insert(amount))
    }

    async fn copies(&mut self) -> Result<u32, Failure> {
        Ok(self.0.disk().open.len() as u32)
    }
}
