//! S3, Google Cloud Storage and Azure Blob as places for [files](crate::files).
//!
//! ```no_run
//! use steadline_connectors::bucket::Bucket;
//!
//! let bucket = Bucket::new("s3://exports")?;
//! let orders = bucket.path("orders/2026-*.csv.gz");
//! # Ok::<(), steadline_connectors::Error>(())
//! ```
//!
//! The client is `object_store`, with its retry off. A repeat reads the same range of the same
//! version, or writes the same bytes under the same name, so every call is safe to make twice.

mod builder;
mod calls;
mod error;
mod services;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use steadline::ReadPolicy;

pub use self::builder::Builder;
use self::calls::Client;
pub use crate::Error;
use crate::files::Location;
use crate::kit::{Connector, Unused, patient_read};

/// The longest that one range or one part may take.
const TRANSFER: Duration = Duration::from_secs(120);

/// How a [`Bucket`]'s calls are repeated.
///
/// `opens` covers each page of a listing, `source` each range that is read, and `sink` each part that
/// is written or removed.
pub type Resilience = crate::Resilience<Bucket>;

impl Connector for Bucket {
    type Opens = ReadPolicy;
    type Source = ReadPolicy;
    type Sink = ReadPolicy;
    type Reads = Unused;
    type Writes = Unused;
    type Extra = ();

    fn preset() -> Resilience {
        Resilience {
            opens: patient_read("bucket open"),
            source: patient_read("bucket source").timeout(TRANSFER),
            sink: patient_read("bucket sink").timeout(TRANSFER),
            reads: Unused,
            writes: Unused,
            extra: (),
        }
    }
}

/// A bucket, or a container in Azure's words. Clones share its connections.
#[derive(Clone)]
pub struct Bucket(Arc<Client>);

impl Bucket {
    /// `s3://NAME`, `gs://NAME` or `az://NAME`, with the settings and credentials of the
    /// [environment](Builder::environment). Nothing is sent until a node opens.
    ///
    /// # Errors
    ///
    /// As for [`Builder::build`].
    pub fn new(url: impl Into<String>) -> Result<Self, Error> {
        Self::builder(url).environment().build()
    }

    /// The same with options. It reads the environment only if it is told to.
    pub fn builder(url: impl Into<String>) -> Builder {
        Builder::new(url.into())
    }

    /// A file, a folder or a glob in it, such as `exports/*.csv.gz`.
    pub fn path(&self, path: impl AsRef<str>) -> Location {
        Location {
            bucket: Some(self.0.clone()),
            path: path.as_ref().trim_start_matches('/').into(),
        }
    }
}

impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Bucket").field(&self.0.url).finish()
    }
}
