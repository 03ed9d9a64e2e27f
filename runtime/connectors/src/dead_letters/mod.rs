//! A file of dead letters that several nodes can share, and a source that replays those of a file or a
//! store.
//!
//! Each letter is one line of JSON:
//!
//! ```json
//! {"version":1,"id":"0b7c1a52-9d0e-8f43-a1c7-5e2f6b8d9a10","time":"2027-01-02T08:00:00.000Z","node":"price","index":41,"attempts":4,"verdict":"transient","error":"timed out after 2s","type":"Order","item":{"id":42}}
//! ```

#[cfg(feature = "jsonl")]
mod file;
#[cfg(feature = "jsonl")]
mod from_file;
#[doc(hidden)]
pub mod inspect;
pub(crate) mod letter;
#[cfg(feature = "jsonl")]
mod memory;
pub(crate) mod replay;
pub(crate) mod sieve;

#[cfg(feature = "jsonl")]
pub use self::file::DeadLetterFile;
#[cfg(feature = "jsonl")]
pub use self::from_file::FromFile;
pub use self::replay::{LeftOut, Replay};

/// What a [`Replay`] reads unless it says otherwise.
#[cfg(not(feature = "jsonl"))]
#[derive(Debug)]
pub enum FromFile {}
