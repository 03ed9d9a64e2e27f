//! The kit for queues that acknowledge single messages.
//!
//! An adapter says how to make each call once, by implementing [`Inbox`] for a source and [`Outbox`]
//! for a sink. [`Queue`] makes nodes of it, which do the rest: they reconnect, decode, bound what is in
//! flight, renew leases, release at the end, find a message that keeps ending runs, and repeat only the
//! sends that are safe to repeat. `docs/guides/writing-a-connector.md` in the repository has a whole adapter.

mod builder;
mod fetch;
mod held;
mod inbox;
mod intake;
mod outbox;
mod session;
mod sink;
mod source;

use std::time::Duration;

use steadline::{EdgeError, ReadPolicy, Verdict, WritePolicy};

#[cfg(feature = "rabbitmq")]
pub(crate) use self::builder::{CanBeSink, CanBeSource};
pub use self::builder::{ForSink, ForSource, Queue};
#[cfg(feature = "rabbitmq")]
pub(crate) use self::held::LAST_TRY;
pub use self::inbox::{Delivery, Inbox, Poison};
pub use self::outbox::{Entry, Outbox};
pub use self::sink::QueueSink;
pub use self::source::QueueSource;
pub use crate::Error;
use crate::kit::{self, Connector, Unused};

/// How long each step of a node's ending may take. What a source still holds then comes back by itself.
const WIND_UP: Duration = Duration::from_secs(5);

/// How each kind of call to a queue is repeated.
///
/// `source` covers each outage that receiving meets, and each acknowledgement. `sink` covers each batch,
/// and starts again whenever a message is stored.
///
/// ```
/// # use std::time::Duration;
/// # use steadline_connectors::queue::Resilience;
/// let hour = Duration::from_secs(3600);
/// let resilience = Resilience::default().source(|preset| preset.retry_for(hour));
/// ```
pub type Resilience = crate::Resilience<AnyQueue>;

/// Stands for every adapter in [`Resilience`].
#[derive(Debug, Clone)]
pub enum AnyQueue {}

impl Connector for AnyQueue {
    type Opens = ReadPolicy;
    type Source = ReadPolicy;
    type Sink = WritePolicy;
    type Reads = Unused;
    type Writes = Unused;
    type Extra = ();

    fn preset() -> Resilience {
        Resilience {
            opens: kit::patient_read("queue open"),
            source: kit::patient_read("queue receive"),
            sink: kit::patient_write("queue send"),
            reads: Unused,
            writes: Unused,
            extra: (),
        }
    }
}

/// An attempt's own error. One that was cut off has none.
fn cause(error: &EdgeError<Error>) -> Error {
    let timed_out = || Error::new(Verdict::Transient, "the queue did not answer in time");
    error.get_ref().cloned().unwrap_or_else(timed_out)
}

/// A throttle shows that the connection works.
fn is_throttle(error: &Error) -> bool {
    matches!(error.verdict(), Verdict::Throttled(_))
}
