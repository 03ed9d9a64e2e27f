//! The file connectors, on real files.

mod csv_rows;
mod csv_sink;
mod csv_source;
mod dead_letters;
mod jsonl;
mod kill;
mod numbers;
mod output;
#[cfg(unix)]
mod pipe;
mod resume;
mod sharing;
mod support;
