//! Decides how much a node does between looks at the clock.
//!
//! After each burst the node hands on its results and may yield. The burst's length follows the
//! measured speed, so quick calls share one clock read and slow ones are passed on singly.

use std::future::poll_fn;
use std::mem;
use std::task::Poll;
use std::time::Duration;

use tokio::task::coop::consume_budget;
use tokio::task::yield_now;
use tokio::time::Instant;

use super::Capacity;
use super::link::QUEUED_ITEMS;

const BURST_TIME: Duration = Duration::from_micros(250);
/// A burst fills at most half a link, so that the next node can begin on another thread meanwhile.
/// It may fill all of it if this many items would fit in its time, since it is over before that thread wakes.
const TOO_QUICK_TO_SHARE: usize = 16 * QUEUED_ITEMS;
const TURN_TIME: Duration = Duration::from_millis(1);
/// Quicker items cost more to hand to another thread, whose cache lacks them, than that thread saves.
const LONG_BURST: Duration = Duration::from_micros(200);

/// A node is fast if it makes this many calls within one tick of tokio's timer.
const FAST_BURST: usize = 16;
pub(crate) const TICK: Duration = Duration::from_millis(1);

pub(crate) struct Burst {
    length: usize,
    left: usize,
    began: Instant,
    /// `None` if the task has waited since the clock was last read.
    turn_began: Option<Instant>,
    fast_until: Option<Instant>,
}

impl Burst {
    pub(crate) fn new(now: Instant) -> Self {
        Self {
            length: 1,
            left: 1,
            began: now,
            turn_began: Some(now),
            fast_until: None,
        }
    }

    /// The calls left in this burst. Never zero after [`maybe_yield`](Self::maybe_yield).
    #[inline]
    pub(crate) fn left(&self) -> usize {
        self.left
    }

    #[inline]
    pub(crate) fn spend(&mut self, calls: usize) {
        self.left = self.left.saturating_sub(calls);
    }

    /// How many items are worth queueing for this node.
    #[inline]
    pub(crate) fn capacity(&self) -> Capacity {
        Capacity::new((self.length * 2).min(QUEUED_ITEMS))
    }

    /// A tick after the start of this burst, if the last one was fast. Never on a paused clock.
    #[inline]
    pub(crate) fn fast_until(&self) -> Option<Instant> {
        self.fast_until
    }

    /// For a task that is about to wait, which ends its turn as well as a yield does.
    #[inline]
    pub(crate) fn wait<T>(&mut self) -> Poll<T> {
        self.turn_began = None;
        // Items that trickle in are too far apart to be worth timing.
        if self.length == 1 {
            self.left = 1;
        }
        Poll::Pending
    }

    /// Lets other tasks run, if it is their turn. `more` says that the next item is at hand.
    #[inline]
    pub(crate) async fn maybe_yield(&mut self, more: bool) {
        match self.end_burst() {
            Pause::Yield => yield_now().await,
            Pause::StepAside if more || self.length > 1 => step_aside().await,
            // A paused clock never ends a turn, so tokio's count of operations has to.
            _ => return consume_budget().await,
        }
        self.begin_again();
    }

    /// For a burst that others have held up before it began. Their time would pass for its own.
    #[inline]
    pub(crate) fn begin_again(&mut self) {
        self.began = Instant::now();
    }

    /// Sizes the next burst if this one is over.
    #[inline]
    pub(crate) fn end_burst(&mut self) -> Pause {
        match self.left {
            0 => self.next_burst(Instant::now()),
            _ => Pause::None,
        }
    }

    fn next_burst(&mut self, now: Instant) -> Pause {
        let took = now - self.began;
        let fast = self.length >= FAST_BURST && !took.is_zero() && took < TICK;
        self.fast_until = fast.then(|| now + TICK);
        let fits = (self.length as f32 * BURST_TIME.as_secs_f32() / took.as_secs_f32()) as usize;
        let longest = match fits {
            TOO_QUICK_TO_SHARE.. => QUEUED_ITEMS,
            _ => QUEUED_ITEMS / 2,
        };
        self.length = fits.clamp(1, (self.length * 2).min(longest));
        self.left = self.length;
        self.began = now;
        let turn_began = *self.turn_began.get_or_insert(now);
        if now - turn_began >= TURN_TIME {
            self.turn_began = Some(now);
            Pause::Yield
        } else if took >= LONG_BURST {
            Pause::StepAside
        } else {
            Pause::None
        }
    }
}

/// What a task owes the others after a burst.
pub(crate) enum Pause {
    None,
    StepAside,
    /// Timers and sockets get their turn too.
    Yield,
}

/// Goes to the back of the queue, where an idle thread may take the task. The neighbour that it has
/// just woken is in a slot from which tokio lets no other thread take it.
async fn step_aside() {
    let mut stepped = false;
    poll_fn(|cx| {
        if mem::replace(&mut stepped, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
