//! Which letters of a file have been replayed.
//!
//! The folder `NAME.replayed` has a list for each choice of letters, which its replay locks. A list has
//! one id on each line. A line that a crash has cut short names no letter, which is then sent again.
//! In the list `marks`, `applied` or `not-applied` comes before each id.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use twox_hash::XxHash3_64;

use super::sieve::{Id, Past};
use crate::file::{Problem, disk};

/// A run that fails while a thread opens its list ends a moment before that thread lets go of it.
const PATIENCE: Duration = Duration::from_secs(1);

const MARKS: &str = "marks";
const WORDS: [&str; 2] = ["not-applied", "applied"];

pub(super) struct Memory(File);

fn folder_of(letters: &Path) -> io::Result<PathBuf> {
    Ok(disk::resolve(letters)?.with_added_extension("replayed"))
}

/// It takes no lock, and writes nothing.
pub(super) fn past(letters: &Path) -> io::Result<Past> {
    let mut past = Past::default();
    for list in disk::found(fs::read_dir(folder_of(letters)?))?
        .into_iter()
        .flatten()
    {
        let text = fs::read(list?.path())?;
        for line in text.split(|&byte| byte == b'\n').flat_map(str::from_utf8) {
            let (word, id) = line.rsplit_once(' ').unwrap_or(("", line));
            match Id::from_str_radix(id.trim(), 16) {
                Ok(id) if WORDS.contains(&word) => past.marks.push((id, word == WORDS[1])),
                Ok(id) => _ = past.replayed.insert(id),
                Err(_) => {}
            }
        }
    }
    Ok(past)
}

pub(super) fn mark(letters: &Path, ids: &[Id], is_applied: bool) -> Result<(), Problem> {
    let word = WORDS[usize::from(is_applied)];
    let lines = ids.iter().map(|id| format!("\n{word} {id:032x}"));
    Ok(Memory::open_in(&folder_of(letters)?, MARKS)?.append(lines)?)
}

impl Memory {
    /// Also gives the letters that any replay has finished with.
    pub(super) fn open(letters: &Path, choice: &str) -> Result<(Self, Past), Problem> {
        if !fs::metadata(letters).map_err(Problem::Read)?.is_file() {
            return Err(Problem::NoMemory(ErrorKind::NotSeekable.into()));
        }
        let name = format!("{:016x}", XxHash3_64::oneshot(choice.as_bytes()));
        let opened = Self::open_in(&folder_of(letters)?, &name);
        opened
            .and_then(|it| Ok((it, past(letters)?)))
            .map_err(|problem| match problem {
                Problem::InUse => Problem::BeingReplayed,
                Problem::Write(cause) => Problem::NoMemory(cause),
                other => other,
            })
    }

    fn open_in(folder: &Path, name: &str) -> Result<Self, Problem> {
        fs::create_dir_all(folder)?;
        let path = folder.join(name);
        let began = Instant::now();
        let list = loop {
            match disk::create_locked(&path, None) {
                Err(Problem::InUse) if began.elapsed() < PATIENCE => thread::sleep(PATIENCE / 50),
                list => break list?,
            }
        };
        disk::sync_folder(&path)?;
        disk::sync_folder(folder)?;
        Ok(Self(list))
    }

    pub(super) fn note(&mut self, letters: &[Id]) -> io::Result<()> {
        self.append(letters.iter().map(|it| format!("\n{it:032x}")))
    }

    fn append(&mut self, lines: impl Iterator<Item = String>) -> io::Result<()> {
        let lines = String::from_iter(lines);
        self.0.seek(SeekFrom::End(0))?;
        self.0.write_all(lines.as_bytes())?;
        self.0.sync_data()
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // A child process that is just starting has a copy of the file, so closing is not enough.
        _ = self.0.unlock();
    }
}
