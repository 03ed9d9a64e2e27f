use std::error::Error;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize, Serializer, ser};
use steadline::{DeadLetter, Pipeline, RunError, Source, SourceNode, sink};
use steadline_connectors::conformance::Row;

/// A row that can be neither written nor read if it is bad.
#[derive(Deserialize)]
pub(crate) struct Checked(pub(crate) Row);

impl Serialize for Checked {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0.is_bad() {
            true => Err(ser::Error::custom("it is bad")),
            false => self.0.serialize(out),
        }
    }
}

/// The raw text and the message of each rejected record.
pub(crate) type Rejects = Vec<(String, String)>;

#[sink]
fn note(letter: DeadLetter<String>, rejects: &Mutex<Rejects>) {
    let message = letter.error.to_string();
    rejects.lock().unwrap().push((letter.item, message));
}

pub(crate) async fn read<S: Source<Raw = String>>(
    source: SourceNode<S>,
) -> Result<(Vec<S::Item>, Rejects), RunError> {
    let rejects = Arc::new(Mutex::default());
    let items = Pipeline::new(source.dead_letters(note(rejects.clone())));
    let items = items.collect().await?;
    Ok((items, std::mem::take(&mut *rejects.lock().unwrap())))
}

/// All that an error and its causes show.
pub(crate) fn chain(error: &dyn Error) -> String {
    let causes = std::iter::successors(Some(error), |&it| it.source());
    causes.map(|it| format!("{it}\n{it:?}\n")).collect()
}

#[track_caller]
pub(crate) fn refused_at_once<T: std::fmt::Debug>(
    run: Result<T, RunError>,
    words: &str,
) -> RunError {
    let error = run.unwrap_err();
    assert!(error.to_string().contains(words), "{error}");
    assert!(error.report().nodes().iter().all(|it| it.read == 0));
    error
}
