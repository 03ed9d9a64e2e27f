//! Buckets and Parquet. `tests/services` starts what they need.

mod buckets;
mod conformance;
mod duckdb;
mod parquet;
mod server;
mod settings;
mod support;
