//! The journal in a [`Log`]: an index in memory, with the results left on disk.
//!
//! A frame holds the records of one group. A record is a key of 16 bytes, a letter for its kind, the
//! length of its data in 4 bytes, and the data. The log is rewritten once most of it is outdated.

use std::io;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;

use super::log::{Access, Log};
use super::{Change, Entry};
use crate::identity::Key;

pub(super) const BEGUN: u8 = b'b';
pub(super) const IN_DOUBT: u8 = b'?';
/// Such a record's data is the call's result.
const DONE: u8 = b'd';
const REMOVED: u8 = b'r';
/// Such a record's data is the time, in seconds since 1970.
const SETTLED: u8 = b's';

const RECORD: u64 = 21;
/// A log that is shorter is not worth rewriting.
const SMALL: u64 = 1 << 20;
/// The size of a rewrite's frames.
const FRAME: usize = 64 << 10;

pub(super) struct Entries {
    path: PathBuf,
    log: Option<Log>,
    index: Index,
}

#[derive(Default)]
struct Index {
    slots: HashMap<[u8; 16], Slot>,
    /// The size of their results.
    bytes: u64,
}

#[derive(Clone, Copy)]
struct Slot {
    kind: u8,
    place: u64,
    length: u32,
    settled: Option<u32>,
}

impl Index {
    /// Takes in the records of a frame's body, which is at `place`.
    fn read(&mut self, mut place: u64, mut body: &[u8]) -> Option<()> {
        while !body.is_empty() {
            let (&key, rest) = body.split_first_chunk()?;
            let (&[kind, length @ ..], rest) = rest.split_first_chunk::<5>()?;
            let length = u32::from_le_bytes(length);
            let (data, rest) = rest.split_at_checked(length as usize)?;
            (place, body) = (place + RECORD, rest);
            let slot = Slot {
                kind,
                place,
                length,
                settled: None,
            };
            let replaced = match kind {
                BEGUN | IN_DOUBT | DONE => {
                    self.bytes += u64::from(length);
                    self.slots.insert(key, slot)
                }
                REMOVED => self.slots.remove(&key),
                SETTLED => {
                    let time = u32::from_le_bytes(data.try_into().ok()?);
                    self.slots
                        .entry(key)
                        .and_modify(|it| it.settled = Some(time));
                    None
                }
                _ => return None,
            };
            self.bytes -= replaced.map_or(0, |it| u64::from(it.length));
            place += u64::from(length);
        }
        Some(())
    }
}

fn put(body: &mut Vec<u8>, key: [u8; 16], kind: u8, data: &[u8]) -> io::Result<()> {
    let length =
        u32::try_from(data.len()).map_err(|_| io::Error::other("a result is over 4 GB"))?;
    for part in [&key[..], &[kind], &length.to_le_bytes(), data] {
        body.extend_from_slice(part);
    }
    Ok(())
}

fn seconds(ago: Duration) -> u32 {
    let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    since_1970.saturating_sub(ago).as_secs() as u32
}

impl Entries {
    pub(super) fn open(path: PathBuf, access: Access) -> io::Result<Self> {
        let mut index = Index::default();
        let log = Log::open(&path, access, |place, body| index.read(place, body))?;
        let mut entries = Self { path, log, index };
        let interrupted = Vec::from_iter(entries.unsettled(BEGUN).map(|it| (it, Change::Doubt)));
        for slot in entries.index.slots.values_mut() {
            if slot.kind == BEGUN && access != Access::ReadLive {
                slot.kind = IN_DOUBT;
            }
        }
        if access == Access::Write {
            // So that whoever looks on can tell them from this run's calls.
            entries.apply(interrupted)?;
        }
        Ok(entries)
    }

    pub(super) fn unsettled(&self, kind: u8) -> impl Iterator<Item = Key> {
        let slots = self.index.slots.iter();
        let slots = slots.filter(move |(_, it)| it.kind == kind && it.settled.is_none());
        slots.map(|(&key, _)| Key::from_u128(u128::from_le_bytes(key)))
    }

