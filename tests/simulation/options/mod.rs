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

use self::case::Case;
use crate::{setting, watched};

#[test]
fn the_options_keep_their_promises_across_stops_and_power_cuts() {
    let first = setting("STEADLINE_SEED", 0) << 32;
    let count = setting("STEADLINE_CASES", 1_000).div_ceil(4);
    let cases = (first..first + count).map(Case::new);
    watched(move |starting| {
        for case in cases {
            starting.send(case.clone()).unwrap();
            let history = job::run(&case);
            if let Err(broken) = check::all(&case, &history) {
                panic!("{history}\n{broken}\n\n{case:?}");
            }
        }
    });
}
