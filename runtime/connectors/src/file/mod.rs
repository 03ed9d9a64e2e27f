//! What the file formats share: text in, lines out, and the errors of both.
//!
//! A format only turns text into records, or items into lines. Everything that touches the disk is
//! here, and runs on tokio's blocking pool one block at a time.

mod destination;
mod error;
mod input;
mod sink;
mod source;
mod text;

use std::path::Path;

use steadline::Failure;

pub(crate) use destination::Mode;
pub use error::FileError;
pub(crate) use error::{Problem, Unfit};
pub(crate) use input::{Input, input_options};
pub(crate) use sink::{Encode, Target};
pub(crate) use source::{Entry, Records, source};
pub(crate) use text::Text;

/// A file's node is named after the file.
fn node_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or(path.as_os_str());
    name.to_string_lossy().into_owned()
}

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, FileError> + Send + 'static,
) -> Result<T, Failure> {
    Ok(tokio::task::spawn_blocking(work).await??)
}
