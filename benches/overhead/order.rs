//! What `order_by` adds to a node, and what a checkpoint adds to one that writes nothing.

use std::io;
use std::path::Path;

use steadline::{Job, Output, Pipeline, source};

use crate::chain::stage;
use crate::race::{BARE, On, Race, Table};
use crate::work::{Ready, Woken};

async fn delivered(job: Job) -> u64 {
    job.await.expect("no failure").nodes()[1].delivered
}

#[source]
pub(crate) async fn positioned(#[output] out: &mut Output<u64>, items: u64) -> io::Result<()> {
    let (mut out, mut items) = (
        out.positions()?,
        (0..items as u32).map(|it| (it.into(), it)),
    );
    while items.len() > 0 {
        out.send_some(&mut items).await?;
    }
    Ok(())
}

pub(crate) fn rows(table: &Table) {
    let node = || stage::<Woken>().concurrency(32).ordered(false);
    for keys in [1, 1000, 1_000_000] {
        for items in [100_000, 1_000_000] {
            let keyed = move |items| {
                let node = node().order_by(move |it| it % keys);
                delivered(Pipeline::iter(0..items).then(node).discard())
            };
            // With one key, the calls can only go one at a time.
            let node = move || node().concurrency(keys.min(32) as usize);
            let plain = move |items| delivered(Pipeline::iter(0..items).then(node()).discard());
            let name = format!("`order_by`, {keys} keys, {items} items");
            table.row(Race::new(&name, On::OneThread, items, keyed).against(BARE, plain));
        }
    }

    let job = |items, is_guarded| {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("guarded.checkpoint");
        _ = std::fs::remove_file(&path);
        let node = stage::<Ready>();
        let node = if is_guarded {
            node
        } else {
            node.at_least_once()
        };
        delivered(
            Pipeline::new(positioned(items))
                .then(node)
                .discard()
                .checkpoint(path),
        )
    };
    let race = Race::new(
        "a journal that no call needs",
        On::OneThread,
        1_000_000,
        move |it| job(it, true),
    );
    table.row(race.against("`at_least_once`", move |it| job(it, false)));
}
