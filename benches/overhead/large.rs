//! Large items, which the functions borrow. They cannot be cloned, so none is.

use std::borrow::Borrow;
use std::hint::black_box;
use std::io;

use futures::{StreamExt, stream};
use steadline::{Pipeline, transform};

use crate::peers::Stack;
use crate::race::{On, Race, Table};
use crate::work::{Ready, Work, drain, run};

struct Record<const BYTES: usize>([u8; BYTES]);

#[transform(circuit_breaker, timeout = "2s")]
async fn read<const BYTES: usize>(record: &Record<BYTES>) -> io::Result<u64> {
    Ready::call(black_box(record).0[0].into(), 1).await
}

fn race<const BYTES: usize, Held>(name: &str, items: u64, hold: fn(u8) -> Held) -> Race
where
    Held: Borrow<Record<BYTES>> + Send + Sync + 'static,
{
    let records = move |items| (0..items).map(move |item: u64| hold(item as u8));
    let ours = move |items| run(Pipeline::iter(records(items)).then(read::<BYTES>()));
    Race::new(name, On::OneThread, items, ours).against("expert", move |items| {
        let stack = Stack::new();
        drain(stream::iter(records(items)).then(move |record| async move {
            let first = black_box(record.borrow()).0[0];
            stack.expert::<Ready>(first.into()).await
        }))
    })
}

pub(crate) fn rows(table: &Table) {
    table.row(race("256-byte items", 100_000, |byte| Record([byte; 256])));
    let boxed = |byte| Box::new(Record([byte; 65_536]));
    table.row(race::<65_536, _>(
        "64 KiB items, each in a new box",
        2000,
        boxed,
    ));
}
