//! Tests how a pipeline meets failure. Needs the feature `testing`.
//!
//! [`Faults`] stands between a node and its dependency, fails calls to a script, and records them.
//! A [`Service`] simulates a whole dependency, with its limits and outages. A [`Recorder`] keeps what
//! the runtime did about it. All use tokio's clock, so with `#[tokio::test(start_paused = true)]` a
//! long outage takes no real time.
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
mod limit;
mod recorder;
mod service;

use std::time::Duration;

pub use faults::{Call, Fault, Faults};
pub use limit::Limit;
pub use recorder::{Event, Recorder};
pub use service::Service;

use crate::identity::Identity;
pub use crate::resilience::EventKind;

/// A number from 0 up to 1 that is as good as random, and depends only on `of`.
fn draw(of: Identity) -> f64 {
    f64::from(of.low_bits() as u32) / 2_f64.powi(32)
}

#[track_caller]
fn check_share(share: f64) {
    assert!(
        (0.0..=1.0).contains(&share),
        "`share` must be between 0 and 1; write 0.05 for one call in twenty"
    );
}

/// Sleeps, unless `time` is zero: even that sleep would yield, until the timer's next tick.
async fn pass(time: Duration) {
    if !time.is_zero() {
        tokio::time::sleep(time).await;
    }
}
