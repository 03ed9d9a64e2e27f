//! One attempt: its admission, its timer, and the writes that it makes.
//!
//! This future is written by hand so that one that is ready at once costs a few loads and stores.
//! Whatever has to wait is boxed, and made only then.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use tokio::task::coop::unconstrained;
use tokio::time::{Sleep, sleep_until};

use super::error::Stop;
use super::rare::Rare;
use super::{Call, EdgeError};
use crate::failure::Failure;
use crate::writes::Writes;

/// Borrows the call while it waits for leave, and then gives it back.
type Admission<'c, 'a> =
    Pin<Box<dyn Future<Output = (&'c mut Call<'a>, Result<(), Stop>)> + Send + 'c>>;

pin_project! {
    pub(super) struct Attempt<'c, 'a, F, J> {
        #[pin]
        work: F,
        judge: Option<J>,
        call: Option<&'c mut Call<'a>>,
        begun: bool,
        writes: Writes,
        wait: Rare<Wait<'c, 'a>>,
    }
}

enum Wait<'c, 'a> {
    Admission(Admission<'c, 'a>),
    Timer(Pin<Box<Sleep>>),
}

impl<'c, 'a, F, J> Attempt<'c, 'a, F, J> {
    #[inline]
    pub(super) fn new(call: &'c mut Call<'a>, work: F, judge: J) -> Self {
        Self {
            work,
            judge: Some(judge),
            call: Some(call),
            begun: false,
            writes: Writes::default(),
            wait: Rare::NONE,
        }
    }
}

impl<T, E, F, J> Future for Attempt<'_, '_, F, J>
where
    F: Future<Output = Result<T, E>>,
    J: FnOnce(E) -> Failure,
{
    type Output = Result<T, EdgeError<E>>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        if !*this.begun && !this.call.as_mut().is_some_and(|call| call.begin_at_once()) {
            ready!(poll_admission(this.call, this.wait, cx))?;
        }
        *this.begun = true;
        let call = this
            .call
            .as_mut()
            .expect("an attempt that has begun has its call");
        let mark = Writes::mark();
        let failure = match this.work.poll(cx) {
            Poll::Ready(Ok(value)) => {
                call.succeeded();
                return Poll::Ready(Ok(value));
            }
            Poll::Ready(Err(error)) => {
                this.writes.add_since(mark);
                this.judge.take().expect("an attempt ends once")(error)
            }
            Poll::Pending => {
                this.writes.add_since(mark);
                ready!(poll_timer(call, this.wait, cx));
                call.timed_out()
            }
        };
        Poll::Ready(Err(call.failed(failure, *this.writes)))
    }
}

#[cold]
fn poll_admission<'c, 'a, E>(
    slot: &mut Option<&'c mut Call<'a>>,
    wait: &mut Option<Wait<'c, 'a>>,
    cx: &mut Context<'_>,
) -> Poll<Result<(), EdgeError<E>>> {
    if let Some(call) = slot.take() {
        *wait = Some(Wait::Admission(Box::pin(async move {
            let admitted = call.admit().await;
            (call, admitted)
        })));
    }
    let Some(Wait::Admission(admission)) = wait else {
        unreachable!("the call is lent only for its admission");
    };
    let (call, admitted) = ready!(admission.as_mut().poll(cx));
    *wait = None;
    let call = slot.insert(call);
    Poll::Ready(match admitted {
        Ok(()) => {
            call.begin();
            Ok(())
        }
        Err(stop) => Err(call.never_admitted(stop)),
    })
}

fn poll_timer(
    call: &mut Call<'_>,
    wait: &mut Option<Wait<'_, '_>>,
    cx: &mut Context<'_>,
) -> Poll<()> {
    if wait.is_none() {
        *wait = (call.cut_off_at()).map(|time| Wait::Timer(Box::pin(sleep_until(time))));
    }
    match wait {
        // An attempt that spends the task's whole budget on each poll must still be cut off.
        Some(Wait::Timer(timer)) => pin!(unconstrained(timer)).poll(cx),
        _ => Poll::Pending,
    }
}
