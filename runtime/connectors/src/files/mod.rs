//! Files as a format, a compression and a place, each chosen apart from the others.
//!
//! | | Is | Here |
//! |---|---|---|
//! | Format | A [`Format`] | CSV, JSON Lines, Parquet |
//! | Compression | Found from a file's first bytes, and set on [`Parts`] | gzip, zstd |
//! | Place | A [`Location`] | This machine, S3, Google Cloud Storage, Azure Blob |
//!
//! [`source`] reads a file, a folder or a glob, and [`Parts`] writes a folder of files.

mod compression;
mod contents;
mod format;
mod listing;
mod local;
mod location;
mod parts;
mod records;
mod series;
mod source;
pub(crate) mod store;

pub use bytes::Bytes;

pub(crate) use self::compression::{Compression, decompressed};
pub use self::contents::Contents;
pub use self::format::Format;
pub use self::location::Location;
pub use self::parts::Parts;
pub use self::records::Records;
pub use self::source::source;
#[cfg(any(feature = "csv", feature = "jsonl"))]
pub(crate) use self::source::text_source;
