//! Documents of random words. One in 500 has nothing in it, which the model refuses.

use std::path::Path;
use std::{fs, io};

use crate::pipeline::Document;

const WORDS: [&str; 8] = [
    "harbour", "invoice", "orchard", "turbine", "glacier", "ledger", "cargo", "meadow",
];

pub(crate) fn document(id: u32) -> Document {
    let mut random = fastrand::Rng::with_seed(id.into());
    let paragraphs = if id % 500 == 499 {
        0
    } else {
        random.u32(1..=5)
    };
    let paragraph = |number| {
        let words = (0..random.u32(5..35)).map(|_| WORDS[random.usize(..WORDS.len())]);
        format!("{id}.{number} {}\n", Vec::from_iter(words).join(" "))
    };
    let text = (0..paragraphs).map(paragraph).collect();
    Document { id, text }
}

pub(crate) fn write(folder: &Path, documents: u32) -> io::Result<()> {
    let path = folder.join("documents.jsonl");
    if path.exists() {
        return Ok(());
    }
    let lines = (0..documents).map(|id| serde_json::to_string(&document(id)).map(|it| it + "\n"));
    fs::create_dir_all(folder)?;
    fs::write(path, lines.collect::<Result<String, _>>()?)
}
