//! What every connector shares, so that they read and behave alike.

mod error;
#[cfg(any(
    feature = "http",
    feature = "kafka",
    feature = "postgres",
    feature = "rabbitmq"
))]
mod resilience;
#[cfg(any(
    feature = "http",
    feature = "kafka",
    feature = "postgres",
    feature = "rabbitmq"
))]
mod tls;

pub use self::error::Error;
#[cfg(any(
    feature = "http",
    feature = "kafka",
    feature = "postgres",
    feature = "rabbitmq"
))]
pub use self::resilience::Resilience;
#[cfg(any(
    feature = "http",
    feature = "kafka",
    feature = "postgres",
    feature = "rabbitmq"
))]
#[allow(unused_imports, reason = "each connector uses some of these")]
pub(crate) use self::{
    resilience::{Connector, OUTAGE, Policy, Slot, Unused, patient_read, patient_write},
    tls::{CONNECT_TIMEOUT, Tls, tls_settings},
};
