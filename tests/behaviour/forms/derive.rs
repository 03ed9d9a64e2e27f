//! `#[derive(Classify)]`, beside thiserror and with our own `source` in scope.

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

#[expect(unused_imports, reason = "it must not be taken for thiserror's")]
use steadline::source;
use steadline::{Classify, Failure, Verdict};

fn refused() -> io::Error {
    io::ErrorKind::ConnectionRefused.into()
}

#[derive(Debug, thiserror::Error, Classify)]
#[error("failed")]
enum Declared {
    #[classify(refused)]
    Refused,
    #[classify(transient)]
    Transient(u32),
    #[classify(throttled)]
    Throttled,
    #[classify(throttled = 0)]
    Wait(Duration),
    #[classify(throttled = wait)]
    MaybeWait { code: u16, wait: Option<Duration> },
    #[classify(exhausted)]
    Exhausted,
    #[classify(permanent)]
    Permanent(#[source] io::Error),
    #[classify(broken)]
    Broken,
    #[classify(unknown)]
    Unknown,
    #[classify(fatal)]
    Fatal,
    #[cfg(any())]
    #[classify(fatal)]
    Absent(Missing),
}

#[test]
fn a_variant_has_the_verdict_that_it_declares_even_inside_anyhow() {
    let wait = Some(Duration::from_secs(2));
    for (error, verdict) in [
        (Declared::Refused, Verdict::Refused),
        (Declared::Transient(1), Verdict::Transient),
        (Declared::Throttled, Verdict::Throttled(None)),
        (
            Declared::Wait(Duration::from_secs(2)),
            Verdict::Throttled(wait),
        ),
        (
            Declared::MaybeWait { code: 429, wait },
            Verdict::Throttled(wait),
        ),
        (Declared::Exhausted, Verdict::Exhausted),
        (Declared::Permanent(refused()), Verdict::Permanent),
        (Declared::Broken, Verdict::Broken),
        (Declared::Unknown, Verdict::Unknown),
        (Declared::Fatal, Verdict::Fatal),
    ] {
        let wrapped = anyhow::Error::new(error).context("calling");
        assert_eq!(Failure::new(wrapped).verdict(), verdict);
    }
}

#[derive(Debug, thiserror::Error, Classify)]
#[classify(fatal)]
enum Wrapping {
    #[error(transparent)]
    Transparent(#[from] io::Error),
    #[error("failed")]
    Marked(u32, #[source] io::Error),
    #[error("failed")]
    Named { line: u32, source: io::Error },
    #[error("failed")]
    Optional(#[source] Option<io::Error>),
    #[error(transparent)]
    Anyhow(anyhow::Error),
    #[error(transparent)]
    Boxed(Box<Declared>),
    #[error(transparent)]
    Dynamic(Box<dyn Error + Send + Sync>),
    #[error(transparent)]
    Shared(Arc<dyn Error + Send + Sync>),
    #[error("{0}")]
    Text(String),
}

#[test]
fn another_variant_asks_the_error_that_it_wraps_and_then_the_enum() {
    for error in [
        Wrapping::Transparent(refused()),
        Wrapping::Marked(1, refused()),
        Wrapping::Named {
            line: 1,
            source: refused(),
        },
        Wrapping::Optional(Some(refused())),
        Wrapping::Anyhow(refused().into()),
        Wrapping::Boxed(Box::new(Declared::Refused)),
        Wrapping::Dynamic(refused().into()),
        Wrapping::Shared(Arc::new(refused())),
    ] {
        assert_eq!(error.classify(), Some(Verdict::Refused), "{error:?}");
    }
    for error in [Wrapping::Text(String::new()), Wrapping::Optional(None)] {
        assert_eq!(error.classify(), Some(Verdict::Fatal), "{error:?}");
    }
}

#[derive(Debug, thiserror::Error, Classify)]
#[error("slow down")]
#[classify(throttled = retry_after)]
struct SlowDown {
    retry_after: Duration,
}

#[derive(Debug, thiserror::Error, Classify)]
#[error(transparent)]
struct Opaque<E>(E);

#[derive(Debug, thiserror::Error, Classify)]
enum Parsing<'a, T: std::fmt::Debug> {
    #[error("{0}")]
    #[classify(transient)]
    Incomplete(&'a str),
    #[error("{0:?}")]
    Unexpected(T),
}

#[derive(Debug, thiserror::Error, Classify)]
enum Never {}

#[test]
fn structs_and_generic_types_are_classified() {
    let retry_after = Duration::from_secs(1);
    let slow_down = Opaque(SlowDown { retry_after });
    assert_eq!(
        slow_down.classify(),
        Some(Verdict::Throttled(Some(retry_after)))
    );
    assert_eq!(Opaque(refused()).classify(), Some(Verdict::Refused));
    assert_eq!(
        Parsing::<u8>::Incomplete("").classify(),
        Some(Verdict::Transient)
    );
    assert_eq!(Parsing::Unexpected(1).classify(), None);
    assert_eq!(None::<&Never>.and_then(Classify::classify), None);
}
