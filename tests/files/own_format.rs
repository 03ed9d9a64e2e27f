//! A format that is written outside the crate.

use std::io::{self, BufRead, BufReader};

use serde::Serialize;
use serde::de::DeserializeOwned;
use steadline::{OnItemFailure, Pipeline, Summary};
use steadline_connectors::Error;
use steadline_connectors::files::{self, Contents, Format, Parts, Records};

use crate::compression::gzip;
use crate::support::{Folder, Sale, as_lines, fail_at, sales};

/// JSON texts, each ended by a record separator.
struct Separated;

impl Format for Separated {
    const EXTENSION: &'static str = "rs";

    type Draft = Vec<u8>;

    fn read<T: DeserializeOwned + Send + 'static>(
        &self,
        file: Contents,
        _: u64,
        out: &mut Records<T>,
    ) -> io::Result<()> {
        for (position, text) in (1..).zip(BufReader::new(file.stream()).split(0x1e)) {
            let text = text?;
            match serde_json::from_slice(&text) {
                Ok(item) => out.push(item, position)?,
                Err(_) => out.reject(
                    text.escape_ascii().to_string(),
                    Summary::new("bad JSON"),
                    position,
                )?,
            }
        }
        Ok(())
    }

    fn begin(&self) -> Result<Vec<u8>, Error> {
        Ok(Vec::new())
    }

    fn encode<T: Serialize>(&self, draft: &mut Vec<u8>, items: &[T]) -> Result<(), Summary> {
        let texts = items
            .iter()
            .map(|it| Ok(serde_json::to_string(it)? + "\x1e"));
        let texts: serde_json::Result<String> = texts.collect();
        draft.extend(texts.map_err(|it| Summary::new("not JSON").of(it))?.bytes());
        Ok(())
    }

    fn finish(&self, draft: Vec<u8>) -> io::Result<Vec<u8>> {
        Ok(draft)
    }
}

#[tokio::test]
async fn it_gets_folders_compression_and_resuming() {
    let folder = Folder::new();
    let text = |numbers| as_lines(&sales(numbers)).replace('\n', "\x1e");
    folder.write("in/a", text(0..5) + "malformed");
    folder.write("in/b", gzip(text(5..20)));
    for count in [3, 12, 20] {
        let source = files::source::<Sale>(folder.path("in"), Separated);
        let job = Pipeline::new(source.on_item_failure(OnItemFailure::Skip))
            .then(fail_at(count))
            .to(Parts::new(folder.path("out"), Separated)
                .zstd()
                .sink()
                .batch(2))
            .checkpoint(folder.path("checkpoint"));
        assert_eq!(job.run().await.is_ok(), count == 20);
    }
    let written = files::source::<Sale>(folder.path("out/*.rs.zst"), Separated);
    assert_eq!(
        Pipeline::new(written).collect().await.unwrap(),
        sales(0..20)
    );
}
