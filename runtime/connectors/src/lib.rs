#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![forbid(unsafe_code)]

#[cfg(feature = "broker")]
pub mod broker;
#[cfg(any(feature = "azure-blob", feature = "gcs", feature = "s3"))]
pub mod bucket;
#[cfg(feature = "conformance")]
pub mod conformance;
#[cfg(feature = "cosmos")]
pub mod cosmos;
#[cfg(feature = "csv")]
pub mod csv;
#[cfg(any(feature = "jsonl", feature = "postgres"))]
pub mod dead_letters;
#[cfg(any(
    feature = "broker",
    feature = "cosmos",
    feature = "files",
    feature = "plain-http",
    feature = "mongodb",
    feature = "sql"
))]
mod digits;
#[cfg(any(feature = "cosmos", feature = "mongodb"))]
pub mod documents;
#[cfg(feature = "files")]
mod file;
#[cfg(feature = "files")]
pub mod files;
#[cfg(feature = "plain-http")]
pub mod http;
#[cfg(any(
    feature = "broker",
    feature = "cosmos",
    feature = "plain-http",
    feature = "jsonl",
    feature = "postgres"
))]
mod json;
#[cfg(feature = "jsonl")]
pub mod jsonl;
#[cfg(feature = "kafka")]
pub mod kafka;
mod kit;
#[cfg(feature = "mongodb")]
pub mod mongodb;
#[cfg(feature = "mysql")]
pub mod mysql;
#[cfg(feature = "parquet")]
pub mod parquet;
#[cfg(feature = "postgres")]
pub mod postgres;
#[cfg(feature = "queue")]
pub mod queue;
#[cfg(feature = "rabbitmq")]
pub mod rabbitmq;
#[cfg(any(feature = "broker", feature = "jsonl", feature = "postgres"))]
mod redact;
#[cfg(any(
    feature = "broker",
    feature = "cosmos",
    feature = "csv",
    feature = "plain-http",
    feature = "jsonl",
    feature = "postgres"
))]
mod refusals;
#[cfg(feature = "service-bus")]
pub mod service_bus;
#[cfg(feature = "sql")]
pub mod sql;
#[cfg(feature = "sqlite")]
pub mod sqlite;
#[cfg(feature = "sqs")]
pub mod sqs;
#[cfg(any(
    feature = "broker",
    feature = "cosmos",
    feature = "files",
    feature = "plain-http",
    feature = "mongodb",
    feature = "postgres"
))]
mod survey;

#[cfg(feature = "files")]
pub use file::FileError;
pub use kit::{Error, Resilience};
