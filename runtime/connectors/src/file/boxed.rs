//! A file's source with a name, and no bound on its item.
//!
//! The compiler repeats an unmet bound wherever an `impl Source` turns up, so a missing
//! `Deserialize` would be three errors.

use std::pin::Pin;

use steadline::{Failure, Output, Setup, Source};

type Outcome<'a> = Pin<Box<dyn Future<Output = Result<(), Failure>> + Send + 'a>>;

/// The source of a file's records.
pub struct FileRecords<T>(Box<dyn DynSource<T>>);

impl<T> FileRecords<T> {
    pub(crate) fn new(source: impl Source<Item = T, Raw = String>) -> Self {
        Self(Box::new(source))
    }
}

impl<T: Send + 'static> Source for FileRecords<T> {
    type Item = T;
    type Raw = String;

    async fn open(&mut self, setup: &Setup) -> Result<(), Failure> {
        self.0.open(setup).await
    }

    async fn read(&mut self, out: &mut Output<T>) -> Result<(), Failure> {
        self.0.read(out).await
    }

    async fn close(&mut self, completed: bool) -> Result<(), Failure> {
        self.0.close(completed).await
    }
}

trait DynSource<T>: Send {
    fn open<'a>(&'a mut self, setup: &'a Setup) -> Outcome<'a>;
    fn read<'a>(&'a mut self, out: &'a mut Output<T>) -> Outcome<'a>;
    fn close(&mut self, completed: bool) -> Outcome<'_>;
}

impl<S: Source<Raw = String>> DynSource<S::Item> for S {
    fn open<'a>(&'a mut self, setup: &'a Setup) -> Outcome<'a> {
        Box::pin(Source::open(self, setup))
    }

    fn read<'a>(&'a mut self, out: &'a mut Output<S::Item>) -> Outcome<'a> {
        Box::pin(Source::read(self, out))
    }

    fn close(&mut self, completed: bool) -> Outcome<'_> {
        Box::pin(Source::close(self, completed))
    }
}
