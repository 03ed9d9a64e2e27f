//! The open file that lines go to, and its syncs.

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::sync::Mutex;

use crate::kit::lock;

#[derive(Debug)]
pub(super) struct WorkingFile {
    file: File,
    /// A sync beside or after a failed one can succeed, though the data is gone. So they take
    /// turns, and all give the first error.
    failed: Mutex<Option<io::Error>>,
}

impl WorkingFile {
    pub(super) fn new(file: File) -> Self {
        let failed = Mutex::default();
        Self { file, failed }
    }

    /// `how` is [`File::sync_data`] or [`File::sync_all`].
    pub(super) fn sync(&self, how: fn(&File) -> io::Result<()>) -> io::Result<()> {
        let mut failed = lock(&self.failed);
        *failed = failed.take().or_else(|| how(&self.file).err());
        failed.as_ref().map_or(Ok(()), |error| {
            Err((error.raw_os_error()).map_or(error.kind().into(), io::Error::from_raw_os_error))
        })
    }
}

impl Deref for WorkingFile {
    type Target = File;

    fn deref(&self) -> &File {
        &self.file
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_sync_succeeds_after_one_has_failed() {
        let file = WorkingFile::new(File::open(std::env::current_exe().unwrap()).unwrap());
        let (works, full) = (|_: &File| Ok(()), io::ErrorKind::StorageFull);
        file.sync(works).unwrap();
        file.sync(|_| Err(io::ErrorKind::StorageFull.into()))
            .unwrap_err();
        assert_eq!(file.sync(works).unwrap_err().kind(), full);
    }
}
