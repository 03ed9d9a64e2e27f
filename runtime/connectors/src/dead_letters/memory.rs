//! Which letters of a file have been replayed.
//!
//! The folder `NAME.replayed` has a list for each choice of letters, which its replay locks. A list has
//! one id on each line. A line that a crash has cut short names no letter, which is then sent again.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use twox_hash::XxHash3_64;

use crate::file::{Problem, disk};

/// A run that fails while a thread opens its list ends a moment before that thread lets go of it.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Memory(File);

impl Memory {
    /// Also gives the letters that any replay has finished with.
    pub(super) fn open(letters: &Path, choice: &str) -> Result<(Self, HashSet<u128>), Problem> {
        if !fs::metadata(letters).map_err(Problem::Read)?.is_file() {
            return Err(Problem::NoMemory(ErrorKind::NotSeekable.into()));
        }
        let folder = disk::resolve(letters)?.with_added_extension("replayed");
        Self::open_in(&folder, choice).map_err(|problem| match problem {
            Problem::InUse => Problem::BeingReplayed,
            Problem::Write(cause) => Problem::NoMemory(cause),
            other => other,
        })
    }

    fn open_in(folder: &Path, choice: &str) -> Result<(Self, HashSet<u128>), Problem> {
        fs::create_dir_all(folder)?;
        let path = folder.join(format!("{:016x}", XxHash3_64::oneshot(choice.as_bytes())));
        let began = Instant::now();
        let list = loop {
            match disk::create_locked(&path, None) {
                Err(Problem::InUse) if began.elapsed() < PATIENCE => thread::sleep(PATIENCE / 50),
                list => break list?,
            }
        };
        disk::sync_folder(&path)?;
        disk::sync_folder(folder)?;
        let mut done = HashSet::new();
        for list in fs::read_dir(folder)? {
            let text = fs::read(list?.path())?;
            let lines = text.split(|&byte| byte == b'\n').flat_map(str::from_utf8);
            done.extend(lines.flat_map(|line| u128::from_str_radix(line, 16)));
        }
        Ok((Self(list), done))
    }

    pub(super) fn note(&mut self, letters: &[u128]) -> io::Result<()> {
        let lines = String::from_iter(letters.iter().map(|it| format!("\n{it:032x}")));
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
