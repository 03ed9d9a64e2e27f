//! What each of the service's conditions means, which depends on when it comes.

use std::time::Duration;

use fe2o3_amqp::connection::{ConnectionStopReason, OpenError};
use fe2o3_amqp::link::{
    DetachError, IllegalLinkStateError, LinkStateError, ReceiverAttachError, RecvError, SendError,
    SenderAttachError, SessionStopReason,
};
use fe2o3_amqp::session::BeginError;
use fe2o3_amqp::types::definitions;
use fe2o3_amqp::types::sasl::SaslCode;
use steadline::Verdict;

use super::Error;

pub(super) const BUSY: &str = "com.microsoft:server-busy";
pub(super) const UNAUTHORIZED: &str = "amqp:unauthorized-access";

/// What it means when a message is rejected with `condition`.
fn verdict(condition: &str) -> Verdict {
    match condition {
        // The wait is the one that the service's error asks for.
        BUSY => Verdict::Throttled(Some(Duration::from_secs(2))),
        // The entity is full, or a token has run out.
        "amqp:resource-limit-exceeded" | UNAUTHORIZED => Verdict::Refused,
        "amqp:link:message-size-exceeded"
        | "amqp:decode-error"
        | "com.microsoft:argument-error"
        | "com.microsoft:argument-out-of-range" => Verdict::Permanent,
        "amqp:not-found"
        | "amqp:not-allowed"
        | "amqp:not-implemented"
        | "amqp:invalid-field"
        | "com.microsoft:entity-disabled" => Verdict::Fatal,
        _ => Verdict::Transient,
    }
}

fn answered(verdict: Verdict, condition: &str, description: Option<&str>) -> Error {
    let words = match description {
        Some(description) => format!("Service Bus answered {condition}: {description}"),
        None => format!("Service Bus answered {condition}"),
    };
    Error::new(verdict, words).with_code(condition.to_owned())
}

pub(super) fn condition(error: &definitions::Error) -> String {
    let name = serde_json::to_value(&error.condition).unwrap_or_default();
    name.as_str().unwrap_or_default().to_owned()
}

/// The description is left out, since it may quote the message.
pub(super) fn of_rejection(error: &definitions::Error) -> Error {
    let condition = condition(error);
    answered(verdict(&condition), &condition, None)
}

pub(super) fn of_renewal(condition: &str) -> Error {
    let throttle = Some(verdict(condition)).filter(|_| condition == BUSY);
    answered(throttle.unwrap_or(Verdict::Transient), condition, None)
}

pub(super) fn at_opening(condition: &str, description: Option<&str>) -> Error {
    let verdict = match verdict(condition) {
        _ if condition == UNAUTHORIZED => Verdict::Fatal,
        Verdict::Permanent => Verdict::Fatal,
        Verdict::Transient => Verdict::Refused,
        verdict => verdict,
    };
    answered(verdict, condition, description)
}

pub(super) fn of_opening(error: OpenError) -> Error {
    let fatal = |words| Error::new(Verdict::Fatal, words);
    match error {
        OpenError::SaslError { code, .. } if code != SaslCode::SysTemp => {
            fatal("Service Bus refused the login; check the key and its name")
        }
        OpenError::ProtocolHeaderMismatch(_) | OpenError::NotImplemented(_) => {
            fatal("the server does not speak AMQP 1.0 with this kind of login; check its address")
        }
        error => refused(&error),
    }
}

fn refused(error: &impl Remote) -> Error {
    match error.remote() {
        Some(it) => at_opening(&condition(it), it.description.as_deref()),
        None => lost(error).with_verdict(Verdict::Refused),
    }
}

/// Whatever has ended a link, a new connection is worth trying, and fails if the cause lasts.
pub(super) fn lost(error: &impl Remote) -> Error {
    match error.remote() {
        Some(it) => answered(Verdict::Transient, &condition(it), None),
        None => Error::new(Verdict::Transient, "the connection to Service Bus was lost"),
    }
}

pub(super) trait Judged<T> {
    /// For a link that is being attached.
    fn or_refused(self) -> Result<T, Error>;
    /// For one that is in use.
    fn or_lost(self) -> Result<T, Error>;
}

impl<T, E: Remote> Judged<T> for Result<T, E> {
    fn or_refused(self) -> Result<T, Error> {
        self.map_err(|error| refused(&error))
    }

    fn or_lost(self) -> Result<T, Error> {
        self.map_err(|error| lost(&error))
    }
}

/// One of the client's errors, which may hold one that the server sent.
pub(super) trait Remote {
    fn remote(&self) -> Option<&definitions::Error>;
}

impl Remote for definitions::Error {
    fn remote(&self) -> Option<&definitions::Error> {
        Some(self)
    }
}

macro_rules! remote {
    ($($error:ident: $($variant:ident)|+,)*) => {$(
        impl Remote for $error {
            fn remote(&self) -> Option<&definitions::Error> {
                match self {
                    $(Self::$variant(inner) => inner.remote(),)+
                    _ => None,
                }
            }
        }
    )*};
}

remote! {
    OpenError: RemoteClosedWithError,
    ConnectionStopReason: RemoteClosedWithError,
    BeginError: RemoteEndedWithError | ConnectionStopped,
    SessionStopReason: RemoteEndedWithError | ConnectionStopped,
    SenderAttachError: RemoteClosedWithError | SessionStopped,
    ReceiverAttachError: RemoteClosedWithError | SessionStopped,
    DetachError: RemoteClosedWithError | RemoteDetachedWithError | SessionStopped,
    LinkStateError: RemoteClosedWithError | RemoteDetachedWithError | SessionStopped,
    IllegalLinkStateError: SessionStopped,
    SendError: LinkStateError | Detached,
    RecvError: LinkStateError,
}
