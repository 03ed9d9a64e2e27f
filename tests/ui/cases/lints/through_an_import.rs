#![deny(deprecated)]

use std::thread::sleep;
use std::time::Duration;

use steadline::transform;

#[transform(allow(detached_task, reason = "it is the other rule that this case is about"))]
async fn nap(order: &u32) -> u32 {
    sleep(Duration::from_secs(1));
    *order
}

fn main() {}
