use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use steadline::{DeadLetter, Mark, Pipeline, RunError, Source, SourceNode, sink, transform};
use steadline_connectors::FileError;
use steadline_connectors::csv::Reader;
use tempfile::TempDir;

#[derive(Debug, Clone, PartialEq, Deserialize, Serialize)]
pub(crate) struct Sale {
    pub(crate) city: String,
    pub(crate) unit_count: u32,
}

pub(crate) fn sale(city: &str, unit_count: u32) -> Sale {
    let city = city.to_owned();
    Sale { city, unit_count }
}

pub(crate) fn sales(numbers: std::ops::Range<u32>) -> Vec<Sale> {
    numbers.map(|it| sale("Malmö", it)).collect()
}

pub(crate) fn as_lines(sales: &[Sale]) -> String {
    let line = |it| serde_json::to_string(it).unwrap() + "\n";
    sales.iter().map(line).collect()
}

/// Fails the run at the sale with this count.
#[transform]
pub(crate) fn fail_at(sale: Sale, count: u32) -> io::Result<Sale> {
    if sale.unit_count == count {
        Err(io::Error::other("stop here")).fatal()?;
    }
    Ok(sale)
}

pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn contents(&self) -> Vec<(String, Vec<u8>)> {
        let with_bytes = |name: String| (name.clone(), fs::read(self.path(&name)).unwrap());
        self.names().into_iter().map(with_bytes).collect()
    }

    pub(crate) fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let names = entries.map(|it| it.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<_> = names.collect();
        names.sort();
        names
    }
}

/// A rejected record: its line, its raw text, and the message after the file's name and the line.
#[derive(Debug, PartialEq)]
pub(crate) struct Reject(pub(crate) u64, pub(crate) String, pub(crate) String);

pub(crate) fn reject(line: u64, raw: &str, message: &str) -> Reject {
    Reject(line, raw.to_owned(), message.to_owned())
}

#[sink]
fn note(letter: DeadLetter<String>, rejects: &Mutex<Vec<Reject>>) {
    let error = letter.error.downcast_ref::<FileError>().unwrap();
    let reject = Reject(error.line().unwrap(), letter.item, after_path(error));
    rejects.lock().unwrap().push(reject);
}

pub(crate) type Outcome<T> = Result<(Vec<T>, Vec<Reject>), RunError>;

pub(crate) async fn read<S: Source<Raw = String>>(source: SourceNode<S>) -> Outcome<S::Item> {
    let rejects = Arc::new(Mutex::default());
    let source = source.dead_letters(note(rejects.clone()));
    let items = Pipeline::new(source).collect().await?;
    Ok((items, std::mem::take(&mut *rejects.lock().unwrap())))
}

pub(crate) async fn rows<T: DeserializeOwned + Send + 'static>(
    bytes: impl AsRef<[u8]>,
    options: fn(Reader) -> Reader,
) -> Outcome<T> {
    let folder = Folder::new();
    read(options(Reader::new(folder.write("in.csv", bytes))).source()).await
}

/// The items of a CSV file, of which no row may be rejected.
pub(crate) async fn all_rows<T: DeserializeOwned + Send + 'static>(text: &str) -> Vec<T> {
    let (items, rejects) = rows(text, |reader| reader).await.unwrap();
    assert_eq!(rejects, []);
    items
}

/// What the `FileError` that ended a run says, after the file's name and the line.
pub(crate) fn complaint<T: std::fmt::Debug>(result: Result<T, RunError>) -> String {
    let error = result.unwrap_err();
    after_path(
        error
            .downcast_ref()
            .unwrap_or_else(|| panic!("{}", chain(&error))),
    )
}

fn after_path(error: &FileError) -> String {
    let text = error.to_string();
    let rest = text.strip_prefix(error.path().to_str().unwrap()).unwrap();
    rest.split_once(": ").unwrap().1.to_owned()
}

pub(crate) fn chain(error: &dyn Error) -> String {
    let causes = std::iter::successors(Some(error), |&it| it.source());
    causes.map(|it| format!("{it}\n{it:?}\n")).collect()
}

pub(crate) async fn until_it_holds(path: PathBuf, text: &str) {
    while !fs::read_to_string(&path).is_ok_and(|it| it.contains(text)) {
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

pub(crate) fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

pub(crate) fn json_lines(path: &Path) -> Vec<serde_json::Value> {
    let text = fs::read_to_string(path).unwrap();
    text.lines().map(|line| line.parse().unwrap()).collect()
}
