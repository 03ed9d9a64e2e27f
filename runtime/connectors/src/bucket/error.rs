//! What a failed call means. The client's own errors quote URLs, bodies and key files, any of which
//! may hold a secret, so none is kept as a cause.

use std::io;
use std::path::Path;

use object_store::RetryError;
use object_store::client::{HttpError, HttpErrorKind};
use steadline::{Failure, Verdict};

use crate::Error;
use crate::kit::find_cause;

pub(super) fn judge(file: &Path, error: object_store::Error) -> Error {
    let answer = find_cause::<RetryError>(&error);
    let status = answer.and_then(RetryError::status).map(|it| it.as_u16());
    let name = answer.and_then(RetryError::body).and_then(code_in);
    let (verdict, words) = match (status, find_cause::<HttpError>(&error).map(HttpError::kind)) {
        (Some(status), _) => of_answer(status, name.unwrap_or_default()),
        (None, Some(HttpErrorKind::InvalidRequest)) => (Verdict::Fatal, unusable(&error)),
        (None, Some(_)) => of_transport(error),
        // A redirect that names no place is the one failed request that has neither.
        (None, None) if answer.is_some() => of_answer(301, ""),
        (None, None) if find_cause::<object_store::path::Error>(&error).is_some() => (
            Verdict::Fatal,
            "a name has `//`, `.`, `..` or a control character in it".to_owned(),
        ),
        (None, None) => (
            Verdict::Fatal,
            format!("the answer is not a bucket's, or {}", unusable(&error)),
        ),
    };
    let error = Error::new(verdict, format!("{}: {words}", file.display()));
    match status {
        Some(status) => error.with_code(status.to_string()),
        None => error,
    }
}

pub(super) fn unusable(error: &object_store::Error) -> String {
    match find_cause::<io::Error>(error) {
        Some(file) => format!("the credential's file cannot be read: {}", file.kind()),
        None => "a setting or the credential is malformed".to_owned(),
    }
}

/// No answer is an item's own fault, so none is `Permanent`.
fn of_answer(status: u16, name: &str) -> (Verdict, String) {
    let (verdict, meaning) = match (status, name) {
        (429, _) | (503, "SlowDown" | "ServerBusy") => {
            (Verdict::Throttled(None), "too many requests")
        }
        (400, "RequestTimeout" | "IncompleteBody") | (409, "OperationAborted") => {
            (Verdict::Transient, "the request did not complete")
        }
        (501 | 505 | 507, _) => (Verdict::Fatal, "the server cannot do that"),
        (408 | 500.., _) => (Verdict::Transient, "the server failed"),
        (404, "NoSuchBucket" | "ContainerNotFound") => (Verdict::Fatal, "there is no such bucket"),
        (404, _) => (Verdict::Fatal, "it is not there"),
        (412 | 416, _) => (Verdict::Fatal, "it has changed since the run began"),
        (401 | 403, _) | (400, "ExpiredToken" | "InvalidToken") => (
            Verdict::Fatal,
            "the credential is wrong, has expired or does not allow this",
        ),
        (300..400, _) | (400, "AuthorizationHeaderMalformed") => (
            Verdict::Fatal,
            "the bucket is elsewhere; check `region` and `endpoint`",
        ),
        _ => (Verdict::Fatal, "the request was refused"),
    };
    let answer = format!("HTTP {status} {name}");
    (verdict, format!("{meaning} ({})", answer.trim_end()))
}

fn of_transport(error: object_store::Error) -> (Verdict, String) {
    let system = find_cause::<io::Error>(&error).map(|it| format!(" ({it})"));
    let failure = Failure::from(error);
    let words = format!("{}{}", failure.summary(), system.unwrap_or_default());
    match failure.verdict() {
        Verdict::Permanent => (Verdict::Transient, words),
        verdict => (verdict, words),
    }
}

/// The name that all three services give an error, such as `NoSuchBucket`.
fn code_in(body: &str) -> Option<&str> {
    let code = body.split_once("<Code>")?.1.split_once("</Code>")?.0;
    (code.len() <= 64 && code.bytes().all(|it| it.is_ascii_alphanumeric())).then_some(code)
}
