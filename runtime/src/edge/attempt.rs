//! One attempt: its admission, its timer, and the writes that it makes.
//!
//! This future is written by hand so that one that is ready at once costs a few loads and stores.

use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;
use tokio::time::Instant;

use super::call::Effect;
use super::cold_option::ColdOption;
use super::{Call, EdgeError};
use crate::failure::Failure;
use crate::resilience::{Note, Stopwatch, Writes};
use crate::time::Alarm;

pin_project! {
    pub(super) struct AttemptFuture<'c, 'a, F, J> {
        #[pin]
        work: Option<F>,
        judge: Option<J>,
        call: &'c mut Call<'a>,
        begun: bool,
        has_waited: bool,
        writes: Writes,
        timer: ColdOption<(Stopwatch, Alarm)>,
    }
}

impl<'c, 'a, F, J> AttemptFuture<'c, 'a, F, J> {
    #[inline]
    pub(super) fn new(call: &'c mut Call<'a>, work: F, judge: J) -> Self {
        Self {
            work: Some(work),
            judge: Some(judge),
            call,
            begun: false,
            has_waited: false,
            writes: Writes::default(),
            timer: ColdOption::NONE,
        }
    }
}

impl<T, E, F, J> Future for AttemptFuture<'_, '_, F, J>
where
    F: Future<Output = Result<T, E>>,
    J: FnOnce(E) -> Failure,
{
    type Output = Result<T, EdgeError<E>>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        const ENDED: &str = "an attempt ends once";
        let mut this = self.project();
        let call = &mut **this.call;
        if !*this.begun {
            if !call.is_admitted() {
                ready!(call.poll_admit(cx)).map_err(|stop| call.never_admitted(stop))?;
            }
            if matches!(call.effect, Effect::Once | Effect::Token) {
                ready!(call.poll_intent(cx)).map_err(|stop| call.never_admitted(stop))?;
            }
            call.begin().map_err(|stop| call.never_admitted(stop))?;
            *this.begun = true;
        }
        let baseline = this.writes.baseline();
        let failure = match this.work.as_mut().as_pin_mut().expect(ENDED).poll(cx) {
            Poll::Ready(Ok(value)) => {
                if let Some((stopwatch, _)) = &**this.timer {
                    call.note_wait(stopwatch.began.elapsed());
                }
                call.succeeded();
                return Poll::Ready(Ok(value));
            }
            Poll::Ready(Err(error)) => this.judge.take().expect(ENDED)(error),
            Poll::Pending => {
                *this.writes = Writes::since(baseline);
                if mem::replace(this.has_waited, true) {
                    call.note_long_wait();
                } else if call.put_off_timer(cx) {
                    call.leave_note(cx);
                    return Poll::Pending;
                }
                ready!(poll_timeout(call, this.timer, cx))
            }
        };
        // A task that the attempt has spawned reports its writes when it is dropped.
        this.work.set(None);
        Poll::Ready(Err(call.failed(
            failure,
            Writes::since(baseline),
            this.timer.as_ref().map(|it| it.0.began),
        )))
    }
}

fn poll_timeout(
    call: &mut Call<'_>,
    timer: &mut Option<(Stopwatch, Alarm)>,
    cx: &mut Context<'_>,
) -> Poll<Failure> {
    if timer.is_none() {
        *timer = call.stopwatch().map(|it| (it, Alarm::default()));
    }
    // A deadline counts every wait.
    if let (Some(note), Some((stopwatch, _))) = (Note::under(cx.waker()), &mut *timer) {
        let is_inner = note.call != call.address() && call.limits().deadline.is_none();
        stopwatch.excuse(is_inner.then_some(note));
    }
    call.leave_note(cx);
    while let Some((stopwatch, alarm)) = timer
        && alarm.rang(stopwatch.due(), cx)
    {
        match stopwatch.check(Instant::now()) {
            Ok(warning) => _ = warning.inspect(|it| it.of_edge(call.name())),
            Err(timed_out) => return Poll::Ready(timed_out),
        }
    }
    Poll::Pending
}
