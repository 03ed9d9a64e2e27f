//! One node with any mix of `order_by`, batches, a quota, sizes, a deadline, `remember` and writes,
//! in a job that is stopped, loses power or fills its disk several times before it may finish.
//!
//! A case is made from one number, which a failure shows.

mod case;
mod check;
mod job;
#[path = "../../behaviour/journal/memory.rs"]
mod memory;
mod service;

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::{panic, thread};

use self::case::Case;
use crate::{STUCK, setting};

#[test]
fn the_options_keep_their_promises_across_stops_and_power_cuts() {
    let first = setting("STEADLINE_SEED", 0) << 32;
    let count = setting("STEADLINE_CASES", 1_000).div_ceil(4);
    let cases = (first..first + count).map(Case::new);
    let (starting, started) = channel();
    let runner = thread::spawn(move || {
        for case in cases {
            starting.send(case.clone()).unwrap();
            let history = job::run(&case);
            if let Err(broken) = check::all(&case, &history) {
                panic!("{history}\n{broken}\n\n{case:?}");
            }
        }
    });
    let mut latest = None;
    loop {
        match started.recv_timeout(STUCK) {
            Ok(case) => latest = Some(case),
            Err(RecvTimeoutError::Timeout) => panic!("the run spins or is stuck\n\n{latest:?}"),
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    runner.join().unwrap_or_else(|it| panic::resume_unwind(it));
}
