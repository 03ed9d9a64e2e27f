//! What is safe to repeat, by SQLite's result codes.

use rusqlite::ErrorCode::*;
use rusqlite::ffi::{self, SQLITE_CONSTRAINT_TRIGGER};
use steadline::Verdict;

use crate::Error;
use crate::sql::backend::private;

pub(super) fn judge(error: rusqlite::Error) -> Error {
    let (code, message) = match &error {
        rusqlite::Error::SqliteFailure(code, message) => (*code, message.as_deref()),
        rusqlite::Error::SqlInputError { error, msg, .. } => (*error, Some(&**msg)),
        // A wrong number of parameters or of statements.
        _ => return private(Verdict::Permanent, error.to_string(), error),
    };
    let verdict = match code.code {
        DatabaseBusy | DatabaseLocked | FileLockingProtocolFailed | SchemaChanged | OutOfMemory => {
            Verdict::Refused
        }
        SystemIoFailure | OperationInterrupted => Verdict::Transient,
        DiskFull | DatabaseCorrupt | NotADatabase | ReadOnly | CannotOpen | PermissionDenied => {
            Verdict::Fatal
        }
        _ => Verdict::Permanent,
    };
    let meaning = match message {
        Some(message) if is_public(code, message) => message,
        _ if code.extended_code == SQLITE_CONSTRAINT_TRIGGER => "a trigger raised an error",
        _ => ffi::code_to_str(code.extended_code),
    };
    let words = format!("SQLite answered {}: {meaning}", code.extended_code);
    private(verdict, words, error).with_code(code.extended_code.to_string())
}

/// Whether the message holds nothing but fixed words and the names of objects.
fn is_public(code: ffi::Error, message: &str) -> bool {
    const STARTS: [&str; 5] = [
        "no such ",
        "table ",
        "cannot ",
        "ON CONFLICT ",
        "foreign key mismatch",
    ];
    match code.code {
        ConstraintViolation => code.extended_code != SQLITE_CONSTRAINT_TRIGGER,
        Unknown => STARTS.iter().any(|start| message.starts_with(start)),
        _ => true,
    }
}

pub(super) fn is_about_a_row(error: &Error) -> bool {
    let code = (error.downcast_ref()).and_then(rusqlite::Error::sqlite_error_code);
    matches!(code, Some(ConstraintViolation | TypeMismatch | TooBig))
}
