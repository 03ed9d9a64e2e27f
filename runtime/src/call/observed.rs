//! A call that somebody is looking at: it runs in its item's span, and may be timed. The faster
//! runners leave such calls to this one, so that they need not check anything for each item.

use tokio::time::Instant;
use tracing::Instrument;

use super::shape::Shape;
use super::slots::{Returned, SlotFrame, run_call};
use super::{Unfinished, Worker};
use crate::run::BoxFuture;

pub(super) fn run_observed<W: Worker, S: Shape<W>>(
    mut owned: Box<SlotFrame<W>>,
) -> BoxFuture<Returned<W>> {
    Box::pin(async move {
        let (env, span) = (owned.frame.cx.env.clone(), owned.frame.cx.span());
        let began = env.take_sample().then(Instant::now);
        owned.is_observed = true;
        let (mut owned, result) = run_call::<W, S>(owned).instrument(span).await;
        if let Some(began) = began
            && !matches!(result, Err(Unfinished::Cancelled { .. }))
        {
            env.scope.node.note(|it| it.calls.push(began.elapsed()));
        }
        if let Some(owned) = &mut owned {
            owned.is_observed = false;
        }
        (owned, result)
    })
}
