//! A library of nodes whose one dependency is Steadline, under another name.

#![forbid(unsafe_code)]
#![deny(warnings, clippy::pedantic)]

use std::{fmt, io};

use pipelines::{sink, source, transform, Classify, Context, Output};

/// The first attempt at each item meets this.
#[derive(Debug, Classify)]
#[classify(crate = pipelines, transient)]
pub struct Busy;

impl fmt::Display for Busy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("busy")
    }
}

impl std::error::Error for Busy {}

/// Sends each of `words`.
#[source(crate = pipelines)]
pub async fn words(#[output] out: &mut Output<String>, words: &str) -> io::Result<()> {
    for word in words.split(' ') {
        out.send(word.to_owned()).await?;
    }
    Ok(())
}

/// Measures a word, at the second attempt.
#[transform(crate = pipelines, item_retry(retries = 1, backoff = linear("1s")))]
pub fn length<T: AsRef<str>>(word: &T, #[context] cx: &Context) -> Result<usize, Busy> {
    (cx.attempt() > 1).then(|| word.as_ref().len()).ok_or(Busy)
}

/// Passes each batch on.
#[sink(crate = pipelines, batch = 10, blocking)]
pub fn forward(
    lengths: Vec<usize>,
    to: &std::sync::mpsc::Sender<usize>,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    Ok(to.send(lengths.into_iter().sum())?)
}

#[cfg(test)]
#[tokio::test(start_paused = true)]
async fn its_nodes_run() {
    let (sender, sums) = std::sync::mpsc::channel();
    let lengths = pipelines::Pipeline::new(words("a bb ccc")).then(length::<String>());
    lengths.to(forward(sender)).run().await.unwrap();
    assert_eq!(sums.try_iter().sum::<usize>(), 6);
}
