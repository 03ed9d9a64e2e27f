//! Each kind of error keeps its verdict, and can be reached by its type.

use std::convert::Infallible;
use std::error::Error;
use std::fmt::{self, Write};
use std::io;
use std::sync::Arc;

use steadline::{Classify, Failure, Mark, Marked, RunError, Verdict, sink, transform};

fn refused() -> io::Error {
    io::ErrorKind::ConnectionRefused.into()
}

#[track_caller]
fn assert_refused(result: Result<(), RunError>) {
    let error = result.unwrap_err();
    assert_eq!(error.verdict(), Verdict::Refused);
    let cause = error.downcast_ref::<io::Error>().map(io::Error::kind);
    assert_eq!(cause, Some(refused().kind()));
}

#[derive(Debug, thiserror::Error)]
#[error("no route")]
struct Routing(#[from] io::Error);

macro_rules! keeps_its_verdict {
    ($($test:ident: $returned:ty = $error:expr;)*) => {$(
        #[tokio::test(start_paused = true)]
        async fn $test() {
            #[transform]
            async fn fail(_: &()) -> $returned {
                Err($error)
            }

            assert_refused(fail().call(()).await);
        }
    )*};
}

keeps_its_verdict! {
    a_std_error: io::Result<()> = refused();
    an_error_with_a_source: Result<(), Routing> = refused().into();
    anyhow: anyhow::Result<()> = anyhow::Error::new(refused()).context("dialling");
    eyre: eyre::Result<()> = refused().into();
    a_box: Result<(), Box<dyn Error + Send + Sync>> = refused().into();
    an_arc: Result<(), Arc<dyn Error + Send + Sync>> = Arc::new(refused());
    a_box_of_one_type: Result<(), Box<io::Error>> = Box::new(refused());
    a_failure: Result<(), Failure> = refused().into();
    a_mark: Result<(), Marked> = Err::<(), _>(refused()).refused().unwrap_err();
}

#[transform]
fn fail_with<E: Error>(_: &(), make: fn() -> E) -> Result<(), E> {
    Err(make())
}

#[tokio::test(start_paused = true)]
async fn a_generic_error() {
    assert_refused(fail_with(refused).call(()).await);
}

#[transform]
fn never_fails(number: &u32) -> Result<u32, Infallible> {
    Ok(*number)
}

#[sink]
fn format(number: &u32, text: &mut String) -> fmt::Result {
    write!(text, "{number}")
}

#[tokio::test(start_paused = true)]
async fn a_result_may_be_infallible_or_have_no_arguments() {
    assert_eq!(never_fails().call(1).await.unwrap(), 1);
    format(String::new()).call(1).await.unwrap();
}

#[derive(Debug, thiserror::Error)]
#[error("status {0}")]
struct Status(u16);

impl Classify for Status {
    fn classify(&self) -> Option<Verdict> {
        Some(Verdict::of_http_status(self.0))
    }
}

#[transform(classifier = |status: &Status| (status.0 == 409).then_some(Verdict::Refused))]
fn respond(status: &u16) -> Result<(), Status> {
    Err(Status(*status))
}

#[tokio::test(start_paused = true)]
async fn a_classifier_comes_before_the_errors_own_verdict() {
    let verdict = async |status| respond().call(status).await.unwrap_err().verdict();
    assert_eq!(verdict(409).await, Verdict::Refused);
    assert_eq!(verdict(503).await, Verdict::Transient);
}

#[derive(Debug, thiserror::Error)]
#[error("converted on line {0}")]
struct Located(u32);

impl From<io::Error> for Located {
    #[track_caller]
    fn from(_: io::Error) -> Self {
        Self(std::panic::Location::caller().line())
    }
}

async fn refuse(count: u32) -> io::Result<u32> {
    Err(io::Error::other(count.to_string()))
}

const LINE: u32 = line!();

#[transform]
async fn located(count: &u32) -> Result<u32, Located> {
    #![allow(unused_variables)]
    Ok(refuse(*count).await?)
}

#[tokio::test(start_paused = true)]
async fn a_question_mark_converts_an_error_on_the_users_own_line() {
    let error = located().call(1).await.unwrap_err();
    assert_eq!(error.downcast_ref::<Located>().unwrap().0, LINE + 5);
}
