//! What the service's answers and the SDK's errors mean. Only codes are quoted, since the service's own
//! words can repeat a part of a message.

use std::error::Error as StdError;
use std::io;

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_sqs::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_sqs::types::BatchResultErrorEntry;
use futures_util::future::{BoxFuture, TryFutureExt};
use steadline::{Summary, Verdict};

use crate::Error;
use crate::kit::{causes, find_cause};

/// Whether the service gives this code for something in one message or one receipt.
pub(super) fn is_about_an_entry(code: &str) -> bool {
    let codes = [
        "BatchRequestTooLong",
        "InvalidMessageContents",
        "InvalidParameterValue",
        "MessageNotInflight",
        "ReceiptHandleIsInvalid",
    ];
    // Many have an older form that begins with `AWS.SimpleQueueService.`.
    codes.iter().any(|it| code.ends_with(it))
}

fn answered(call: &str, code: &str, otherwise: Verdict) -> Error {
    let verdict = match code {
        _ if code.contains("Throttl") || code == "OverLimit" => Verdict::Throttled(None),
        // The SDK fetches new credentials, and corrects its clock.
        "ExpiredToken" | "RequestExpired" => Verdict::Refused,
        _ => otherwise,
    };
    Error::new(verdict, format!("SQS answered {code} to {call}")).with_code(code.to_owned())
}

/// The error of an entry that a batch lists as failed, and so did not carry out.
pub(super) fn of_entry(call: &str, entry: &BatchResultErrorEntry) -> Error {
    let verdict = match entry.sender_fault {
        _ if is_about_an_entry(&entry.code) => Verdict::Permanent,
        true => Verdict::Fatal,
        false => Verdict::Refused,
    };
    answered(call, &entry.code, verdict)
}

/// Makes the call of this `name`, and gives its error a verdict.
///
/// The SDK's futures nest so deeply that a node which held one unboxed would come close to the
/// compiler's recursion limit, in the user's crate.
pub(super) fn call<T, E>(
    name: &'static str,
    sent: impl Future<Output = Result<T, SdkError<E>>> + Send + 'static,
) -> BoxFuture<'static, Result<T, Error>>
where
    E: ProvideErrorMetadata + StdError + Send + Sync + 'static,
{
    let judged = sent.map_err(
        move |error| match error.raw_response().map(|it| it.status()) {
            Some(status) if !status.is_success() => {
                let verdict = match Verdict::of_http_status(status.as_u16()) {
                    Verdict::Permanent => Verdict::Fatal,
                    verdict => verdict,
                };
                answered(name, error.code().unwrap_or(&status.to_string()), verdict)
            }
            _ => {
                let (verdict, words) = unanswered(&error);
                Error::of(verdict, Summary::new(format!("{name} {words}")).of(error))
            }
        },
    );
    Box::pin(judged)
}

fn unanswered<E: StdError + 'static>(error: &SdkError<E>) -> (Verdict, &'static str) {
    let is_connect = |it: &hyper_util::client::legacy::Error| it.is_connect();
    // That is how rustls reports a certificate or a handshake that it does not accept.
    let is_tls = |it: &io::Error| it.kind() == io::ErrorKind::InvalidData;
    if let Some(why) = find_cause(error) {
        match why {
            CredentialsError::ProviderError(_) | CredentialsError::ProviderTimedOut(_) => {
                (Verdict::Refused, "could not fetch its credentials")
            }
            _ => (Verdict::Fatal, "has no credentials"),
        }
    } else if causes(error).any(|it| it.downcast_ref().is_some_and(is_connect)) {
        match causes(error).any(|it| it.downcast_ref().is_some_and(is_tls)) {
            true => (Verdict::Fatal, "could not set up TLS"),
            false => (Verdict::Refused, "could not connect"),
        }
    } else if causes(error).any(|it| it.is::<hyper_util::client::legacy::Error>()) {
        (Verdict::Transient, "got no answer")
    } else {
        match error {
            SdkError::ConstructionFailure(_) => (Verdict::Fatal, "could not be put together"),
            SdkError::DispatchFailure(it) if it.is_other() && it.as_other().is_none() => (
                Verdict::Fatal,
                "could not be sent; check the credentials and the endpoint",
            ),
            _ => (Verdict::Transient, "got no answer"),
        }
    }
}
