//! Decides how much a node does between looks at the clock.
//!
//! After each burst the node hands on its results and may yield. The burst's length follows the
//! measured speed, so quick calls share one clock read and slow ones are passed on singly.

use std::time::Duration;

use tokio::task::coop::consume_budget;
use tokio::task::yield_now;
use tokio::time::Instant;

const MAX_BURST: usize = 512;
const BURST_TIME: Duration = Duration::from_micros(250);
const TURN_TIME: Duration = Duration::from_micros(500);

pub(crate) struct Pace {
    burst: usize,
    left: usize,
    burst_began: Instant,
    turn_began: Instant,
}

impl Pace {
    pub(crate) fn new(now: Instant) -> Self {
        Self {
            burst: 1,
            left: 1,
            burst_began: now,
            turn_began: now,
        }
    }

    /// The calls left in this burst. Never zero after [`breathe`](Self::breathe).
    #[inline]
    pub(crate) fn left(&self) -> usize {
        self.left
    }

    #[inline]
    pub(crate) fn spend(&mut self, calls: usize) {
        self.left = self.left.saturating_sub(calls);
    }

    /// How many items are worth queueing for this node.
    pub(crate) fn queue_length(&self) -> usize {
        self.burst * 2
    }

    /// Lets other tasks run, if it is their turn.
    #[inline]
    pub(crate) async fn breathe(&mut self) {
        if self.end_burst() {
            yield_now().await;
        } else {
            // A paused clock never ends a turn, so tokio's count of operations has to.
            consume_budget().await;
        }
    }

    /// Sizes the next burst if this one is over, and says whether the task's turn is too.
    #[inline]
    pub(crate) fn end_burst(&mut self) -> bool {
        self.left == 0 && self.next_burst(Instant::now())
    }

    fn next_burst(&mut self, now: Instant) -> bool {
        let took = (now - self.burst_began).as_secs_f32();
        let fits = self.burst as f32 * BURST_TIME.as_secs_f32() / took;
        self.burst = (fits as usize).clamp(1, (self.burst * 2).min(MAX_BURST));
        self.left = self.burst;
        self.burst_began = now;
        let turn_over = now - self.turn_began >= TURN_TIME;
        if turn_over {
            self.turn_began = now;
        }
        turn_over
    }
}
