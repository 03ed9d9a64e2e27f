//! The failures that the runtime itself raises.

use std::borrow::Cow;
use std::error::Error;
use std::fmt;
use std::time::Duration;

use super::Stamp;

/// A failure of the runtime's own. Its text is safe to log.
#[derive(Debug)]
pub(crate) enum Fault {
    TimedOut(Duration),
    Cancelled,
    Panicked(PanicMessage),
    NotAdmitted,
    OtherKey,
    Stated(Cow<'static, str>),
    Explained(String, Stamp),
    Interrupted,
    Unreadable,
    Applied,
    SetAside(String),
    Overtaken,
    TooCostly(u64, u64),
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TimedOut(limit) => return write!(f, "timed out after {limit:?}"),
            Self::Cancelled => "cut off before it ended",
            Self::Panicked(_) => "panicked",
            Self::NotAdmitted => "no call is admitted",
            Self::OtherKey => {
                "a repeat did not bring the key of the write that is in doubt, and was not sent"
            }
            Self::Stated(text) => text,
            Self::Explained(text, _) => text,
            Self::Interrupted => {
                "an earlier run began this write, and ended before it knew the outcome"
            }
            Self::Applied => "its write was marked as applied, and there is no result to pass on",
            Self::Overtaken => {
                "another delivery became a dead letter of an earlier node; replay only that letter"
            }
            Self::SetAside(reason) => {
                return write!(f, "an earlier delivery became a dead letter: {reason}");
            }
            Self::Unreadable => {
                "an earlier run made this write, but the result that it stored is of another type"
            }
            Self::TooCostly(cost, allowed) => {
                return write!(
                    f,
                    "it costs {cost} units, and its quota allows {allowed} in a whole period"
                );
            }
        })
    }
}

impl Error for Fault {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::Panicked(message) => Some(message),
            Self::Explained(_, stamp) => Some(stamp),
            _ => None,
        }
    }
}

#[derive(Debug)]
pub(crate) struct PanicMessage(pub(super) String);

impl fmt::Display for PanicMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for PanicMessage {}
