//! A file that is being written. Nothing on disk changes until [`Destination::start`], since the
//! run may yet be refused by another node.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::Problem;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Writes `NAME.partial`, and renames it when the run completes.
    Replace,
    /// Adds to the file itself, and syncs every write. A `private` file is its owner's alone.
    #[cfg_attr(not(feature = "jsonl"), expect(dead_code))]
    Append { private: bool },
}

#[derive(Debug)]
pub(super) struct Destination {
    path: PathBuf,
    /// Where the lines go for now.
    working: PathBuf,
    mode: Mode,
    /// The working file, locked. `None` until it exists.
    file: Option<File>,
    started: bool,
    /// A write has failed, and may have left half a line.
    torn: bool,
}

impl Destination {
    pub(super) fn open(path: &Path, mode: Mode) -> Result<Self, Problem> {
        let path = resolve(path).map_err(Problem::Write)?;
        let working = match mode {
            Mode::Replace => path.with_added_extension("partial"),
            Mode::Append { .. } => path.clone(),
        };
        // A rename would replace a device, and a link would send the lines somewhere else.
        let is_special = |path| fs::symlink_metadata(path).is_ok_and(|it| !it.is_file());
        if is_special(&path) || is_special(&working) {
            return Err(Problem::NotRegular);
        }
        let file = match options().open(&working) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            opened => Some(locked(opened)?),
        };
        Ok(Self {
            path,
            working,
            mode,
            file,
            started: false,
            torn: false,
        })
    }

    /// Makes the working file ready for lines. Only the first call does anything.
    pub(super) fn start(&mut self, preamble: &[u8]) -> Result<(), Problem> {
        if self.started {
            return Ok(());
        }
        let permissions = self.permissions();
        let file = match self.file.take() {
            Some(file) => file,
            None => locked(create(&self.working, permissions.as_ref()))?,
        };
        let file = self.file.insert(file);
        let prepare = || {
            if let Some(permissions) = permissions {
                file.set_permissions(permissions)?;
            }
            if self.mode == Mode::Replace {
                file.set_len(0)?;
                file.write_all(preamble)?;
            } else if ends_mid_line(file)? {
                let path = self.path.display();
                tracing::warn!(%path, "the file's last line has no end, and may be cut short");
                file.write_all(b"\n")?;
            }
            sync_folder(&self.working)
        };
        prepare().map_err(Problem::Write)?;
        self.started = true;
        Ok(())
    }

    pub(super) fn write(&mut self, lines: &[u8]) -> Result<(), Problem> {
        let mut file = self.file().map_err(Problem::Write)?;
        let written = file.write_all(lines).and_then(|()| match self.mode {
            Mode::Replace => Ok(()),
            Mode::Append { .. } => file.sync_data(),
        });
        self.torn = written.is_err();
        written.map_err(Problem::Write)
    }

    pub(super) fn finish(&mut self) -> Result<(), Problem> {
        let publish = || {
            self.file()?.sync_all()?;
            if self.mode == Mode::Replace {
                fs::rename(&self.working, &self.path)?;
                sync_folder(&self.path)?;
            }
            Ok(())
        };
        publish().map_err(Problem::Write)
    }

    fn file(&self) -> io::Result<&File> {
        let usable = self.file.as_ref().filter(|_| self.started && !self.torn);
        usable.ok_or_else(|| io::Error::other("an earlier write to it failed"))
    }

    /// Who may read the file, unless that is left to the system.
    fn permissions(&self) -> Option<fs::Permissions> {
        match self.mode {
            Mode::Replace => {
                let previous = fs::metadata(&self.path).ok()?.permissions();
                // A read-only working file could not be opened again after a failure.
                (!previous.readonly()).then_some(previous)
            }
            #[cfg(unix)]
            Mode::Append { private: true } => {
                Some(std::os::unix::fs::PermissionsExt::from_mode(0o600))
            }
            Mode::Append { .. } => None,
        }
    }
}

/// The real place of a file that need not exist, in a folder that must.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Err(error), Some(folder), Some(name)) if error.kind() == ErrorKind::NotFound => {
            Ok(folder.canonicalize()?.join(name))
        }
        (resolved, ..) => resolved,
    }
}

fn options() -> OpenOptions {
    let mut options = File::options();
    options.read(true).append(true);
    options
}

/// The permissions apply from the first moment, or another user could open the file and keep it.
fn create(path: &Path, permissions: Option<&fs::Permissions>) -> io::Result<File> {
    let mut options = options();
    #[cfg(unix)]
    if let Some(permissions) = permissions {
        use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
        options.mode(permissions.mode());
    }
    options.create(true).open(path)
}

fn locked(opened: io::Result<File>) -> Result<File, Problem> {
    let file = opened.map_err(Problem::Write)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Problem::InUse),
        Err(TryLockError::Error(error)) => Err(Problem::Write(error)),
    }
}

fn ends_mid_line(mut file: &File) -> io::Result<bool> {
    let mut last = [b'\n'];
    if file.metadata()?.len() > 0 {
        file.seek(SeekFrom::End(-1))?;
        file.read_exact(&mut last)?;
    }
    Ok(last != [b'\n'])
}

/// Makes a file's name as durable as its contents.
fn sync_folder(file: &Path) -> io::Result<()> {
    match file.parent() {
        Some(folder) if cfg!(unix) => File::open(folder)?.sync_all(),
        _ => Ok(()),
    }
}
