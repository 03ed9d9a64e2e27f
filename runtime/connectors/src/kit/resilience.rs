//! How a connector repeats its calls.

use std::fmt::Debug;
use std::time::Duration;

use steadline::{Backoff, ReadPolicy, WritePolicy};

use super::Error;

/// How long a node keeps trying unless told otherwise. It outlasts a server's restart.
pub(crate) const OUTAGE: Duration = Duration::from_secs(300);

const PATIENT: Backoff =
    Backoff::exponential(Duration::from_millis(50)).max(Duration::from_secs(5));

/// How a connector repeats each kind of call. No other layer repeats what it gives up on.
///
/// Each connector has its own name for this type, such as `postgres::Resilience`, whose `default()`
/// is its preset. Each word means the same in all of them:
///
/// | Word | Covers | Preset |
/// |---|---|---|
/// | [`opens`](Self::opens) | A node's first contact with the server | Retries for 5 minutes |
/// | [`source`](Self::source) | Each page that a source fetches, or each outage that it meets | Retries for 5 minutes |
/// | [`sink`](Self::sink) | Each write of a sink | Retries for 5 minutes |
/// | [`reads`](Self::reads) | A call of your own that is safe to make twice | 3 retries |
/// | [`writes`](Self::writes) | A call of your own that must not take effect twice | 3 retries |
///
/// Each method hands your function the present policy, and keeps the one that it returns. A word
/// that a connector has no use for does not compile.
#[derive(Debug, Clone)]
#[must_use]
pub struct Resilience<C: Connector> {
    pub(crate) opens: C::Opens,
    pub(crate) source: C::Source,
    pub(crate) sink: C::Sink,
    pub(crate) reads: C::Reads,
    pub(crate) writes: C::Writes,
    pub(crate) extra: C::Extra,
}

/// Which policies a connector has, and their presets.
#[allow(missing_docs, reason = "it cannot be named outside the crate")]
pub trait Connector: Debug + Clone {
    type Opens: Slot;
    type Source: Slot;
    type Sink: Slot;
    type Reads: Slot;
    type Writes: Slot;
    /// Settings that only this connector has.
    type Extra: Debug + Clone;

    fn preset() -> Resilience<Self>;
}

/// A policy, or [`Unused`].
pub trait Slot: Debug + Clone {
    /// What is wrong with its settings.
    fn problem(&self) -> Option<&'static str>;
}

/// A [`Slot`] that has an effect.
#[diagnostic::on_unimplemented(
    message = "this connector makes no such call, so the setting would do nothing",
    note = "`opens`, `source` and `sink` are for nodes; `reads` and `writes` are for calls of your own"
)]
pub trait Policy: Slot {}

/// Stands for a kind of call that a connector never makes.
#[derive(Debug, Clone)]
pub struct Unused;

impl Slot for Unused {
    fn problem(&self) -> Option<&'static str> {
        None
    }
}

macro_rules! policies {
    ($($policy:ident),*) => {$(
        impl Policy for $policy {}

        impl Slot for $policy {
            fn problem(&self) -> Option<&'static str> {
                $policy::problem(self)
            }
        }
    )*};
}

policies!(ReadPolicy, WritePolicy);

macro_rules! words {
    ($($(#[$doc:meta])* $word:ident: $slot:ident,)*) => {
        impl<C: Connector> Resilience<C> {
            $(
                $(#[$doc])*
                pub fn $word<P>(mut self, change: impl FnOnce(P) -> P) -> Self
                where
                    C: Connector<$slot = P>,
                    P: Policy,
                {
                    self.$word = change(self.$word);
                    self
                }
            )*

            pub(crate) fn check(&self) -> Result<(), Error> {
                $(if let Some(problem) = self.$word.problem() {
                    return Err(Error::setting(format!("in `{}`: {problem}", stringify!($word))));
                })*
                Ok(())
            }
        }
    };
}

words! {
    /// Changes the policy for a node's first contact with the server, when the run starts.
    opens: Opens,
    /// Changes the policy for each page that a source fetches, or each outage that it meets.
    source: Source,
    /// Changes the policy for each write of a sink.
    sink: Sink,
    /// Changes the policy for a call of your own that is safe to make twice, such as a query or a GET.
    reads: Reads,
    /// Changes the policy for a call of your own that must not take effect twice, such as a commit
    /// or a POST.
    writes: Writes,
}

impl<C: Connector> Default for Resilience<C> {
    fn default() -> Self {
        C::preset()
    }
}

/// The preset for `opens` and `source`.
pub(crate) fn patient_read(name: &'static str) -> ReadPolicy {
    (ReadPolicy::new().name(name).retry_for(OUTAGE)).backoff(PATIENT)
}

/// The preset for `sink`.
pub(crate) fn patient_write(name: &'static str) -> WritePolicy {
    (WritePolicy::new().name(name).retry_for(OUTAGE)).backoff(PATIENT)
}
