//! The suite that every connector passes: JSON Lines on each service, and Parquet on a disk.

use std::fs::{self, File};

use arrow_schema::{DataType, Field};
use parquet::arrow::ArrowWriter;
use parquet::file::reader::SerializedFileReader;
use parquet::record::RowAccessor;
use steadline::{Job, OnItemFailure, Pipeline};
use steadline_connectors::bucket::Resilience;
use steadline_connectors::conformance::{
    BATCH, Backend, Fault, Http, Proxy, Readable, Row, Writable, suite,
};
use steadline_connectors::files::{Location, Parts};
use steadline_connectors::jsonl::{self, JsonLines};
use tempfile::TempDir;

use crate::server::{Folder, Service};
use crate::support::Checked;

const SERVICES: [Service; 3] = [Service::S3, Service::Gcs, Service::Azure];

macro_rules! services {
    ($($name:ident: $number:literal,)*) => {$(
        mod $name {
            use super::*;

            suite!(#[ignore = "needs a server"] sink for Remote<$number>);
            suite!(#[ignore = "needs a server"] source for Remote<$number>);
        }
    )*};
}

services! {
    on_s3: 0,
    on_gcs: 1,
    on_azure_blob: 2,
}

struct Remote<const SERVICE: usize> {
    folder: Folder,
    proxy: Proxy,
}

impl<const SERVICE: usize> Remote<SERVICE> {
    fn location(address: &str, retries: Option<u32>) -> Location {
        let (service, (port, folder)) = (SERVICES[SERVICE], address.split_once('/').unwrap());
        let resilience = retries.map_or_else(Resilience::default, |retries| {
            (Resilience::default().source(|it| it.retries(retries))).sink(|it| it.retries(retries))
        });
        let builder = service.builder(service.url(), port.parse().unwrap());
        builder.resilience(resilience).build().unwrap().path(folder)
    }
}

impl<const SERVICE: usize> Backend for Remote<SERVICE> {
    async fn create() -> Self {
        let http = Http {
            is_for_rows: |head| head.starts_with("PUT") || head.contains("\r\nrange:"),
            throttle: "429 Too Many Requests",
        };
        Self {
            folder: Folder::new(SERVICES[SERVICE]),
            proxy: Proxy::new(SERVICES[SERVICE].port(), http).await,
        }
    }

    fn address(&self) -> String {
        format!("{}/{}", self.proxy.port(), self.folder.name)
    }

    async fn set_fault(&self, fault: Option<Fault>) {
        self.proxy.set_fault(fault);
    }

    async fn faults_met(&self) -> Option<usize> {
        Some(self.proxy.faults_met())
    }
}

impl<const SERVICE: usize> Writable for Remote<SERVICE> {
    fn write(rows: Pipeline<Row>, address: &str, retries: Option<u32>) -> Job {
        let sink = Parts::new(Self::location(address, retries), JsonLines::new()).sink();
        (rows.map(Checked)).to(sink.batch(BATCH).on_item_failure(OnItemFailure::Skip))
    }

    async fn stored(&self) -> Vec<Row> {
        let bytes = self.folder.files().await.concat();
        let rows = serde_json::Deserializer::from_slice(&bytes).into_iter();
        rows.map(Result::unwrap).collect()
    }
}

impl<const SERVICE: usize> Readable for Remote<SERVICE> {
    fn read(address: &str, retries: Option<u32>) -> Pipeline<Row> {
        let source = jsonl::source(Self::location(address, retries));
        Pipeline::new(source.on_item_failure(OnItemFailure::Skip))
    }

    async fn fill(&self, rows: &[Row]) {
        let line = |row: &Row| serde_json::to_string(&Checked(row.clone())).unwrap_or("{".into());
        for (number, rows) in rows.chunks(BATCH).enumerate() {
            let text = Vec::from_iter(rows.iter().map(line)).join("\n");
            self.folder.put(&format!("{number:04}.jsonl"), text).await;
        }
    }
}

/// A disk has no server to fail.
mod of_parquet {
    use super::*;

    suite!(sink for Disk: undisturbed, bad_row, kills);
    suite!(source for Disk: undisturbed, bad_row, kills);
}

struct Disk(TempDir);

impl Backend for Disk {
    async fn create() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn address(&self) -> String {
        self.0.path().to_str().unwrap().to_owned()
    }

    async fn set_fault(&self, _: Option<Fault>) {
        unreachable!("no check that is run has a fault");
    }

    async fn faults_met(&self) -> Option<usize> {
        None
    }
}

impl Writable for Disk {
    fn write(rows: Pipeline<Row>, address: &str, _: Option<u32>) -> Job {
        let sink = steadline_connectors::parquet::sink(address.to_owned()).batch(BATCH);
        (rows.map(Checked)).to(sink.on_item_failure(OnItemFailure::Skip))
    }

    async fn stored(&self) -> Vec<Row> {
        let files = fs::read_dir(self.0.path()).unwrap();
        let files = files.map(|it| File::open(it.unwrap().path()).unwrap());
        let rows = files.flat_map(|it| SerializedFileReader::new(it).unwrap());
        let row = |it: parquet::record::Row| Row {
            id: it.get_long(0).unwrap(),
            text: it.get_string(1).unwrap().clone(),
        };
        rows.map(Result::unwrap).map(row).collect()
    }
}

impl Readable for Disk {
    fn read(address: &str, _: Option<u32>) -> Pipeline<Row> {
        let source = steadline_connectors::parquet::source(address);
        Pipeline::new(source.on_item_failure(OnItemFailure::Skip))
    }

    /// Files of several row groups, so that a run resumes within both.
    async fn fill(&self, rows: &[Row]) {
        let fields = [("id", DataType::Int64), ("text", DataType::Utf8)];
        let fields = fields.map(|(name, shape)| Field::new(name, shape, true).into());
        let values = |it: &Row| (it.id, Some(it.text.clone()).filter(|_| !it.is_bad()));
        for (number, rows) in rows.chunks(7 * BATCH).enumerate() {
            let rows = Vec::from_iter(rows.iter().map(values));
            let rows = serde_arrow::to_record_batch(&fields, &rows).unwrap();
            let file = File::create(self.0.path().join(format!("{number:04}"))).unwrap();
            let mut writer = ArrowWriter::try_new(file, rows.schema(), None).unwrap();
            for start in (0..rows.num_rows()).step_by(BATCH) {
                writer.write(&rows.slice(start, BATCH)).unwrap();
                writer.flush().unwrap();
            }
            writer.close().unwrap();
        }
    }
}
