//! Tests how a pipeline meets failure. Needs the feature `testing`.
//!
//! [`Faults`] stands between a node and its dependency, fails calls to a script, and records them.
//! A [`Recorder`] keeps what the runtime did about it. Both use tokio's clock, so with
//! `#[tokio::test(start_paused = true)]` a long outage takes no real time.
//!
//! ```
//! use steadline::testing::{EventKind, Faults, Recorder};
//! use steadline::{Pipeline, Verdict, transform};
//!
//! #[transform]
//! async fn double(item: &u64, faults: &Faults) -> std::io::Result<u64> {
//!     Ok(faults.call(*item, async { item * 2 }).await?)
//! }
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), steadline::RunError> {
//! let faults = Faults::new().fail([1], 2, Verdict::Transient);
//! let recorder = Recorder::new();
//! let pipeline = Pipeline::iter(0..3).then(double(faults.clone()));
//!
//! assert_eq!(pipeline.record(&recorder).collect().await?, [0, 2, 4]);
//! assert_eq!(faults.items(), [0, 1, 1, 1, 2]);
//! assert_eq!(recorder.of(EventKind::Retry).len(), 2);
//! # Ok(())
//! # }
//! ```

mod faults;
mod recorder;

pub use faults::{Call, Fault, Faults};
pub use recorder::{Event, Recorder};

pub use crate::resilience::EventKind;
