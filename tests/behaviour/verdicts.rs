//! How an error gets its verdict.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::time::Duration;

use steadline::Verdict::{self, *};
use steadline::{Classify, Failure, Mark, Marked, transform};

use crate::rig::{VERDICTS, secs};

type Boxed = Box<dyn Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
#[error("not known to any rule")]
struct Strange;

#[derive(Debug, thiserror::Error)]
#[error("while doing something else")]
struct Outer(#[source] Boxed);

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct Clear(Marked);

#[derive(Debug, thiserror::Error, Classify)]
enum ShopError {
    #[error("busy")]
    #[classify(transient)]
    Busy,
    #[error("slow down")]
    #[classify(throttled = wait)]
    SlowDown { wait: Duration },
    #[error("bad request")]
    #[classify(permanent)]
    BadRequest(#[source] Boxed),
    #[error(transparent)]
    Io(io::Error),
    #[error(transparent)]
    Other(anyhow::Error),
    #[error("no such order")]
    Missing,
}

fn io_error(kind: ErrorKind) -> io::Error {
    kind.into()
}

fn marked(verdict: Verdict) -> Marked {
    Marked::new(Strange, verdict)
}

fn verdict_of(error: impl Error + Send + Sync + 'static) -> Verdict {
    Failure::from(error).verdict()
}

#[test]
fn an_io_error_is_judged_by_its_kind() {
    use ErrorKind::*;
    for (verdict, kinds) in [
        (Refused, &[ConnectionRefused][..]),
        (
            Transient,
            &[
                TimedOut,
                ConnectionReset,
                ConnectionAborted,
                BrokenPipe,
                UnexpectedEof,
                Interrupted,
                Other,
            ],
        ),
        (
            Permanent,
            &[
                InvalidData,
                InvalidInput,
                NotFound,
                PermissionDenied,
                AlreadyExists,
                Unsupported,
            ],
        ),
        (Fatal, &[StorageFull]),
    ] {
        for &kind in kinds {
            assert_eq!(verdict_of(io_error(kind)), verdict, "{kind:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeout_is_transient_a_panic_is_fatal_and_anything_else_is_permanent() {
    let elapsed = tokio::time::timeout(secs(1), std::future::pending::<()>()).await;
    let panicked = tokio::spawn(async { panic!("on purpose") }).await;

    assert_eq!(verdict_of(elapsed.unwrap_err()), Transient);
    assert_eq!(verdict_of(panicked.unwrap_err()), Fatal);
    assert_eq!(verdict_of(Strange), Permanent);
    assert_eq!(
        Failure::new(anyhow::anyhow!("timed out")).verdict(),
        Permanent
    );
}

#[test]
fn a_sqlstate_is_permanent_only_if_the_statement_or_its_values_can_be_at_fault() {
    for (verdict, codes) in [
        (Refused, "40001 40P01 40000 53000 53100 53200 53300 53400"),
        (Refused, "25006 55006 55P03 57P03 58000 58030"),
        (Transient, "08000 08006 08007 08P01 40003 57014"),
        (Transient, "57P01 57P02 57P05 25P03 25P04"),
        (Fatal, "28000 28P01 3D000 57P04 2200H 54000 55000"),
        (Fatal, "58P01 XX001 XX002"),
        (Permanent, "23505 22003 42601 40002 25P02 08  080000"),
    ] {
        for code in codes.split(' ') {
            assert_eq!(Verdict::of_sqlstate(code), verdict, "{code}");
        }
    }
}

#[tokio::test]
async fn a_database_that_cannot_be_reached_is_not_the_items_fault() {
    let folder = tempfile::tempdir().unwrap();
    let no_socket = format!("host={} user=me", folder.path().display());
    for (settings, verdict) in [(&*no_socket, Refused), ("user=me", Fatal), ("x=y", Fatal)] {
        let connected = tokio_postgres::connect(settings, tokio_postgres::NoTls).await;
        assert_eq!(verdict_of(connected.err().unwrap()), verdict, "{settings}");
    }
}

#[test]
fn a_refused_certificate_is_fatal_whichever_client_reports_it() {
    use tokio_rustls::rustls::{self, AlertDescription, CertificateError};
    for error in [
        CertificateError::Expired.into(),
        CertificateError::UnknownIssuer.into(),
        rustls::Error::AlertReceived(AlertDescription::CertificateExpired),
        rustls::Error::AlertReceived(AlertDescription::UnknownCA),
    ] {
        let error = io::Error::new(ErrorKind::InvalidData, error);
        assert_eq!(verdict_of(io::Error::other(error)), Fatal);
    }
}

#[test]
fn the_built_in_rules_search_the_whole_chain() {
    let deep = Outer(Outer(io_error(ErrorKind::ConnectionReset).into()).into());
    assert_eq!(verdict_of(deep), Transient);
}

#[test]
fn an_error_inside_an_io_error_is_found() {
    assert_eq!(verdict_of(io::Error::other(marked(Broken))), Broken);
    assert_eq!(
        verdict_of(io::Error::new(ErrorKind::InvalidData, ShopError::Busy)),
        Transient
    );
    assert_eq!(
        verdict_of(io::Error::other(io_error(ErrorKind::NotFound))),
        Permanent
    );
}

#[test]
fn each_mark_gives_its_verdict() {
    let failed = || Err::<(), _>(io_error(ErrorKind::StorageFull));
    let marks = [
        failed().refused(),
        failed().transient(),
        failed().throttled(None),
        failed().exhausted(),
        failed().unusable(),
        failed().permanent(),
        failed().broken(),
        failed().unknown(),
        failed().fatal(),
    ];
    assert_eq!(marks.map(|it| verdict_of(it.unwrap_err())), VERDICTS);
    assert_eq!(
        verdict_of(failed().throttled(secs(3)).unwrap_err()),
        Throttled(Some(secs(3)))
    );
}

#[test]
fn a_mark_survives_every_wrapper() {
    for verdict in VERDICTS {
        let in_anyhow = || anyhow::Error::new(marked(verdict));
        for failure in [
            Failure::new(Clear(marked(verdict))),
            Failure::new(Outer(Clear(marked(verdict)).into())),
            Failure::new(io::Error::from(marked(verdict))),
            Failure::new(in_anyhow().context("while pricing")),
            Failure::new(Boxed::from(in_anyhow())),
            Failure::new(eyre::Report::new(marked(verdict))),
        ] {
            assert_eq!(failure.verdict(), verdict);
            assert!(failure.downcast_ref::<Strange>().is_some());
        }
    }
}

#[test]
fn a_marked_error_reads_as_the_original() {
    assert_eq!(marked(Transient).to_string(), Strange.to_string());
}

#[test]
fn a_derived_verdict_is_per_variant_and_other_variants_defer_to_what_they_wrap() {
    let cases = || {
        [
            (ShopError::Busy, Transient),
            (
                ShopError::SlowDown { wait: secs(2) },
                Throttled(Some(secs(2))),
            ),
            (
                ShopError::BadRequest(io_error(ErrorKind::TimedOut).into()),
                Permanent,
            ),
            (
                ShopError::Io(io_error(ErrorKind::ConnectionRefused)),
                Refused,
            ),
            (ShopError::Other(marked(Broken).into()), Broken),
            (ShopError::Missing, Permanent),
        ]
    };
    for (error, verdict) in cases() {
        assert_eq!(verdict_of(error), verdict);
    }
    for (error, verdict) in cases() {
        let hidden = anyhow::Error::new(error).context("while pricing");
        assert_eq!(Failure::new(hidden).verdict(), verdict);
    }
}

#[test]
fn the_outermost_mark_wins_except_over_unknown_and_exhausted() {
    for inner in VERDICTS {
        let expected = if matches!(inner, Unknown | Exhausted) {
            inner
        } else {
            Refused
        };
        assert_eq!(
            verdict_of(Marked::new(Outer(marked(inner).into()), Refused)),
            expected
        );
    }
    assert_eq!(verdict_of(Marked::new(marked(Unknown), Exhausted)), Unknown);
}

fn slow_is_broken(error: &ShopError) -> Option<Verdict> {
    matches!(error, ShopError::SlowDown { .. } | ShopError::BadRequest(_)).then_some(Broken)
}

#[transform(item_retry = off, classifier = slow_is_broken)]
fn classified(error: ShopError) -> Result<(), ShopError> {
    Err(error)
}

#[tokio::test]
async fn a_classifier_comes_after_unknown_and_exhausted_and_before_everything_else() {
    for (error, verdict) in [
        (ShopError::BadRequest(marked(Unknown).into()), Unknown),
        (
            ShopError::BadRequest(Outer(marked(Exhausted).into()).into()),
            Exhausted,
        ),
        (ShopError::BadRequest(marked(Fatal).into()), Broken),
        (ShopError::SlowDown { wait: secs(1) }, Broken),
        (ShopError::Busy, Transient),
        (
            ShopError::Io(io_error(ErrorKind::ConnectionRefused)),
            Refused,
        ),
    ] {
        assert_eq!(
            classified().call(error).await.unwrap_err().verdict(),
            verdict
        );
    }
}

#[derive(Debug, thiserror::Error)]
#[error("written by hand")]
struct Own(#[source] io::Error);

impl Classify for Own {
    fn classify(&self) -> Option<Verdict> {
        (self.0.kind() == ErrorKind::NotFound).then_some(Refused)
    }
}

#[transform(item_retry = off)]
fn raise<E: Error + Classify + Send + Sync + 'static>(error: E) -> Result<(), E> {
    Err(error)
}

#[tokio::test]
async fn an_own_classify_comes_before_the_built_in_rules() {
    for (kind, verdict) in [
        (ErrorKind::NotFound, Refused),
        (ErrorKind::TimedOut, Transient),
    ] {
        assert_eq!(
            raise()
                .call(Own(io_error(kind)))
                .await
                .unwrap_err()
                .verdict(),
            verdict
        );
    }
}

#[transform(item_retry = off)]
fn in_anyhow(kind: &ErrorKind) -> anyhow::Result<()> {
    Err(io_error(*kind).into())
}

#[transform(item_retry = off)]
fn in_eyre(kind: &ErrorKind) -> eyre::Result<()> {
    Err(io_error(*kind).into())
}

#[transform(item_retry = off)]
fn in_a_box(kind: &ErrorKind) -> Result<(), Boxed> {
    Err(io_error(*kind).into())
}

#[tokio::test]
async fn the_outermost_error_is_classified_and_reachable_in_every_kind_of_wrapper() {
    let kind = ErrorKind::ConnectionRefused;
    for result in [
        in_anyhow().call(kind).await,
        in_eyre().call(kind).await,
        in_a_box().call(kind).await,
    ] {
        let error = result.unwrap_err();
        assert_eq!(
            (error.verdict(), error.downcast_ref().map(io::Error::kind)),
            (Refused, Some(kind))
        );
    }
}
