//! Errors that say what went wrong without quoting a message or a credential.

use std::borrow::Cow;

use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use steadline::Verdict;

use crate::Error;

pub(super) fn fatal(words: impl Into<Cow<'static, str>>) -> Error {
    Error::new(Verdict::Fatal, words)
}

pub(super) fn coded(verdict: Verdict, code: Code, words: impl Into<Cow<'static, str>>) -> Error {
    Error::new(verdict, words).with_code(format!("{code:?}"))
}

/// For a call that the client turned down by itself.
pub(super) fn of_client(error: KafkaError) -> Error {
    match error {
        // Both the value and the client's words, which quote it, may be a credential.
        KafkaError::ClientConfig(_, words, name, _) if words.starts_with("No such") => {
            Error::setting(format!("librdkafka has no setting `{name}`"))
        }
        KafkaError::ClientConfig(_, _, name, _) => {
            Error::setting(format!("librdkafka does not take that value for `{name}`"))
        }
        KafkaError::Nul(_) => Error::setting("a setting has a NUL character in it"),
        other => fatal(other.to_string()),
    }
}

/// For a message that the producer gave up on.
pub(super) fn of_delivery(code: Code) -> Error {
    match code {
        Code::NotEnoughReplicas | Code::NotLeaderForPartition | Code::LeaderNotAvailable => {
            let words = format!("the producer ran out of retries, and was refused: {code}");
            coded(Verdict::Exhausted, code, words)
        }
        // A broker turns away a whole request's messages for the fault of one, so none of these
        // may be blamed on an item and skipped.
        Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => coded(
            Verdict::Fatal,
            code,
            "the topic takes less than the producer sends at once; set `message.max.bytes` to the topic's limit",
        ),
        Code::InvalidRecord | Code::InvalidDifferentRecord => coded(
            Verdict::Fatal,
            code,
            "the broker found a message invalid, as a compacted topic does one with no key",
        ),
        Code::InvalidTimestamp
        | Code::PolicyViolation
        | Code::UnsupportedCompressionType
        | Code::UnsupportedForMessageFormat => coded(
            Verdict::Fatal,
            code,
            format!("the broker refused a message: {code}"),
        ),
        _ => of_topic(code).unwrap_or_else(|| {
            let words = format!("the producer gave up on a message: {code}");
            coded(Verdict::Unknown, code, words)
        }),
    }
}

/// For what a consumer was told, unless the client can get over it.
pub(super) fn of_consumer(code: Code, reason: &str) -> Option<Error> {
    let words = match code {
        Code::AutoOffsetReset | Code::LogTruncation => {
            "the group's offset is no longer in the topic, so messages were deleted before they were read; `skip_deleted` carries on without them"
        }
        // The client would go on from the next batch.
        Code::BadMessage
        | Code::BadCompression
        | Code::NotImplemented
        | Code::InvalidMessage
        | Code::MessageSizeTooLarge
        | Code::UnsupportedCompressionType => "a batch of messages cannot be read",
        Code::Fatal
        | Code::GroupMaxSizeReached
        | Code::InconsistentGroupProtocol
        | Code::InvalidGroupId
        | Code::InvalidSessionTimeout => "the group will not have this consumer",
        _ => return of_rights(code),
    };
    Some(coded(Verdict::Fatal, code, format!("{words} ({reason})")))
}

/// For an answer about a topic, unless a later one could differ.
pub(super) fn of_topic(code: Code) -> Option<Error> {
    match code {
        Code::UnknownTopicOrPartition | Code::UnknownTopic | Code::InvalidTopic => {
            Some(coded(Verdict::Fatal, code, "the topic does not exist"))
        }
        _ => of_rights(code),
    }
}

pub(super) fn of_rights(code: Code) -> Option<Error> {
    let denied = matches!(
        code,
        Code::TopicAuthorizationFailed
            | Code::GroupAuthorizationFailed
            | Code::ClusterAuthorizationFailed
    );
    denied.then(|| {
        coded(
            Verdict::Fatal,
            code,
            format!("the client lacks a right: {code}"),
        )
    })
}

pub(super) fn code_of(error: &KafkaError) -> Code {
    error.rdkafka_error_code().unwrap_or(Code::Fail)
}
