//! Errors that say what went wrong without quoting a message or a credential.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use steadline::{Marked, Summary, Verdict};

/// What the client gave up on, or a setting that cannot work.
///
/// It carries its verdict as a mark, which survives `?` into `anyhow::Error` or a box.
#[derive(Clone)]
pub struct Error(Arc<Marked>);

impl Error {
    /// `Unknown` if a message may have been written, and `Exhausted` if the client ran out of time
    /// or retries in any other way. `Fatal` if the cluster will not serve this node.
    pub fn verdict(&self) -> Verdict {
        self.0.verdict()
    }

    pub(super) fn new(verdict: Verdict, words: impl Into<Cow<'static, str>>) -> Self {
        Self(Arc::new(Marked::new(Summary::new(words), verdict)))
    }

    pub(super) fn permanent(words: impl Into<Cow<'static, str>>) -> Self {
        Self::new(Verdict::Permanent, words)
    }

    pub(super) fn fatal(words: impl Into<Cow<'static, str>>) -> Self {
        Self::new(Verdict::Fatal, words)
    }

    /// For a call that the client turned down by itself.
    pub(super) fn of_client(error: KafkaError) -> Self {
        match error {
            // Both the value and the client's words, which quote it, may be a credential.
            KafkaError::ClientConfig(_, words, name, _) if words.starts_with("No such") => {
                Self::permanent(format!("librdkafka has no setting `{name}`"))
            }
            KafkaError::ClientConfig(_, _, name, _) => {
                Self::permanent(format!("librdkafka does not take that value for `{name}`"))
            }
            KafkaError::Nul(_) => Self::permanent("a setting has a NUL character in it"),
            other => Self::fatal(other.to_string()),
        }
    }

    /// For a message that the producer gave up on.
    pub(super) fn of_delivery(code: Code) -> Self {
        match code {
            Code::NotEnoughReplicas | Code::NotLeaderForPartition | Code::LeaderNotAvailable => {
                let words = format!("the producer ran out of retries, and was refused: {code}");
                Self::new(Verdict::Exhausted, words)
            }
            // A broker turns away a whole request's messages for the fault of one, so none of these
            // may be blamed on an item and skipped.
            Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => Self::fatal(
                "the topic takes less than the producer sends at once; set `message.max.bytes` to the topic's limit",
            ),
            Code::InvalidRecord | Code::InvalidDifferentRecord => Self::fatal(
                "the broker found a message invalid, as a compacted topic does one with no key",
            ),
            Code::InvalidTimestamp
            | Code::PolicyViolation
            | Code::UnsupportedCompressionType
            | Code::UnsupportedForMessageFormat => {
                Self::fatal(format!("the broker refused a message: {code}"))
            }
            _ => Self::of_topic(code).unwrap_or_else(|| {
                let words = format!("the producer gave up on a message: {code}");
                Self::new(Verdict::Unknown, words)
            }),
        }
    }

    /// For what a consumer was told, unless the client can get over it.
    pub(super) fn of_consumer(code: Code, reason: &str) -> Option<Self> {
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
            _ => return Self::of_rights(code),
        };
        Some(Self::fatal(format!("{words} ({reason})")))
    }

    /// For an answer about a topic, unless a later one could differ.
    pub(super) fn of_topic(code: Code) -> Option<Self> {
        match code {
            Code::UnknownTopicOrPartition | Code::UnknownTopic | Code::InvalidTopic => {
                Some(Self::fatal("the topic does not exist"))
            }
            _ => Self::of_rights(code),
        }
    }

    pub(super) fn of_rights(code: Code) -> Option<Self> {
        let denied = matches!(
            code,
            Code::TopicAuthorizationFailed
                | Code::GroupAuthorizationFailed
                | Code::ClusterAuthorizationFailed
        );
        denied.then(|| Self::fatal(format!("the client lacks a right: {code}")))
    }
}

pub(super) fn code_of(error: &KafkaError) -> Code {
    error.rdkafka_error_code().unwrap_or(Code::Fail)
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kafka::Error({}: {self})", self.verdict())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source()
    }
}
