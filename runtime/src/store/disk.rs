//! Files that only their owner can read, and that are replaced whole or not at all.

use std::fs::{self, File};
use std::io;
use std::path::Path;

/// What is stored can hold the text of items.
pub(super) fn create(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    (options.read(true).write(true).create(true).truncate(true)).open(path)
}

/// Has `fill` write a new file, which then takes the place of the one at `path`.
pub(super) fn replace<T>(
    path: &Path,
    fill: impl FnOnce(&mut File) -> io::Result<T>,
) -> io::Result<T> {
    let new = path.with_added_extension("new");
    let mut file = create(&new)?;
    let filled = fill(&mut file)?;
    file.sync_all()?;
    fs::rename(new, path)?;
    // The new name is durable only once its folder is.
    #[cfg(unix)]
    if let Some(folder) = std::path::absolute(path)?.parent() {
        File::open(folder)?.sync_all()?;
    }
    Ok(filled)
}

pub(super) fn if_found<T>(opened: io::Result<T>) -> io::Result<Option<T>> {
    match opened {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some),
    }
}
