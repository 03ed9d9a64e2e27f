//! The store in files, through its public trait.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use steadline::store::{Change, Connection, Entry, Files, OpenFiles, Store};
use steadline::{Context, Failure, Key, transform};
use tempfile::TempDir;

use super::*;

#[transform]
fn key_of(_: &u64, #[context] cx: &Context) -> Key {
    cx.key()
}

struct Journal {
    folder: TempDir,
    keys: Vec<Key>,
}

impl Journal {
    async fn new(keys: u64) -> Self {
        Self {
            folder: TempDir::new().unwrap(),
            keys: Pipeline::iter(0..keys)
                .then(key_of())
                .collect()
                .await
                .unwrap(),
        }
    }

    fn files(&self) -> Files {
        Files::new(self.folder.path().join("store"))
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("store.journal")
    }

    async fn open(&self) -> Result<OpenFiles, Failure> {
        Ok(self.files().open(false).await?.unwrap())
    }

    async fn each(&self, open: &mut OpenFiles, change: Change) -> Vec<Option<Entry>> {
        let changes = self.keys.iter().map(|&key| (key, change.clone()));
        open.apply(changes.collect()).await.unwrap()
    }

    async fn read(&self) -> Result<Vec<Option<Entry>>, Failure> {
        Ok(self.each(&mut self.open().await?, Change::Read).await)
    }

    /// The file with one group that begins every write, and then with another that finishes them.
    async fn two_groups(&self) -> [Vec<u8>; 2] {
        let mut open = self.open().await.unwrap();
        self.each(&mut open, Change::Begin).await;
        let begun = self.written();
        self.each(&mut open, Change::Finish(vec![7; 5])).await;
        [begun, self.written()]
    }

    fn written(&self) -> Vec<u8> {
        let mut bytes = fs::read(self.path()).unwrap();
        while bytes.pop_if(|byte| *byte == 0).is_some() {}
        bytes
    }
}

#[tokio::test]
async fn a_last_group_that_is_torn_anywhere_is_as_if_it_had_not_been_written() {
    let journal = Journal::new(2).await;
    let [_, whole] = journal.two_groups().await;
    let last = whole.len() - 24 - 2 * (21 + 5);
    for place in last..whole.len() {
        // A disk may write the end of a frame and not its start.
        let mut holed = whole.clone();
        holed[last..=place].fill(0);
        for torn in [&whole[..place], &holed] {
            fs::write(journal.path(), torn).unwrap();
            assert_eq!(journal.read().await.unwrap(), vec![Some(Entry::InDoubt); 2]);
        }
    }
    journal
        .each(&mut journal.open().await.unwrap(), Change::Finish(vec![1]))
        .await;
    assert_eq!(
        journal.read().await.unwrap(),
        vec![Some(Entry::Done(vec![1])); 2]
    );
}

#[tokio::test]
async fn damage_anywhere_else_is_refused_and_left_as_it_is() {
    let journal = Journal::new(2).await;
    let [begun, whole] = journal.two_groups().await;
    for place in 0..begun.len() {
        let mut damaged = whole.clone();
        damaged[place] ^= 0x10;
        fs::write(journal.path(), &damaged).unwrap();
        let error = journal.read().await.unwrap_err().to_string();
        assert!(error.contains("store.journal"), "{error}");
        assert_eq!(fs::read(journal.path()).unwrap(), damaged);
    }
}

#[tokio::test]
async fn the_file_stays_small_and_keeps_what_is_needed() {
    let (journal, kept) = (Journal::new(1000).await, Journal::new(1).await.keys[0]);
    let mut open = journal.open().await.unwrap();
    open.apply(vec![(kept, Change::Finish(vec![9; 3]))])
        .await
        .unwrap();
    for _ in 0..40 {
        journal.each(&mut open, Change::Finish(vec![1; 200])).await;
        journal.each(&mut open, Change::Remove).await;
    }
    assert!(fs::metadata(journal.path()).unwrap().len() < 3 << 20);
    drop(open);
    let found = journal
        .open()
        .await
        .unwrap()
        .apply(vec![(kept, Change::Read)])
        .await;
    assert_eq!(found.unwrap(), [Some(Entry::Done(vec![9; 3]))]);
}

#[tokio::test]
async fn a_settled_entry_is_kept_for_its_time() {
    for (keep, is_kept) in [(secs(3600), true), (Duration::ZERO, false)] {
        let journal = Journal::new(1).await;
        let mut open = journal
            .files()
            .keep(keep)
            .open(false)
            .await
            .unwrap()
            .unwrap();
        journal.each(&mut open, Change::Finish(vec![1])).await;
        open.trim().await.unwrap();
        assert!(journal.each(&mut open, Change::Read).await[0].is_some());
        journal.each(&mut open, Change::Settle).await;
        open.trim().await.unwrap();
        assert_eq!(
            journal.each(&mut open, Change::Read).await[0].is_some(),
            is_kept
        );
    }
}

#[cfg(unix)]
#[tokio::test]
async fn only_its_owner_can_read_it_and_one_run_use_it() {
    use std::os::unix::fs::PermissionsExt;

    let journal = Journal::new(1).await;
    let mut open = journal.open().await.unwrap();
    journal.each(&mut open, Change::Begin).await;
    assert_eq!(
        fs::metadata(journal.path()).unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert!(journal.files().open(false).await.unwrap().is_none());
}
