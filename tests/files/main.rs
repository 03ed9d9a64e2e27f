//! The file connectors, on real files.

mod compression;
mod csv_cells;
mod csv_rows;
mod csv_sink;
mod csv_source;
mod dead_letters;
mod folders;
mod jsonl;
mod kill;
mod numbers;
mod output;
mod own_format;
mod parts;
#[cfg(unix)]
mod pipe;
mod resume;
mod sharing;
mod support;
