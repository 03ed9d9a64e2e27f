//! What `order_by` adds to a node, and what a store adds to one that writes nothing.

use steadline::Pipeline;
use steadline::store::Files;

use crate::chain::stage;
use crate::race::{BARE, On, Race, Table};
use crate::work::{Woken, run};

pub(crate) fn rows(table: &Table) {
    let node = || stage::<Woken>().concurrency(32).ordered(false);
    let plain = move |items| run(Pipeline::iter(0..items).then(node()));
    for (keys, items) in [1, 1000, 1_000_000]
        .into_iter()
        .flat_map(|it| [(it, 100_000), (it, 1_000_000)])
    {
        let keyed =
            move |items| run(Pipeline::iter(0..items).then(node().order_by(move |it| it % keys)));
        let name = format!("`order_by` {keys} keys, {items} items");
        table.row(Race::new(&name, On::OneThread, items, keyed).against(BARE, plain));
    }

    let job = |items| Pipeline::iter(0..items).then(stage::<Woken>()).discard();
    let delivered =
        |job: steadline::Job| async { job.await.expect("no failure").nodes()[1].delivered };
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("unused.store");
    let stored = move |items| delivered(job(items).store(Files::new(&path)));
    let race = Race::new(
        "a store that is not needed",
        On::OneThread,
        1_000_000,
        stored,
    );
    table.row(race.against(BARE, move |items| delivered(job(items))));
}