    pub(super) fn apply(&mut self, changes: Vec<(Key, Change)>) -> io::Result<Vec<Option<Entry>>> {
        let (mut body, mut found) = (Vec::new(), Vec::with_capacity(changes.len()));
        for (key, change) in changes {
            let key = key.as_u128().to_le_bytes();
            let slot = self.index.slots.get(&key).copied();
            let mut entry = None;
            match (change, slot.zip(self.log.as_mut())) {
                (Change::Read | Change::Begin, Some((slot, log))) => {
                    entry = Some(match slot.kind {
                        BEGUN => Entry::Running,
                        DONE => Entry::Done(log.read(slot.place, slot.length)?),
                        _ => Entry::InDoubt,
                    });
                }
                (Change::Read | Change::Remove | Change::Settle, None) => {}
                (Change::Begin, None) => put(&mut body, key, BEGUN, &[])?,
                (Change::Doubt, _) => put(&mut body, key, IN_DOUBT, &[])?,
                (Change::Finish(result), _) => put(&mut body, key, DONE, &result)?,
                (Change::Remove, _) => put(&mut body, key, REMOVED, &[])?,
                (Change::Settle, _) => {
                    let now = seconds(Duration::ZERO).to_le_bytes();
                    put(&mut body, key, SETTLED, &now)?;
                }
            }
            found.push(entry);
        }
        if !body.is_empty() {
            // First, so that no error comes after the group is on disk.
            self.shrink()?;
            let log = match &mut self.log {
                Some(log) => log,
                none => none.insert(Log::create(&self.path, |_| Ok(()))?),
            };
            self.index.read(log.append(&body)?, &body);
        }
        Ok(found)
    }

    pub(super) fn add(&mut self, key: Key, amount: i64) -> io::Result<i64> {
        let before = match self.apply(vec![(key, Change::Read)])?.pop().flatten() {
            Some(Entry::Done(bytes)) => bytes.try_into().map_or(0, i64::from_le_bytes),
            _ => 0,
        };
        let total = before.saturating_add(amount);
        if total != before {
            self.apply(vec![(key, Change::Finish(total.to_le_bytes().into()))])?;
        }
        Ok(total)
    }

    pub(super) fn trim(&mut self, keep: Duration) -> io::Result<()> {
        let (Index { slots, bytes }, oldest) = (&mut self.index, Some(seconds(keep)));
        let expired = slots.extract_if(|_, slot| slot.settled.is_some() && slot.settled <= oldest);
        *bytes -= expired.map(|(_, it)| u64::from(it.length)).sum::<u64>();
        self.shrink()
    }

    pub(super) fn clear(&mut self) -> io::Result<()> {
        self.index = Index::default();
        self.rewrite()
    }

    fn shrink(&mut self) -> io::Result<()> {
        let live = self.index.bytes + 2 * RECORD * self.index.slots.len() as u64;
        match &self.log {
            Some(log) if log.len() > SMALL + 2 * live => self.rewrite(),
            _ => Ok(()),
        }
    }

    fn rewrite(&mut self) -> io::Result<()> {
        let Some(old) = &mut self.log else {
            return Ok(());
        };
        let mut places = Vec::with_capacity(self.index.slots.len());
        let log = Log::create(&self.path, |new| {
            let (mut body, mut slots) = (Vec::new(), self.index.slots.iter());
            while let Some((&key, slot)) = slots.next() {
                places.push(new.next_place() + body.len() as u64 + RECORD);
                let data = old.read(slot.place, slot.length)?;
                put(&mut body, key, slot.kind, &data)?;
                if let Some(time) = slot.settled {
                    put(&mut body, key, SETTLED, &time.to_le_bytes())?;
                }
                if body.len() >= FRAME || slots.len() == 0 {
                    new.write(&body)?;
                    body.clear();
                }
            }
            // The last of these frames must not pass for one that is torn.
            new.write(&[]).map(drop)
        })?;
        self.log = Some(log);
        for (slot, place) in self.index.slots.values_mut().zip(places) {
            slot.place = place;
        }
        Ok(())
    }
}
